// Defines the format of a program's checkpoint, which later versions must go on reading. Its parts are in the
// records of store/checkpoint_file.h. The summary is one record, and the others are cut into records of any
// size.
//
//   the summary        its version, and its fields in the order of visit_fields() in summary.cpp
//   the journal        only in version 1; see journal/journal.h. Version 2 has journal/journal_file.h instead
//   the job's output   what the suspended kernel has printed so far
//   device memory      every allocation in order of address, then Summary::variables, then the job's arena
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "base/hash.h"
#include "base/result.h"
#include "checkpoint/journal/journal.h"
#include "store/checkpoint_file.h"

namespace longhaul::checkpoint {

inline constexpr std::string_view kProgramKind = "program";

// Describes the launch that was suspended between two slices when the checkpoint was taken.
struct SavedJob {
  static constexpr std::uint64_t kWhole = 1'000'000'000;

  std::string kernel;  // This is empty if no launch was suspended.
  // The rewritten kernel is saved, because a later rewriter may lay out the threads' state differently.
  std::string ptx;
  std::string manifest;
  std::string compiler;
  std::vector<std::uint64_t> windows;  // This is empty unless the kernel uses the generic windows.
  std::vector<std::uint64_t> plan;
  Duration elapsed{};
  std::uint64_t done = 0;  // This is the progress in parts of kWhole, or zero if it is not known.
  std::uint64_t output_bytes = 0;
};

struct Summary {
  std::string encode() const;
  // The reader must be at its first record.
  static Result<Summary> read(store::CheckpointReader& reader);

  // Returns text such as "41.2% through solve(float*), launch 3, after 2h10m".
  std::string describe_progress() const;

  // If the program has finished, only `command`, `saved_at` and `elapsed` are set, and no record follows.
  bool finished = false;
  std::string command;
  std::uint64_t saved_at = 0;  // This is in seconds since 1970.
  Duration elapsed{};          // This covers all runs, without the time that was lost and redone.

  std::string device;
  std::uint64_t steps = 0;     // This count includes the suspended job's launch.
  ContentHash digest;          // This is the journal's digest after the last step.
  std::uint64_t launches = 0;  // This count includes the suspended job's launch.
  std::uint64_t work = 0;      // This counts ended slices, and launches that were not sliced.
  std::uint64_t journal_bytes = 0;
  std::uint64_t memory_bytes = 0;
  SavedJob job;

  // Version 2 added the rest.
  Rules rules = Rules::SameCalls;
  ContentHash journal_checksum;
  std::vector<std::uint64_t> variables;  // These are stable addresses; see device/driver_variables.h.
  std::uint64_t process_key = 0;         // See platform/host_shim.h.
  std::string early_reads;               // These came before the first step; see host.h.
  std::string late_reads;                // These came after the last step, if that had ended.
  std::uint64_t environment_bytes = 0;   // See platform/repetition.h.
  bool is_known_to_repeat = false;

  bool holds_journal = false;  // This is true of version 1, and is no field.
};

std::uint64_t seconds_since_1970();

}  // namespace longhaul::checkpoint
