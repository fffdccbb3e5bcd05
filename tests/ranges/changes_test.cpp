// A checkpoint answers only for the functor that saved it, and only until the run has finished.
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "platform/file.h"
#include "platform/temporary_folder.h"
#include "ranges/helpers.h"

namespace longhaul {
namespace {

constexpr std::uint64_t kSize = 100000;

// The functors do not capture these, so no fingerprint has them.
std::atomic<bool> stops_halfway;
std::atomic<std::uint64_t> unseen_limit;

void stop_halfway(std::uint64_t n) {
  if (stops_halfway && n == kSize / 2) throw 0;
}

struct Below {
  char is_on;  // Padding follows.
  const std::uint64_t* limit;
  std::uint64_t rare;

  bool operator()(std::uint64_t n) const {
    stop_halfway(n);
    return is_on != 0 && (n % 100 < *limit + unseen_limit || n == rare);
  }
};

class Changes : public testing::Test {
 public:
  Changes() {
    unseen_limit = 0;
    options.checkpoint = folder.path();
    options.name = "count";
    options.on_warning = [this](const std::string& line) { warnings += line; };
    options.on_progress = [this](const RangeProgress& progress) { resumed = progress.resumed; };
  }

  template <class Functor>
  void save_half(const Functor& functor) {
    stops_halfway = true;
    EXPECT_THROW(count_if({0, kSize}, functor, options), int);
    stops_halfway = false;
  }

  template <class Functor>
  void expect_afresh(const Functor& functor, Index count, const char* why) {
    EXPECT_EQ(count_if({0, kSize}, functor, options), count);
    EXPECT_EQ(resumed, 0);
    EXPECT_THAT(warnings, testing::HasSubstr(why));
  }

  template <class Functor>
  void expect_resumed(const Functor& functor, Index count) {
    EXPECT_EQ(count_if({0, kSize}, functor, options), count);
    EXPECT_GT(resumed, 0) << warnings;
  }

