// Runs a kernel natively and then rewritten, and compares all that it wrote.
//
//   const Case subject = *parse_case("name", ptx);
//   const Result<Counts> counts = check_case(*make_interpreter(subject, seed), subject, {.seed = seed});
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "differential/harness/original.h"
#include "rewrite/rewrite.h"

namespace longhaul::differential {

// The reason for a failure starts with this if the original had already given another result than the
// witness.
constexpr std::string_view kOriginalDisagrees = "the original disagrees with the interpreter";

struct CheckOptions {
  std::uint64_t seed = 0;  // Decides the slice lengths and the arena's garbage.
  // Whether to try batching both on and off, with stress both on and off. If not, the seed picks one rewrite
  // with stress and one without.
  bool every_rewrite = true;
  // How many jobs of each rewrite get random slices. On a GPU, some faults show in only one job of ten.
  std::uint64_t random_jobs = 1;
  // Runs the original too, and its result is the one that rewrites must give, unless the case is inexact.
  Executor* witness = nullptr;
  // Sees each rewrite before it is loaded, and may change it or fail it.
  std::function<Result<void>(rewrite::RewrittenKernel&)> on_rewrite;
};

struct Counts {
  std::uint64_t jobs = 0;
  std::uint64_t batched_jobs = 0;  // On a grid for which wants_batch() holds.
  std::uint64_t slices = 0;
  std::uint64_t suspensions = 0;
  std::uint64_t refusable = 0;  // Rewrites of a case that has `may_refuse`.
  std::uint64_t refusals = 0;   // Among those.
  std::uint64_t witnessed = 0;
  // The original gave another result on the executor, but every rewrite gave the witness's.
  std::uint64_t miscompiled = 0;
};

// Each rewrite runs with slices of no length, which stop at every safepoint, and with random short ones.
// A warp-synchronous case also runs with long slices. Besides a wrong result, it fails on a refusal that the
// case does not expect, on a livelock, and when a kernel with loops never suspends.
Result<Counts> check_case(Executor& executor, const Case& subject, const CheckOptions& options = {});

}  // namespace longhaul::differential
