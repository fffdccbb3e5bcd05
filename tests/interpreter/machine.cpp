#include "interpreter/machine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "ptx/parser.h"

namespace longhaul::interpreter {
namespace {

template <class T>
T value_or_throw(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

DeviceOptions printing_to(std::string& text, DeviceOptions options) {
  options.print = [&text](std::string_view more) { text += more; };
  return options;
}

}  // namespace

std::string kernel_text(std::string_view body, std::string_view declarations) {
  return ".version 8.5 .target sm_90 .address_size 64 " + std::string(declarations) +
         " .visible .entry k(.param .u64 k_out) {"
         " .reg .pred p, q; .reg .b16 h, g; .reg .b32 r, s, t, u, tid, lane, block, id;"
         " .reg .b64 d, e, f, out, spare, own;"
         " mov.u32 tid, %tid.x; mov.u32 lane, %laneid; mov.u32 block, %ctaid.x; mov.u32 id, %ntid.x;"
         " mad.lo.u32 id, id, block, tid; ld.param.u64 out, [k_out]; add.u64 spare, out, 16384;\n" +
         std::string(body) + "\n mad.wide.u32 own, id, 4, out; st.global.u32 [own], r; }\n";
}

Machine::Machine(std::string_view body, std::string_view declarations, DeviceOptions options)
    : device(printing_to(printed, std::move(options))),
      module(value_or_throw(device.load(value_or_throw(ptx::parse(kernel_text(body, declarations)))))),
      out_(value_or_throw(device.memory().allocate(8 * kResultWords))) {
  std::fill_n(results(), 2 * kResultWords, 0);
}

std::uint32_t* Machine::results() const { return reinterpret_cast<std::uint32_t*>(host_pointer(out_)); }

LaunchResult Machine::launch(Launch shape) {
  shape.parameters = std::as_bytes(std::span(&out_, 1));
  return device.launch(*module->kernel("k"), shape);
}

Words Machine::run(std::uint32_t threads, std::uint32_t blocks) {
  const LaunchResult result =
      launch({.grid = {blocks, 1, 1}, .block = {threads, 1, 1}, .instruction_limit = 50'000'000});
  if (!result) ADD_FAILURE() << result.error().message();
  return {results(), results() + threads * blocks};
}

Fault Machine::fault(std::uint32_t threads, std::uint32_t blocks) {
  const LaunchResult result =
      launch({.grid = {blocks, 1, 1}, .block = {threads, 1, 1}, .instruction_limit = 200'000});
  if (result) throw std::runtime_error("the launch did not fault");
  return result.error();
}

DeviceOptions seeded(std::uint64_t seed) { return {.clock = ClockKind::Virtual, .seed = seed}; }

std::vector<DeviceOptions> every_schedule() {
  std::vector<DeviceOptions> all = {
      {.worker_threads = 1}, {.worker_threads = 3}, {.seed = 1, .worker_threads = 3}};
  for (std::uint64_t seed = 2; seed < 8; ++seed) all.push_back(seeded(seed));
  all.back().split_warps = false;
  return all;
}

}  // namespace longhaul::interpreter
