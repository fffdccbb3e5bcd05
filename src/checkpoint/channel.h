// The memory that `longhaul run --checkpoint` shares with the program's processes. It carries the options and
// the requests to stop to the program, and the program's phase back.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/duration.h"
#include "platform/host_shim.h"
#include "platform/life_sign.h"
#include "run_folder/status_page.h"

namespace longhaul::checkpoint {

// These environment variables give the program the path of the channel's file, and its alias.
inline constexpr const char* kChannelVariable = platform::kShimPageVariable;
inline constexpr const char* kChannelAliasVariable = platform::kShimAliasVariable;

// This is EX_TEMPFAIL. It tells the caller that the same command will carry on from the checkpoint.
inline constexpr int kStoppedExitCode = 75;
// This says that the run was stopped on request, and that the same command cannot carry on from there.
inline constexpr int kUnsavedExitCode = 74;

enum class Phase : std::uint8_t {
  Unclaimed,  // No process has used the device yet.
  Replaying,  // The program is repeating the calls that came before its checkpoint.
  Recording,  // The program is doing new work, and checkpoints are saved.
  Uncovered,  // The program used something that a checkpoint cannot hold, and runs on without any.
  Stopped,    // The program stopped on request, and lost no work.
  Failed,     // The program was ended by an error, which has been printed.
  Ended,      // The program began to exit, and its device had not faulted.
};

// Says whether the program makes the same calls to the device when it is started again.
enum class Repetition : std::uint8_t { Unknown, Repeats, Differs };

// A *rehearsal* finds that out early: a confined copy of the program replays the first checkpoint.
enum class RehearsalState : std::uint8_t { NotDue, Due, LacksMemory };

struct CheckpointChannel {
  bool is_asked_to_stop() const { return signalled || time_is_up; }
  // Returns whether the device's work goes on, and none of it is being saved.
  bool is_uncovered() {
    const Phase now = phase;
    return now == Phase::Uncovered || is_killed_uncovered || (now == Phase::Ended && another_lives.is_held());
  }

  // This must come first, because the shim maps only the start of the file.
  platform::ShimPage shim;

  // `longhaul run` sets these before the program starts.
  run_folder::FixedText<4096> folder;
  run_folder::FixedText<100> identity;
  run_folder::FixedText<100> saved_identity;  // This is that of the folder's checkpoint, if it has one.
  run_folder::FixedText<1000> command;
  int supervisor = 0;  // This is the id of `longhaul run`.
  Duration interval{};
  Duration rehearse_after{};  // Zero means never.
  std::uint64_t journal_cap = 0;
  std::uint64_t environment_bytes = 0;
  bool has_fixed_addresses = false;  // Address randomisation is off.
  std::array<int, 4> signals{};      // These are the signals that ask to save and stop, and then zeros.
  int save_on = 0;                   // This is the signal of --save-on, which is among them, or zero.
  bool stops_early = false;          // This is the first of the two runs of --checkpoint-test.
  bool testing = false;              // This is either run of --checkpoint-test.
  bool strict = false;
  bool quiet = false;

  // These ask the program to save and stop: one of `signals` has arrived, or --stop-after has passed.
  std::atomic<bool> signalled = false;
  std::atomic<bool> time_is_up = false;

  // The first process to use the device puts its id in `owner`, and keeps the other three up to date.
  std::atomic<int> owner = 0;
  std::atomic<Phase> phase = Phase::Unclaimed;
  std::atomic<Duration> elapsed{};
  std::atomic<bool> ignores_hangup = false;
  // An owner sets the first as it exits, if it was covered to its end. The next process to use the device
  // clears it, becomes the owner, and counts itself in the second; see programs.h.
  std::atomic<bool> hands_over = false;
  std::atomic<int> program = 1;
  // `longhaul run` sets this before it kills a command that is not covered.
  std::atomic<bool> is_killed_uncovered = false;

  // A replay sets this, and `longhaul run` does after a rehearsal.
  std::atomic<Repetition> repetition = Repetition::Unknown;
  // The owner sets this, once it has filled in shim.saved_process and shim.early_reads for the rehearsal.
  std::atomic<RehearsalState> rehearsal = RehearsalState::NotDue;
  run_folder::FixedText<1000> refusal;  // This says why a replay failed.

  // `longhaul run` holds the first while it supervises, and the owner holds the second while it may save.
  platform::LifeSign supervisor_lives;
  platform::LifeSign owner_lives;
  // Each other process that uses the device holds this or waits for it, until it ends in whatever way.
  platform::LifeSign another_lives;
};

}  // namespace longhaul::checkpoint
