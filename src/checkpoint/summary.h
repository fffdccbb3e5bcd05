// A program's checkpoint, in the records of store/checkpoint_file.h. Later versions must read it.
//
//   the summary        one record, in the order of visit_fields() in summary.cpp
//   the journal        these three are each cut into records of any size
//   the job's output
//   device memory      every allocation in order of address, then the job's arena
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "base/hash.h"
#include "base/result.h"
#include "store/checkpoint_file.h"

namespace longhaul::checkpoint {

inline constexpr std::string_view kProgramKind = "program";

// A launch that was between two slices.
struct SavedJob {
  static constexpr std::uint64_t kWhole = 1'000'000'000;

  std::string kernel;  // Empty if there was none.
  // As it was rewritten, since a later version would lay its threads out differently.
  std::string ptx;
  std::string manifest;
  std::string compiler;
  std::vector<std::uint64_t> windows;  // Empty if it makes no generic pointer to local or shared memory.
  std::vector<std::uint64_t> plan;
  Duration elapsed{};
  std::uint64_t done = 0;  // Parts of kWhole. Zero if that is not known.
  std::uint64_t output_bytes = 0;
};

struct Summary {
  std::string encode() const;
  // From a reader that is at its first record.
  static Result<Summary> read(store::CheckpointReader& reader);

  // "41.2% through solve(float*), at launch 3, after 2h10m"
  std::string describe_progress() const;

  bool finished = false;  // Then only the next three are set, and no record follows.
  std::string command;
  std::uint64_t saved_at = 0;  // Seconds since 1970.
  Duration elapsed{};          // Over all runs, without what was redone.

  std::string device;
  std::uint64_t steps = 0;     // See journal.h. With the job's launch.
  ContentHash digest;          // After the last of them.
  std::uint64_t launches = 0;  // With the job's.
  std::uint64_t work = 0;      // Slices that have ended. A launch that was not sliced counts as one.
  std::uint64_t journal_bytes = 0;
  std::uint64_t memory_bytes = 0;
  SavedJob job;
};

std::uint64_t seconds_since_1970();

}  // namespace longhaul::checkpoint
