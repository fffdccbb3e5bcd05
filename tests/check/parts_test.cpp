#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "check/built_in_kernels.h"
#include "check/journal.h"
#include "check/kernel_outcomes.h"
#include "check/outstanding.h"
#include "check/report.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"
#include "ptx/parser.h"
#include "runtime/jobs/forcing.h"

namespace longhaul::check {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Digest digest_of_words(const std::vector<std::uint64_t>& words, const Allocations& allocations = {}) {
  Digest digest;
  digest.append({reinterpret_cast<const char*>(words.data()), words.size() * 8}, allocations);
  return digest;
}

TEST(Digest, TellsValuesFromTheirOrder) {
  EXPECT_FALSE(digest_of_words({1, 2, 3}).matches(digest_of_words({3, 2, 1})));
  EXPECT_EQ(digest_of_words({1, 2, 3}).unordered, digest_of_words({3, 2, 1}).unordered);
  EXPECT_NE(digest_of_words({1, 2, 3}).unordered, digest_of_words({2, 2, 2}).unordered);
}

TEST(Digest, ComparesAPointerByItsOffset) {
  Allocations first;
  Allocations second;
  first.add(0x7000'0000'0000, 64);
  second.add(0x7100'0000'0000, 64);
  const Digest pointer = digest_of_words({0x7000'0000'0008}, first);
  EXPECT_TRUE(pointer.matches(digest_of_words({0x7100'0000'0008}, second)));
  EXPECT_FALSE(pointer.matches(digest_of_words({0x7100'0000'0010}, second)));
  // A number that looks like a pointer in one run alone is still the same number.
  EXPECT_TRUE(pointer.matches(digest_of_words({0x7000'0000'0008}, second)));
}

// `write` stands for one process's work.
template <class... Write>
Recording record_processes(const Write&... write) {
  const auto folder = platform::TemporaryFolder::create();
  const auto in_process = [&](const auto& work) {
    Journal journal(folder->path(), 4);
    work(journal);
  };
  (in_process(write), ...);
  return read_recording(folder->path(), 0).value();
}

TEST(Journal, FoldsResultsBeyondItsBoundIntoOne) {
  const auto ending_in = [](std::uint64_t last) {
    return record_processes([&](Journal& journal) {
      for (std::uint64_t value = 0; value < 100; ++value)
        journal.add_result(Observation::Kind::Copy, 4, Digest::of_number(value < 99 ? value : last), {"k"});
    });
  };
  const Recording recording = ending_in(1);
  ASSERT_EQ(recording.observations.size(), 6);
  EXPECT_EQ(count_results(recording), 100);
  EXPECT_TRUE(recording.observations[4].matches(ending_in(1).observations[4]));
  EXPECT_FALSE(recording.observations[4].matches(ending_in(2).observations[4]));
}

TEST(Journal, IgnoresTheOrderOfPrintedLinesAndHowTheyArePieced) {
  const auto printed = [](const char* first, const char* second) {
    const auto print = [&](Journal& journal) { journal.add_printed(first), journal.add_printed(second); };
    return record_processes(print).observations.front();
  };
  EXPECT_TRUE(printed("a 1\nb", " 2\n").matches(printed("b 2\n", "a 1\n")));
  EXPECT_FALSE(printed("a 1\n", "b 2\n").matches(printed("a 2\n", "b 1\n")));
  EXPECT_FALSE(printed("a 1\n", "b").matches(printed("a 1\n", "c")));
}

TEST(Journal, KeepsEachProcessesKernelsWithItsResults) {
  const auto after = [](const char* kernel) {
    return [=](Journal& journal) { journal.add_result(Observation::Kind::Copy, 4, {}, {kernel}); };
  };
  const Recording recording = record_processes(after("first"), after("second"));
  EXPECT_TRUE(recording.is_concurrent);
  EXPECT_THAT(recording.kernel_lists.at(recording.observations.at(0).kernels), ElementsAre("first"));
  EXPECT_THAT(recording.kernel_lists.at(recording.observations.at(1).kernels), ElementsAre("second"));
}

TEST(Outstanding, EndsOnlyWhatTheHostHasWaitedFor) {
  const runtime::Stream own = {.handle = reinterpret_cast<CUstream>(16), .blocking = false};
  const runtime::Stream blocking = {.handle = reinterpret_cast<CUstream>(32)};
  Outstanding<int> work;
  work.add(own, 1, 1);
  work.add(blocking, 2, 2);
  work.add(blocking, 3, 9);
  EXPECT_THAT(work.take({.what = Wait::For::Stream, .began = 5}), IsEmpty());
  EXPECT_THAT(work.take({.what = Wait::For::Everything, .began = 5}), ElementsAre(2));
  work.on_destroy(own.handle);
  EXPECT_THAT(work.take({.what = Wait::For::Stream, .stream = own, .began = 5}), IsEmpty());
  EXPECT_THAT(work.take({.what = Wait::For::Context, .began = 10}), ElementsAre(1, 3));
}

TEST(Forcing, IsBoundedInJobsAndInSlices) {
  int forced = 0;
  for (std::uint64_t launch = 0; launch < 100'000; ++launch) forced += runtime::is_sampled(launch) ? 1 : 0;
  EXPECT_GT(forced, 100);
  EXPECT_LT(forced, 130);
  EXPECT_EQ(runtime::forced_length(0, 50ms), 0ns);
  EXPECT_EQ(runtime::forced_length(40, 50ms), 50ms);
  EXPECT_EQ(runtime::forced_length(1'000'000, 2s), 2s);
}

TEST(KernelTraits, FollowCallsAndStayWithTheirKernel) {
  const auto module = ptx::parse(R"(.version 7.0
    .target sm_70
    .address_size 64
    .global .f32 sum;
    .func add() { red.global.add.f32 [sum], 0f3F800000; ret; }
    .entry calls() { call add, (); ret; }
    .entry times() { .reg .b32 %t; mov.u32 %t, %clock; atom.global.add.u32 %t, [sum], %t; ret; })");
  ASSERT_TRUE(module) << module.error().message;
  EXPECT_TRUE(traits_of(*module, "calls").adds_floats_atomically);
  EXPECT_FALSE(traits_of(*module, "calls").reads_clock_or_place);
  EXPECT_FALSE(traits_of(*module, "times").adds_floats_atomically);
  EXPECT_TRUE(traits_of(*module, "times").uses_atomics);
  EXPECT_TRUE(traits_of(*module, "times").reads_clock_or_place);
}

TEST(BuiltInKernels, AssembleForEitherTarget) {
  const auto folder = platform::TemporaryFolder::create();
  for (const char* target : {"sm_50", "sm_70"}) {
    const std::string source = folder->path_of("kernels.ptx");
    ASSERT_TRUE(platform::write_file_atomically(source, built_in_ptx(target)));
    const auto run =
        platform::run_and_capture({{LONGHAUL_PTXAS, "-arch=sm_90", source, "-o", folder->path_of("cubin")}});
    EXPECT_EQ(run->status.code, 0) << run->err;
  }
}

TEST(Report, KeepsAKernelsNameAsText) {
  const std::string name = "a\"\x1b[2J\n\xff";
  const Outcome outcome = {.judgement = {CheckVerdict::Different, name, Difference{.kernels = {name}}},
                           .kernels = {{name}},
                           .notes = {name}};
  EXPECT_THAT(outcome_text(outcome), Not(HasSubstr("\x1b")));
  EXPECT_EQ(nlohmann::json::parse(outcome_json(outcome, {}))["kernels"][0]["name"], "a\"\x1b[2J\n\uFFFD");
}

TEST(KernelOutcomes, AKernelThatWasCutByBlocksNeedsNoSuspension) {
  AllStats stats = {.forced = {{.symbol = "k", .counts = {.launches = 2, .block_jobs = 2, .slices = 9}},
                               {.symbol = "k",
                                .refusal = {{"no-ptx", "it has no PTX", "add it"}},
                                .counts = {.launches = 1, .slices = 1}}}};
  EXPECT_THAT(untested_slicing(stats.forced), IsEmpty());
  EXPECT_THAT(why_nothing_was_sliced(stats.forced), IsEmpty());
  const Outcome outcome = {.kernels = kernel_outcomes(stats)};
  EXPECT_THAT(outcome_text(outcome),
              testing::ContainsRegex("blocks +3 +10 +0 .* k .not always sliced: it has no PTX"));
  EXPECT_EQ(nlohmann::json::parse(outcome_json(outcome, {}))["kernels"][0]["method"], "blocks");
  stats.forced[0].counts.slices = 2;
  EXPECT_THAT(untested_slicing(stats.forced), ElementsAre(HasSubstr("cutting a grid was not tested")));
}

}  // namespace
}  // namespace longhaul::check
