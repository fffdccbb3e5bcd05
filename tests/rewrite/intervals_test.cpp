#include "rewrite/bounds/intervals.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstring>

#include "differential/harness/random.h"
#include "interpreter/device.h"
#include "rewrite/kernels.h"

namespace longhaul::rewrite {
namespace {

// Whatever the interpreter computes from values within two ranges must lie within the resulting range.
TEST(Intervals, HoldWhatTheInterpreterComputes) {
  constexpr std::uint32_t kThreads = 256;
  std::vector<std::string> texts = {"not.b32 %x, %i;", "neg.s32 %x, %i;", "cvt.s32.s8 %x, %i;",
                                    "cvt.u32.u16 %x, %i;"};
  for (const char* name : {"add.s32", "sub.u32", "mul.lo.s32", "and.b32", "or.b32", "shl.b32", "shr.s32",
                           "shr.u32", "min.s32", "min.u32", "max.s32", "max.u32", "rem.s32", "rem.u32",
                           "div.s32", "div.u32", "xor.b32", "mul.hi.s32", "mul.hi.u32"})
    texts.push_back(fmt::format("{} %x, %i, %j;", name));
  for (const char* relation : {"eq", "ne", "lt", "le", "gt", "ge"}) {
    for (const char* type : {"s32", "u32"})
      texts.push_back(fmt::format("setp.{}.{} %p, %i, %j; selp.u32 %x, 1, 0, %p;", relation, type));
  }
  differential::Random random(1);
  const auto some_range = [&] {
    const std::int64_t least =
        random.pick<std::int64_t>({0, 0, 0, 128, 1LL << 31, 1LL << 32}) + random.below(9) - 4;
    return Interval{least, least + random.pick<std::int64_t>({0, 0, 1, 3, 40, 1LL << 31})};
  };
  const auto holds = [](const Range& range, std::uint32_t value) {
    return !range || static_cast<std::uint32_t>(value - range->least) <= range->most - range->least;
  };
  interpreter::Device device({.worker_threads = 1});
  const std::array<std::uint64_t, 3> parameters = {device.memory().allocate(4 * kThreads).value(),
                                                   device.memory().allocate(8 * kThreads).value()};
  const auto bytes = std::as_bytes(std::span(parameters));
  for (const std::string& text : texts) {
    const ptx::Module source =
        ptx::parse(
            kernel_text(
                "ld.param.u64 %w, [in]; mad.wide.u32 %w, %t, 8, %w; ld.global.v2.u32 {%i, %j}, [%w];" + text))
            .value();
    const IntervalOperation operation(source.functions[0].blocks[0].code[8]);
    ASSERT_GT(operation.inputs(), 0) << text;
    std::vector<IntervalOperation::Inputs> ranges;
    std::vector<std::uint32_t> values;
    for (std::uint32_t thread = 0; thread < kThreads; ++thread) {
      for (const Range& range :
           std::span(ranges.emplace_back(IntervalOperation::Inputs{some_range(), some_range()})).first(2)) {
        const auto& [least, most] = range.value();
        values.push_back(
            static_cast<std::uint32_t>(random.pick({least, most, least + random.below(most - least + 1)})));
      }
    }
    std::memcpy(interpreter::host_pointer(parameters[1]), values.data(), 8 * kThreads);
    ASSERT_TRUE(device.launch(*device.load(source).value()->kernel("k"),
                              {.block = {kThreads, 1, 1}, .parameters = bytes}));
    for (std::size_t thread = 0; thread < kThreads; ++thread) {
      std::uint32_t result = 0;
      std::memcpy(&result, interpreter::host_pointer(parameters[0] + (4 * thread)), 4);
      SCOPED_TRACE(fmt::format("{} on {} and {}", text, values[2 * thread], values[(2 * thread) + 1]));
      EXPECT_TRUE(holds(operation(ranges[thread]), result));
      for (const std::size_t side : {0, 1})
        EXPECT_TRUE(holds(operation.narrow(ranges[thread], side, result != 0), values[(2 * thread) + side]));
    }
  }
}

}  // namespace
}  // namespace longhaul::rewrite
