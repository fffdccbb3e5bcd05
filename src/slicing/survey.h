// How far a job is and where its threads are, read from its arena between two slices.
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

struct SourcePlace {
  std::string function;     // Mangled. One that the compiler inlined counts as its caller.
  std::string source_file;  // Empty without line info.
  std::uint32_t source_line = 0;
  std::uint32_t ptx_line = 0;
  std::string kind;  // As in Safepoint.
  double share = 0;  // Of the suspended threads.
};

struct Survey {
  // The share of the work that is done, from 0 to 1, if it can be known. Small values keep their precision,
  // down to one trip of a 64-bit loop, so the time left is elapsed * (1 - f) / f unless f is 0. It is an
  // estimate, and may fall.
  std::optional<double> fraction;
  // A loop that the fraction rests on has another way out, so the time left is only an upper bound.
  bool may_end_sooner = false;
  // The largest share first. Empty if the slice ended between blocks.
  std::vector<SourcePlace> places;
  std::uint64_t suspended_threads = 0;
  // Equal in two surveys of a job if no block has started and every thread is where it was, with the same
  // registers and local memory, as in a spin-wait. Shared and global memory do not count.
  std::uint64_t digest = 0;
};

// Fills `into` from `offset` bytes into the arena.
using ArenaReader = std::function<Result<void>(std::size_t offset, std::span<std::byte> into)>;

constexpr std::size_t kMostSurveyReads = 17;

// Call it after SlicePlan::absorb, while no slice of the job runs. It reads some tens of kilobytes.
Result<Survey> survey(const SlicePlan& plan, const ArenaReader& read);

}  // namespace longhaul::slicing