  platform::TemporaryFolder folder = *platform::TemporaryFolder::create();
  RangeOptions options = on_threads(1);
  std::uint64_t limit = 10;
  Index resumed;
  std::string warnings;
};

TEST_F(Changes, ACapturedValueIsNoticedAndTheOldWorkIsKept) {
  save_half(Below{1, &limit, kSize});
  expect_afresh(Below{1, &limit, 20099}, 10001, "holds other values");
  expect_resumed(Below{1, &limit, kSize}, 10000);
}

TEST_F(Changes, OtherValuesFromTheSameBytesAreNoticed) {
  save_half(Below{1, &limit, kSize});
  unseen_limit = 40;
  expect_afresh(Below{1, &limit, kSize}, 50000, "gives other values");
}

TEST_F(Changes, WithNoMatchToTestAnyChangeOfCodeOrOfAReferenceCounts) {
  std::uint64_t target = kSize;
  const auto is_target = [&](std::uint64_t n) { return stop_halfway(n), n == target; };
  save_half(is_target);
  expect_afresh([&](std::uint64_t n) { return n + 80000 == target; }, 1, "the program or its data");
  target = 20000;
  expect_afresh(is_target, 1, "the program or its data");
  target = kSize;
  expect_resumed(is_target, 0);
}

TEST_F(Changes, TheUpperHalfOfAReferencedNumberCounts) {
  double bound = 2.0;
  const auto is_beyond = [&](std::uint64_t n) {
    return stop_halfway(n), static_cast<double>(n) >= bound * kSize;
  };
  save_half(is_beyond);
  bound = 0.25;
  expect_afresh(is_beyond, 75000, "the program or its data");
}

TEST_F(Changes, PartOfAnOldPointerBehindAReferencedNumberDoesNot) {
  alignas(8) std::array<std::uint32_t, 2> memory = {kSize, 0};
  const auto is_target = [&target = memory[0]](std::uint64_t n) { return stop_halfway(n), n == target; };
  save_half(is_target);
  memory[1] = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(&stop_halfway) >> 32);
  expect_resumed(is_target, 0);
}

// The sanitizer would move `factor` off the stack.
[[gnu::no_sanitize_address]] void fill(std::uint64_t* out, std::uint64_t by, const RangeOptions& options) {
  const std::uint64_t factor = by;
  for_each(
      {0, kSize}, [out, &factor](std::uint64_t n) { stop_halfway(n), out[n] = (n + 1) * factor; }, options);
}

TEST_F(Changes, ForEachMayChangeItsOutputButNotAReferencedNumber) {
  options.effects_are_durable = true;
  std::vector<std::uint64_t> out(kSize);
  stops_halfway = true;
  EXPECT_THROW(fill(out.data(), 1, options), int);
  stops_halfway = false;
  fill(out.data(), 2, options);
  EXPECT_EQ(resumed, 0);
  EXPECT_EQ(out.front(), 2);
  fill(out.data(), 1, options);
  EXPECT_GT(resumed, 0) << warnings;
  EXPECT_EQ(out.front(), 2);
  EXPECT_EQ(out.back(), kSize);
}

// A compiler that cannot find padding cannot tell it from a member, and must then start afresh.
TEST_F(Changes, AValueBesidePaddingIsNeverTakenForPadding) {
  Below below{};
  const auto rebuild = [&](int padding, char is_on) -> const Below& {
    std::memset(&below, padding, sizeof below);
    below.is_on = is_on;
    below.limit = &limit;
    below.rare = kSize;
    return below;
  };
  save_half(rebuild(0, 1));
  // This change affects no sample.
  expect_afresh(rebuild(0x5A, 2), 10000, "holds other values");
#ifndef LONGHAUL_CLEARS_PADDING
  expect_afresh(rebuild(0x5A, 1), 10000, "set trust_name");
  options.trust_name = true;
#endif
  expect_resumed(rebuild(0x5A, 1), 10000);
}

TEST_F(Changes, APointerMayMoveAndPaddingMayDiffer) {
  Below moved;
  std::memset(&moved, 0, sizeof moved);
  moved.is_on = 1;
  moved.limit = &limit;
  moved.rare = kSize;
  save_half(moved);
  const std::vector<std::uint64_t> elsewhere = {limit};
#ifdef LONGHAUL_CLEARS_PADDING
  std::memset(&moved, 0x5A, sizeof moved);
#endif
  moved.is_on = 1;
  moved.limit = elsewhere.data();
  moved.rare = kSize;
  expect_resumed(moved, 10000);
}

TEST_F(Changes, AFunctorThatDisagreesWithItselfResumes) {
  const auto draws = [](std::uint64_t n) { return stop_halfway(n), static_cast<double>(++unseen_limit); };
  stops_halfway = true;
  EXPECT_THROW(transform_reduce({0, kSize}, 0.0, Plus(), draws, options), int);
  stops_halfway = false;
  transform_reduce({0, kSize}, 0.0, Plus(), draws, options);
  EXPECT_GT(resumed, 0) << warnings;
}

TEST_F(Changes, TrustingTheNameSkipsTheTest) {
  save_half(Below{1, &limit, kSize});
  options.trust_name = true;
  expect_resumed(Below{1, &limit, kSize + 1}, 10000);
}

TEST_F(Changes, FinishedRangesAreKeptOnlyUntilTheRunHasFinished) {
  // Each child is a run of two ranges. It says whether the first came from its checkpoint.
  const auto run = [&](bool is_stopped, int code) {
    count_if({0, kSize}, Below{1, &limit, kSize}, options);
    std::fputs(resumed == kSize ? "kept" : "afresh", stderr);
    options.name = "second";
    is_stopped ? save_half(Below{1, &limit, 0}) : void(count_if({0, kSize}, Below{1, &limit, 0}, options));
    std::exit(code);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(run(true, 0), testing::ExitedWithCode(0), "afresh");
  EXPECT_EXIT(run(false, 1), testing::ExitedWithCode(1), "kept");
  EXPECT_EXIT(run(false, 0), testing::ExitedWithCode(0), "kept");
  EXPECT_THAT(*platform::list_folder(folder.path()), testing::IsEmpty());
  EXPECT_EXIT(run(false, 0), testing::ExitedWithCode(0), "afresh");
}

TEST_F(Changes, ATaskOfTheFirstApiVersionIsAccepted) {
  auto task = detail::sized<longhaul_range_task>();
  task.size = 128;
  task.end = {1000, 0};
  task.value_bytes = 1;
  task.evaluate = [](const longhaul_chunk*, void* value, void*) { return *static_cast<char*>(value) = 7, 0; };
  task.combine = [](const void*, const void*, void* value, void*) {
    return *static_cast<char*>(value) = 7, 0;
  };
  static_assert(offsetof(longhaul_range_task, captured) == 128);
  task.captured = &task;  // These lie beyond `size`, and must not be read.
  task.captured_bytes = ~0U;
  auto given = detail::sized<longhaul_range_options>();
  given.threads = 1;
  given.checkpoint = options.checkpoint.c_str();
  given.name = "old";
  char value = 0;
  EXPECT_EQ(longhaul_range_run(&task, &given, &value, nullptr), LONGHAUL_OK) << longhaul_last_error();
  EXPECT_EQ(value, 7);
}

}  // namespace
}  // namespace longhaul
