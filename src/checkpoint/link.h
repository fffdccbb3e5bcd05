// The memory that `longhaul run --checkpoint` shares with the program's processes. `run` holds its file.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/duration.h"
#include "run_folder/board.h"

namespace longhaul::checkpoint {

inline constexpr const char* kLinkVariable = "LONGHAUL_CHECKPOINT_LINK";

// EX_TEMPFAIL: the same command will carry on.
inline constexpr int kStoppedExitCode = 75;

enum class Phase : std::uint8_t {
  Unclaimed,  // No process has used the device yet.
  Replaying,
  Recording,
  Uncovered,  // It goes on, without checkpoints.
  Stopped,    // As it was asked to, with nothing lost.
  Failed,     // It has said why.
  Ended,      // It began to exit, and its device had not faulted.
};

struct Link {
  // Set before the program starts.
  runtime::FixedText<4096> folder;
  runtime::FixedText<100> identity;
  runtime::FixedText<1000> command;
  Duration interval{};
  std::uint64_t journal_cap = 0;
  std::array<int, 3> signals{};  // Unused ones are zero.
  bool stops_early = false;      // For the first half of --checkpoint-test.
  bool testing = false;          // For both halves.
  bool strict = false;
  bool quiet = false;

  std::atomic<bool> signalled = false;
  std::atomic<bool> time_is_up = false;

  // The first process to use the device writes these.
  std::atomic<int> owner = 0;
  std::atomic<Phase> phase = Phase::Unclaimed;
  std::atomic<Duration> elapsed{};
};

}  // namespace longhaul::checkpoint
