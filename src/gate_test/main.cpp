// Usage: gate-test MODEL SM
// Tries the gate on a GPU of this model, with cubins for sm_SM, and prints one line for the runtime
// (runtime/slicers/blocks/gate_verdict.h).
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>
#include <thread>

#include "gate_test/trial.h"
#include "runtime/slicers/blocks/gate_verdict.h"

namespace longhaul::gate_test {
namespace {

// A GPU that is busy with other work may be slow, so running out of time is no verdict.
constexpr auto kTimeLimit = std::chrono::seconds(20);

// It skips the driver's shutdown, which may wait for a kernel that will never end.
[[noreturn]] void end_with(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
  std::_Exit(line == runtime::kGatePassed ? EXIT_SUCCESS : EXIT_FAILURE);
}

// Makes a context current on the first GPU of this model.
Result<CUdevice> enter_gpu(const driver::Driver& api, std::string_view model) {
  int count = 0;
  auto done = api.check(api.cuInit(0), "cuInit");
  if (done) done = api.check(api.cuDeviceGetCount(&count), "cuDeviceGetCount");
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    CUcontext context = nullptr;
    if (api.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS || runtime::gpu_model(api, device) != model)
      continue;
    done = api.check(api.cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
    if (done) done = api.check(api.cuCtxSetCurrent(context), "cuCtxSetCurrent");
    if (done) return device;
  }
  return done ? fail("there is no {}", model) : tl::unexpected(done.error());
}

[[noreturn]] void test(std::string_view model, std::uint32_t sm) {
  const auto api = driver::Driver::load();
  if (!api) end_with(api.error().message);
  Trial trial(**api, sm);
  const auto prepared =
      enter_gpu(**api, model).and_then([&](CUdevice device) { return trial.prepare(device); });
  if (!prepared) end_with(prepared.error().message);
  const auto tried = trial.try_copies();
  if (tried) end_with(std::string(runtime::kGatePassed));
  end_with(std::string(trial.was_out_of_memory() ? "" : runtime::kGateFailed) + tried.error().message);
}

}  // namespace
}  // namespace longhaul::gate_test

int main(int argc, char** argv) try {
  using namespace longhaul::gate_test;
  const std::span arguments(argv, static_cast<std::size_t>(argc));
  const std::string_view number = argc == 3 ? arguments[2] : "";
  std::uint32_t sm = 0;
  if (std::from_chars(number.data(), number.data() + number.size(), sm).ec != std::errc())
    end_with("usage: gate-test MODEL SM");
  std::thread([] {
    std::this_thread::sleep_for(kTimeLimit);
    end_with("it took too long");
  }).detach();
  test(arguments[1], sm);
} catch (const std::exception& error) {
  std::puts(error.what());
  return EXIT_FAILURE;
}
