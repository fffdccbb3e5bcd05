#include "checkpoint/session.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/text.h"
#include "checkpoint/device/generic_windows.h"
#include "checkpoint/overlap.h"
#include "platform/environment.h"
#include "platform/process.h"
#include "platform/restart.h"
#include "platform/threads.h"
#include "runtime/device/context.h"
#include "runtime/device/fault.h"
#include "runtime/runtime.h"

namespace longhaul::checkpoint {
namespace {

// The session waits this long for the store's lock, which `longhaul run` has only just released.
constexpr Duration kOwnerPatience = std::chrono::seconds(5);
constexpr Duration kWatchPeriod = std::chrono::milliseconds(20);

}  // namespace

Session* Session::instance() {
  static Session* const session = []() -> Session* {
    const auto path = platform::get_environment(kChannelVariable);
    // A process that the program left behind may start after the run has ended.
    auto file = platform::SharedFile::open(path.value_or(""), sizeof(CheckpointChannel),
                                           platform::get_environment(kChannelAliasVariable).value_or(""));
    if (!file) return nullptr;
    pin_windows();
    return new Session(**driver::Driver::load(), std::move(*file));
  }();
  return session;
}

Session::Session(const driver::Driver& api, platform::SharedFile channel_file)
    : api_(api),
      channel_file_(std::move(channel_file)),
      channel_(*static_cast<CheckpointChannel*>(channel_file_.data())),
      device_(api),
      policy_(channel_),
      warnings_(channel_) {}

Duration Session::elapsed() const { return std::chrono::steady_clock::now() - since_; }

// Claims the run for this process at its first use of the device, and loads the checkpoint if there is one.
void Session::begin() {
  if (phase_ != Phase::Unclaimed) return;
  since_ = std::chrono::steady_clock::now();
  phase_ = Phase::Recording;
  int nobody = 0;
  is_owner_ = channel_.owner.compare_exchange_strong(nobody, platform::own_process_id());
  if (!is_owner_) return give_up("a second process that works on the device");

  catch_signals();
  start_watching();
  // Starting the runtime publishes its status, by which `longhaul status` finds this process.
  runtime::Runtime::instance();
  auto store = store::CheckpointStore::open(
      channel_.folder.get(), {std::string(kProgramKind), channel_.identity.get()}, kOwnerPatience);
  if (!store) end_in_failure(store.error().message);
  if (auto found = store->take_found()) load(std::move(*found));
  set_phase(phase_);
  saver_.emplace(api_, std::move(*store));
  output_.start_capture();
  platform::on_fork_in_child([] { instance()->forked_ = true; });
  // Exit handlers run in reverse order, so this one runs before those with which CUDA shuts down.
  std::atexit([] { instance()->at_exit(); });
  give_up_if_one_of_several_ranks();
}

void Session::load(store::FoundCheckpoint found) {
  Result<Summary> summary = Summary::read(found.reader);
  Result<std::string> journal =
      summary.and_then([&](const Summary& read) { return read_text(found.reader, read.journal_bytes); });
  if (!journal) end_in_failure(journal.error().message);
  saved_ = std::move(*summary);
  journal_.load(std::move(*journal));
  reader_ = std::move(found.reader);
  phase_ = Phase::Replaying;
}

// Returns once `longhaul run` can see that this process is alive, and so will wait for it to save.
void Session::start_watching() {
  const auto started = std::make_shared<std::promise<void>>();
  const std::future<void> has_started = started->get_future();
  platform::start_quiet_thread("longhaul-watch", [this, started] {
    const std::lock_guard alive(channel_.owner_lives);
    started->set_value();
    watch();
  }).detach();
  has_started.wait();
}

// This runs on a thread of its own, so that the session can save and stop while the program is busy on the
// host.
void Session::watch() {
  for (;; std::this_thread::sleep_for(kWatchPeriod)) {
    // If a script started this process, it can outlive a killed `longhaul run`. The next run needs its store.
    if (!channel_.supervisor_lives.is_held()) {
      log_error("`longhaul run` has ended, so the program that it was saving ends too");
      std::_Exit(1);
    }
    const Lock held(mutex_, std::try_to_lock);
    if (!held) continue;
    if (!is_covered()) return;
    channel_.elapsed = elapsed();
    catch_signals();
    try {
      if (!in_step_) consider_saving();
    } catch (const std::exception& error) {
      give_up(fmt::format("a failure of their own ({})", error.what()));
    }
  }
}

void Session::catch_signals() {
  for (const int signal : channel_.signals) {
    if (signal != 0) platform::catch_stop_signal(signal, channel_.signalled);
    if (platform::is_hangup(signal)) channel_.ignores_hangup = platform::is_ignored(signal);
  }
}

bool Session::enter_step(CUstream stream) {
  begin();
  if (!is_covered() || !enter_context(stream)) return false;
  if (!threads_.admit_this_thread() || in_step_) {
    give_up("several host threads that work on the device at the same time");
    return false;
  }
  if (std::exchange(device_.has_callback_pending, false)) await_callback(stream);
  consider_saving();
  in_step_ = is_covered();
  return in_step_;
}

// A callback may be waiting for the step that is about to begin, unless `stream` is ordered after it.
void Session::await_callback(CUstream stream) {
  const runtime::Stream next = runtime::Stream::describe(api_, stream, false);
  const bool may_wait_for_step =
      !is_replaying() && !runtime::Runtime::instance().scheduler().waiters().any_before(next);
  if (may_wait_for_step && !do_waiters_end(next.context))
    return give_up("a host callback that seems to be waiting for a later call");
  api_.cuCtxSynchronize();
}

bool Session::enter_context(CUstream stream) {
  CUcontext current = nullptr;
  api_.cuCtxGetCurrent(&current);
  const unsigned long long id = id_of_context(api_, current);
  if (id == 0) return false;
  if (!device_.context) {
    if (const auto opened = device_.open(api_, current); !opened) {
      give_up(fmt::format("a device whose addresses cannot be reproduced ({})", opened.error().message));
      return false;
    }
  }
  CUcontext of_stream = current;
  if (stream && api_.cuStreamGetCtx(stream, &of_stream) != CUDA_SUCCESS) return false;
  if (current != device_.context->handle || id != device_.context_id || of_stream != current)
    give_up("a second context or GPU");
  return is_covered();
}

bool Session::journal_has_room_for(std::uint64_t bytes) {
  const std::uint64_t cap = channel_.journal_cap;
  if (is_replaying() || (bytes <= cap && journal_.bytes() <= cap - bytes)) return true;
  give_up(fmt::format("more than {} MiB of results from the device (--journal-cap)", cap >> 20));
  return false;
}

void Session::note_fault() {
  const CUresult fault = device_.context ? runtime::fault_in(api_, device_.context->handle) : CUDA_SUCCESS;
  if (fault == CUDA_SUCCESS) return;
  has_faulted_ = true;
  runtime::note_if_lasting(api_, fault);
  give_up("a device that has faulted");
}

void Session::before_release() {
  note_fault();
  if (saver_) saver_->leave_context();
}

void Session::after_release() {
  if (!device_.context || id_of_context(api_, device_.context->handle) == device_.context_id) return;
  output_.print_held();
  device_.close();
  threads_.forget_last_thread();
}

bool Session::give_up_if_one_of_several_ranks() {
  for (const char* size : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"}) {
    if (platform::get_environment(size).value_or("1") == "1") continue;
    if (!platform::has_loaded_library("libmpi") && !platform::has_loaded_library("libnccl")) return false;
    give_up("MPI or NCCL with other ranks, whose checkpoints would not agree");
    return true;
  }
  return false;
}

SavePolicy::Moment Session::describe_moment(bool signalled, bool is_between_slices) {
  const bool is_writing = saver_->is_busy();
  return {.now = elapsed(),
          .slice_length = device_.slice_length,
          .signalled = signalled,
          .is_between_slices = is_between_slices,
          .is_writing = is_writing,
          .last_write_failed = !is_writing && !saver_->wait(),
          .last_write_time = saver_->last_write_time()};
}

void Session::consider_saving(const AddJob& add_job) {
  const bool signalled = channel_.signalled;
  if (signalled && is_replaying()) end_process(Phase::Stopped);
  if (phase_ != Phase::Recording || (!device_.has_steps && !signalled)) return;
  const SavePolicy::Moment moment = describe_moment(signalled, add_job != nullptr);
  const SavePolicy::Decision decision = policy_.decide(moment);
  if (decision.has_unsaved_work) {
    log_debug("checkpoint: work {} at {} ns{}", policy_.work(), moment.now.count(),
              moment.is_writing ? ", writing" : "");
  }
  if (!decision.should_stop && !decision.should_save) return;

  if ((decision.has_unsaved_work || !saver_->wait()) && device_.has_steps && !save(add_job)) return;
  if (!decision.should_stop) return;
  if (saver_->wait()) end_process(Phase::Stopped);
  if (signalled || channel_.stops_early)
    end_in_failure("the program was stopped, and its latest work is not saved");
  policy_.postpone_stop();
}

// Starts to write a checkpoint. Returns false if none can be taken.
bool Session::save(const AddJob& add_job) {
  if (!device_.has_steps || give_up_if_one_of_several_ranks()) return false;
  const Duration now = elapsed();
  warnings_.check_journal_growth(journal_, now - policy_.last_save());
  warnings_.check_write_time(saver_->last_write_time().value_or(Duration()));
  Snapshot snapshot = {.summary = {.command = channel_.command.get(),
                                   .saved_at = seconds_since_1970(),
                                   .elapsed = now,
                                   .device = device_.name,
                                   .steps = journal_.steps(),
                                   .digest = journal_.digest(),
                                   .launches = launches_,
                                   .work = policy_.work(),
                                   .journal_bytes = journal_.bytes()},
                       .texts = journal_.seal(),
                       .memory = device_.heap.allocations()};
  if (add_job && !add_job(snapshot)) return false;
  snapshot.summary.memory_bytes = total_bytes(snapshot.memory);
  policy_.on_save(now);
  log_debug("checkpoint: taking work {} at {} ns", policy_.work(), now.count());
  saver_->begin(device_.context->handle, std::move(snapshot));
  log_debug("checkpoint: held the device for {} ns", (elapsed() - now).count());
  return true;
}

void Session::check_device() {
  if (device_.name != saved_.device)
    refuse(fmt::format("it was saved on {}, and this run has {}", saved_.device, device_.name));
}

void Session::restore(std::optional<Span> arena) {
  check_device();
  std::vector<Span> memory = device_.heap.allocations();
  if (arena) memory.push_back(*arena);
  if (total_bytes(memory) != saved_.memory_bytes) refuse("it has another amount of device memory");
  const auto restored = read_text(*reader_, saved_.job.output_bytes).and_then([&](std::string output) {
    output_.restore_launch(std::move(output));
    return read_memory(api_, *reader_, memory);
  });
  if (!restored) refuse(restored.error().message);
  reader_.reset();

  since_ = std::chrono::steady_clock::now() - saved_.elapsed;
  launches_ = saved_.launches;
  policy_.on_restore(saved_.elapsed, saved_.work);
  warnings_.on_restore(journal_);
  set_phase(Phase::Recording);
  log_debug("checkpoint: restored work {} at {} ns", saved_.work, saved_.elapsed.count());
  if (channel_.testing && !channel_.stops_early)
    log_note("the checkpoint test passed: the program repeated its {} calls to the device", saved_.steps);
  note(fmt::format("carrying on from the checkpoint: {}", saved_.describe_progress()));
}

void Session::give_up(std::string_view what) {
  begin();
  if (!is_covered()) return;
  if (is_replaying()) refuse(fmt::format("the program now uses {}, and the saved run had not", what));
  const std::string message = fmt::format("checkpoints do not cover {}", what);
  if (channel_.strict || channel_.stops_early) end_in_failure(message);
  log_warning("{}. {} goes on, but NO MORE CHECKPOINTS are saved, and --stop-after does not stop it", message,
              is_owner_ ? "The program" : "That process");
  set_phase(Phase::Uncovered);
  if (is_owner_) leave_program_alone();
}

// Gives the program its signals and its device output back, once no more checkpoints will be saved.
void Session::leave_program_alone() {
  saver_->wait();
  platform::release_stop_signals();
  // The program does not expect the signal of --save-on, so that one is still caught, and ignored.
  static std::atomic<bool> unheeded;
  if (channel_.save_on != 0) platform::catch_stop_signal(channel_.save_on, unheeded);
  output_.stop_capture();
}

void Session::refuse(std::string_view cause) {
  end_in_failure(fmt::format("cannot carry on from the checkpoint in {}: {}. The checkpoint is left as it is",
                             quote(channel_.folder.get()), cause));
}

void Session::refuse_step(std::string_view what) {
  check_device();
  const std::uint64_t step = journal_.steps();
  const std::uint64_t earlier = step - std::min(journal_.last_entry() + 1, step);
  refuse(fmt::format(
      "call {} to the device, {}{}, differs from the saved run's. The program must repeat itself: look for a "
      "changed input, a seed from the time, or a host address or uninitialised bytes in a struct",
      step, what, earlier > 0 ? fmt::format(", or one of the {} before it", earlier) : ""));
}

void Session::end_in_failure(std::string_view message) {
  log_error("{}", message);
  end_process(Phase::Failed);
}

void Session::note(std::string_view message) const {
  if (!channel_.quiet) log_note("{}", message);
}

void Session::set_phase(Phase phase) {
  phase_ = phase;
  if (is_owner_ || phase == Phase::Failed) channel_.phase = phase;
}

// The program may be in the middle of a driver call, so none of its exit handlers may run.
void Session::end_process(Phase phase) {
  if (saver_) saver_->wait();
  set_phase(phase);
  std::_Exit(phase == Phase::Stopped ? kStoppedExitCode : 1);
}

void Session::at_exit() {
  if (forked_) return;
  const Lock held = lock();
  channel_.elapsed = elapsed();
  // A program that checks no errors exits 0 after a fault, and its checkpoint must outlive that.
  note_fault();
  if (phase_ == Phase::Uncovered && !has_faulted_) set_phase(Phase::Ended);
  if (phase_ != Phase::Recording) return;
  if (channel_.stops_early && policy_.has_worked_since_save() && !in_step_ && save({}) && saver_->wait())
    end_process(Phase::Stopped);
  set_phase(Phase::Ended);
  leave_program_alone();
}

}  // namespace longhaul::checkpoint
