// A survey tells how far a job has got and where its threads are. It is read from the job's arena between two
// slices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "slicing/slice_plan.h"

namespace longhaul::slicing {

// A SourcePlace is a place in the program at which threads are suspended.
struct SourcePlace {
  std::string function;     // The name is mangled. A function that the compiler inlined counts as its caller.
  std::string source_file;  // The name is empty if the PTX has no line information.
  std::uint32_t source_line = 0;
  std::uint32_t ptx_line = 0;
  std::string kind;  // The values are those of Safepoint::kind.
  double share = 0;  // This fraction of the sampled suspended threads is here.
};

struct Survey {
  // This is the share of the work that is done, from 0 to 1, if it can be known. It is an estimate, and may
  // fall. Small values keep their precision, down to one iteration of a 64-bit loop, so the time left is
  // elapsed * (1 - f) / f for any fraction f but 0.
  std::optional<double> fraction;
  // This is true if the fraction comes from a loop that has another exit, so that the time left is only an
  // upper bound.
  bool may_end_sooner = false;
  // The places are sorted with the largest share first. There are none if no thread is suspended.
  std::vector<SourcePlace> places;
  std::uint64_t suspended_threads = 0;
  // Two surveys of a job have the same digest if no block has started between them and every thread is at the
  // same place with the same registers and local memory, as in a spin-wait. The digest does not cover shared
  // or global memory.
  std::uint64_t digest = 0;
};

// An ArenaReader fills `into` with the arena's bytes from `offset` on.
using ArenaReader = std::function<Result<void>(std::size_t offset, std::span<std::byte> into)>;

constexpr std::size_t kMostSurveyReads = 17;

// Surveys the job, reading some tens of kilobytes. Call it after SlicePlan::absorb, while no slice of the job
// runs.
Result<Survey> survey(const SlicePlan& plan, const ArenaReader& read);

}  // namespace longhaul::slicing
