// A process's run under --checkpoint. Its calls to the device are put in one order, and each has ended when
// it returns, so a checkpoint is a count of steps, device memory after them, and perhaps a job between two
// slices.
//
// A restarted program is *replayed*: its steps are skipped and answered from the journal, until their count
// and digest are the checkpoint's. Memory is then restored, and the session records again.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/host_memory.h"
#include "checkpoint/link.h"
#include "checkpoint/modules.h"
#include "checkpoint/saver.h"
#include "platform/shared_file.h"
#include "runtime/jobs/job_watch.h"

namespace longhaul::checkpoint {

// What the program has on the device. It goes with the context.
struct DeviceState {
  struct EventTime {
    Duration elapsed{};
    bool skipped = false;  // The driver's time for it is of the replay.
  };

  explicit DeviceState(const driver::Driver& api) : heap(api) {}

  std::shared_ptr<runtime::Context> context;  // Null before the first step, and after a reset.
  unsigned long long context_id = 0;
  std::string name;
  bool is_simulated = false;
  Heap heap;
  Modules modules;
  HostMemory host_memory;
  std::map<CUevent, EventTime> events;
  bool has_callback_pending = false;
  // A replay restores at the end of a step, which must therefore be of this context.
  bool has_steps = false;
};

// All but lock() and is_forked() need the lock.
class Session {
 public:
  using Lock = std::unique_lock<std::recursive_mutex>;
  // Adds the job that is between two slices. False if it cannot be saved, which it has reported.
  using AddJob = std::function<bool(Snapshot&)>;

  // Null outside `longhaul run --checkpoint`. The driver must have loaded, and not yet started. Never
  // destroyed.
  static Session* instance();

  Lock lock() { return Lock(mutex_); }
  // The child has neither the parent's threads, which may hold the lock, nor the use of its context.
  bool is_forked() const { return forked_; }

  const driver::Driver& api() const { return api_; }
  DeviceState& device() { return device_; }
  bool is_replaying() const { return phase_ == Phase::Replaying; }
  bool is_covered() const { return is_replaying() || phase_ == Phase::Recording; }
  bool is_in_step() const { return in_step_; }
  Duration elapsed() const;

  // Reports that the program uses something which a checkpoint cannot hold, and goes on without any.
  void give_up(std::string_view what);
  // Gives up if the device has faulted.
  void note_fault();
  // Ends the process, and leaves the checkpoint as it is.
  [[noreturn]] void refuse(std::string_view cause);
  [[noreturn]] void end_in_failure(std::string_view message);
  void note(std::string_view message) const;

  // Makes a request for device memory again, if a checkpoint on its way to the disk may be what it lacked.
  template <class Request>
  auto with_room(const Request& request) {
    auto result = request();
    if (result || !saver_) return result;
    saver_->wait();
    return request();
  }
  std::uint64_t borrowed_bytes() const { return saver_ ? saver_->borrowed_bytes() : 0; }

  // Around a call that may destroy a context.
  void before_release();
  void after_release();

  // Device output is held back until a call at which the driver would have printed it.
  bool can_divert_output() const { return diverts_output_; }
  std::string& job_output();
  void hold_output(std::string_view text) { held_output_ += text; }
  void print_held_output();

  // A launch begins, and a slice or a whole launch has ended.
  void count_launch() { ++launches_; }
  void count_work();
  // Saves if it is time to, and ends the process if it was asked to. The device must be idle.
  void consider_saving(const AddJob& add_job = {});

  // The checkpoint that is being replayed.
  const Summary& saved() const { return saved_; }
  // Refuses another kind of GPU than the checkpoint's.
  void check_device();
  // `arena` is that of its job, if it has one.
  void restore(std::optional<Span> arena);

 private:
  friend class Step;

  Session(const driver::Driver& api, platform::SharedFile link_file);

  void begin();
  void load(store::FoundCheckpoint found);
  bool enter_context(CUstream stream);
  bool is_racing();
  bool has_other_ranks();
  [[noreturn]] void refuse_step(std::string_view what);

  void watch();
  void catch_signals();
  Duration head_start() const;
  bool save(const AddJob& add_job);
  void forecast_journal();
  void judge_disk();
  void give_up_on_journal();
  void set_phase(Phase phase);
  void leave_program_alone();
  [[noreturn]] void end_process(Phase phase);
  void at_exit();

  const driver::Driver& api_;
  platform::SharedFile link_file_;
  Link& link_;
  std::atomic<bool> forked_ = false;

  std::recursive_mutex mutex_;
  Phase phase_ = Phase::Unclaimed;
  bool is_owner_ = false;
  bool in_step_ = false;
  bool has_faulted_ = false;
  std::deque<std::atomic<bool>> threads_alive_;
  const std::atomic<bool>* last_thread_ = nullptr;

  DeviceState device_;
  Journal journal_;
  std::optional<Saver> saver_;
  Summary saved_;
  std::optional<store::CheckpointReader> reader_;

  bool diverts_output_ = false;
  std::string job_output_;
  std::string held_output_;

  runtime::TimePoint since_;  // Earlier runs included.
  std::uint64_t launches_ = 0;
  std::uint64_t work_ = 0;
  std::uint64_t saved_work_ = 0;  // In the latest checkpoint that was begun.
  std::optional<Duration> first_work_;
  Duration slice_{};
  Duration last_save_{};
  bool put_off_stop_ = false;
  bool warned_of_disk_ = false;

  std::uint64_t last_journal_bytes_ = 0;
  int saves_with_growth_ = 0;
  bool warned_of_journal_ = false;
};

}  // namespace longhaul::checkpoint
