// Decides when to save a checkpoint, and when to stop the program. It reads no clock: the caller gives every
// time, as the program's elapsed time over all of its runs.
//
// Progress is counted as *work*. One unit is a slice, or a launch that was not sliced.
#pragma once

#include <cstdint>
#include <optional>

#include "base/duration.h"
#include "checkpoint/channel.h"

namespace longhaul::checkpoint {

class SavePolicy {
 public:
  // A moment at which the device is idle, so that a checkpoint could be taken.
  struct Moment {
    Duration now{};
    Duration slice_length{};
    bool signalled = false;
    bool is_between_slices = false;
    bool is_writing = false;  // The last checkpoint is still being written, so the next two are not known.
    bool last_write_failed = false;
    std::optional<Duration> last_write_time;
  };

  struct Decision {
    bool has_unsaved_work = false;
    bool should_save = false;  // A periodic checkpoint is due, and there is work to put in it.
    bool should_stop = false;  // The program should save any unsaved work, and then end.
  };

  explicit SavePolicy(const CheckpointChannel& channel) : channel_(channel) {}

  Decision decide(const Moment& moment) const;

  void count_work(Duration now);
  // Call this when a checkpoint that holds all work so far is begun.
  void on_save(Duration now);
  void on_restore(Duration saved_at, std::uint64_t work);
  // Call this if the save before a stop failed. The next try then waits until a checkpoint is due.
  void postpone_stop() { is_stop_postponed_ = true; }

  std::uint64_t work() const { return work_; }
  bool has_worked_since_save() const { return work_ > saved_work_; }
  Duration last_save() const { return last_save_; }

 private:
  bool is_due(const Moment& moment) const;
  bool should_stop(const Moment& moment) const;

  const CheckpointChannel& channel_;
  std::uint64_t work_ = 0;
  std::uint64_t saved_work_ = 0;
  std::optional<Duration> first_work_;  // This is when the first work of this process ended.
  Duration last_save_{};
  bool is_stop_postponed_ = false;
};

}  // namespace longhaul::checkpoint
