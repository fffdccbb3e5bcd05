// Takes one process through its run under --checkpoint: it replays, records, saves and stops.
//
// The program's calls to the device are put in one order, and each has ended when it returns. A checkpoint is
// therefore a count of steps (see step.h), the device memory after them, and perhaps a job between two
// slices.
//
// A restarted program is *replayed*: its steps are skipped and answered from the journal, until their count
// and digest are the checkpoint's. Device memory is then restored, and the session records again.
//
// A call is *covered* if a checkpoint can hold its effects. At the first call that is not, the session *gives
// up*: it warns, and the program runs on without checkpoints. If a replay cannot match its checkpoint, the
// session *refuses*: it ends the process with an error.
//
// One recursive lock guards the session and its parts. It is taken by the program's threads, by the thread
// that runs a job's slices, and by the session's own thread, which saves while the program is busy on the
// host. docs/runtime.md gives its place among the runtime's locks.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "checkpoint/channel.h"
#include "checkpoint/device/device_output.h"
#include "checkpoint/device/device_state.h"
#include "checkpoint/host.h"
#include "checkpoint/journal/journal.h"
#include "checkpoint/save_policy.h"
#include "checkpoint/save_warnings.h"
#include "checkpoint/saver.h"
#include "checkpoint/thread_check.h"
#include "platform/shared_file.h"

namespace longhaul::checkpoint {

// Hold the lock for every call but instance(), lock(), is_forked(), is_covered() and api().
class Session {
 public:
  using Lock = std::unique_lock<std::recursive_mutex>;
  // Adds the job that is between two slices to a snapshot. Returns false if it cannot be saved.
  using AddJob = std::function<bool(Snapshot&)>;

  // Returns null outside `longhaul run --checkpoint`. The first call must come after the driver has loaded,
  // and before cuInit. The session is never destroyed.
  static Session* instance();

  Lock lock() { return Lock(mutex_); }
  // A forked child must leave the session alone: a thread of its parent may have held the lock, and the
  // parent's context is of no use to it.
  bool is_forked() const { return forked_; }

  const driver::Driver& api() const { return api_; }
  DeviceState& device() { return device_; }
  DeviceOutput& output() { return output_; }
  Journal& journal() { return journal_; }
  // Returns whether the digest covers all that reaches the device. It does not if an old run is carried on.
  bool hashes_everything() const { return journal_.rules() != Rules::SameProgram; }
  bool has_fixed_addresses() const { return channel_.has_fixed_addresses; }
  bool is_replaying() const { return phase_ == Phase::Replaying; }
  bool is_covered() const { return is_replaying() || phase_ == Phase::Recording; }
  // Returns how long the program has run, including the earlier runs up to their checkpoint.
  Duration elapsed() const;

  // Begins a step, after saving if a checkpoint is due. Returns false if the session has given up, or if
  // there is no valid context or stream. Otherwise leave_step() must follow.
  bool enter_step(CUstream stream);
  void leave_step() { in_step_ = false; }
  // Call one of these two once the journal has advanced to a step. The second refuses if the step, `what`, is
  // not the saved run's.
  void record_host_reads();
  Journal::Recalled recall(std::string_view what);
  // Call this once a step has been performed.
  void end_host_reads();
  bool is_in_step() const { return in_step_; }
  // Gives up and returns false if an answer of this size would take the journal past its cap.
  bool journal_has_room_for(std::uint64_t bytes);

  // Reports that the program uses `feature`, which is not covered, and names the driver call. This ends the
  // process during a replay, under
  // --strict, and before the save of --checkpoint-test.
  void give_up(std::string_view feature);
  // Gives up if the device has faulted.
  void note_fault();
  // These end the process with an error, and leave the checkpoint as it is.
  [[noreturn]] void refuse(std::string_view cause);
  [[noreturn]] void end_in_failure(std::string_view message);
  // Prints a note, except under --quiet.
  void note(std::string_view message) const;

  // Calls `request`, which allocates device memory. If that fails, it waits for the saver to return the
  // memory that it has borrowed, and tries once more.
  template <class Request>
  auto with_room(const Request& request) {
    auto result = request();
    if (result || !saver_) return result;
    saver_->wait();
    return request();
  }
  std::uint64_t borrowed_bytes() const { return saver_ ? saver_->borrowed_bytes() : 0; }

  // Call these before and after a driver call that may destroy a context.
  void before_release();
  void after_release();

  // Call this when a launch begins.
  void count_launch() { ++launches_; }
  // Call this when a slice has ended, or a launch that was not sliced.
  void count_work() { policy_.count_work(elapsed()); }
  // Saves if a checkpoint is due, and ends the process if it was asked to stop. The device must be idle.
  void consider_saving(const AddJob& add_job = {});

  // Returns the summary of the checkpoint that is being replayed.
  const Summary& saved() const { return saved_; }
  // Refuses if the checkpoint was saved on another kind of GPU.
  void check_device();
  // Ends the replay by loading device memory. `arena` receives the suspended job, if the checkpoint has one.
  void restore(std::optional<Span> arena);

 private:
  Session(const driver::Driver& api, platform::SharedFile channel_file);

  void begin();
  bool claim();
  void begin_as_other_process();
  void begin_rehearsal();
  void load(store::FoundCheckpoint found);
  void show_replay_progress();
  [[noreturn]] void refuse_step(std::string_view what);
  void start_watching();
  void watch();
  void watch_uncovered();
  void catch_signals();
  bool enter_context(CUstream stream);
  void await_callback(CUstream stream);
  bool give_up_if_one_of_several_ranks();

  SavePolicy::Moment describe_moment(bool signalled, bool is_between_slices);
  bool save(const AddJob& add_job);
  Snapshot take_snapshot(Duration now);
  bool give_up_if_saver_has();
  void consider_rehearsal();

  void set_phase(Phase phase);
  void leave_program_alone();
  [[noreturn]] void end_process(Phase phase);
  bool is_in_script() const;
  void save_for_next_program();
  void hand_over();
  void at_exit();

  const driver::Driver& api_;
  platform::SharedFile channel_file_;
  CheckpointChannel& channel_;
  std::atomic<bool> forked_ = false;

  std::recursive_mutex mutex_;
  std::atomic<Phase> phase_ = Phase::Unclaimed;
  bool is_owner_ = false;  // This process has claimed the run, so it is the one saved.
  std::string folder_;     // This program's checkpoints are here.
  bool in_step_ = false;
  bool has_faulted_ = false;
  TimePoint since_;  // A restore moves this back by the time that earlier runs took.
  std::uint64_t launches_ = 0;

  DeviceState device_;
  DeviceOutput output_;
  ThreadCheck threads_;
  CUstream last_stream_ = nullptr;
  Journal journal_;
  Host host_;
  std::string early_reads_;     // The host made these before the first step.
  std::string_view step_call_;  // This is the driver call of the latest step.
  SavePolicy policy_;
  SaveWarnings warnings_;
  std::optional<Saver> saver_;

  Summary saved_;
  Duration next_progress_{};
  std::optional<store::CheckpointReader> reader_;
};

}  // namespace longhaul::checkpoint
