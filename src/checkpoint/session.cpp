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
#include "checkpoint/coverage.h"
#include "checkpoint/device/generic_windows.h"
#include "checkpoint/overlap.h"
#include "checkpoint/programs.h"
#include "platform/confined_process.h"
#include "platform/environment.h"
#include "platform/paths.h"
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
// Checkpoints end if this much of the journal cannot be written.
constexpr std::uint64_t kMostUnwritten = std::uint64_t{256} << 20;
// A rehearsal has a context of its own, so it needs this much free device memory, and a quarter of it all.
constexpr std::uint64_t kRoomForRehearsal = std::uint64_t{2} << 30;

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
      folder_(channel_.folder.get()),
      device_(api),
      journal_(platform::join_path(folder_, kJournalName)),
      policy_(channel_),
      warnings_(channel_) {}

Duration Session::elapsed() const { return std::chrono::steady_clock::now() - since_; }

// Claims the run for this process at its first use of the device, and loads the checkpoint if there is one.
void Session::begin() {
  if (phase_ != Phase::Unclaimed) return;
  since_ = std::chrono::steady_clock::now();
  phase_ = Phase::Recording;
  is_owner_ = claim();
  if (!is_owner_) return begin_as_other_process();

  catch_signals();
  start_watching();
  host_.claim();
  platform::on_fork_in_child([] { instance()->forked_ = true; });
  if (channel_.shim.is_confined) return begin_rehearsal();
  // Starting the runtime publishes its status, by which `longhaul status` finds this process.
  runtime::Runtime::instance();
  // `longhaul run` checks the command against the first program's checkpoint only.
  const auto label = [&](const auto& identity) {
    const int number = channel_.program;
    return store::CheckpointLabel{std::string(kProgramKind),
                                  number == 1 ? identity.get() : fmt::format("number {}", number)};
  };
  auto store = store::CheckpointStore::open(folder_, label(channel_.saved_identity), kOwnerPatience);
  if (!store) end_in_failure(store.error().message);
  store->relabel(label(channel_.identity));
  if (auto found = store->take_found()) load(std::move(*found));
  set_phase(phase_);
  saver_.emplace(api_, std::move(*store));
  output_.start_capture();
  // Exit handlers run in reverse order, so this one runs before those with which CUDA shuts down.
  std::atexit([] { instance()->at_exit(); });
  give_up_if_one_of_several_ranks();
}

bool Session::claim() {
  int nobody = 0;
  if (channel_.owner.compare_exchange_strong(nobody, platform::own_process_id())) return true;
  if (!channel_.hands_over.exchange(false)) return false;
  channel_.owner = platform::own_process_id();
  folder_ = folder_of_program(folder_, ++channel_.program);
  journal_ = Journal(platform::join_path(folder_, kJournalName));
  if (channel_.repetition == Repetition::Repeats) channel_.repetition = Repetition::Unknown;
  return true;
}

void Session::begin_as_other_process() {
  if (channel_.shim.is_confined) refuse("a second process uses the device");
  give_up("a second process that works on the device");
  platform::on_fork_in_child([] { instance()->forked_ = true; });
  platform::start_quiet_thread("longhaul-alive", [this] {
    channel_.another_lives.lock();
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }).detach();
  platform::start_quiet_thread("longhaul-watch", [this] { watch_uncovered(); }).detach();
}

// The real run has the store, and goes on saving. A rehearsal only reads, and never gets past its replay.
void Session::begin_rehearsal() {
  auto found = store::find_checkpoint(folder_);
  if (!found || !*found) refuse("it cannot be read");
  device_.heap.leave_large_allocations_unmapped();
  load(std::move(**found));
  set_phase(phase_);
  output_.start_capture();
}

// Returns once `longhaul run` can see that this process is alive, and so will wait for it to save.
void Session::start_watching() {
  const auto started = std::make_shared<std::promise<void>>();
  const std::future<void> has_started = started->get_future();
  platform::start_quiet_thread("longhaul-watch", [this, started] {
    {
      const std::lock_guard alive(channel_.owner_lives);
      started->set_value();
      watch();
    }
    watch_uncovered();
  }).detach();
  has_started.wait();
}

// This runs on a thread of its own, so that the session can save and stop while the program is busy on the
// host.
void Session::watch() {
  for (;; std::this_thread::sleep_for(kWatchPeriod)) {
    // If a script started this process, it can outlive a killed `longhaul run`. The next run needs its store.
    if (!channel_.supervisor_lives.is_held()) {
      if (phase_ != Phase::Stopped && phase_ != Phase::Failed)
        log_error("`longhaul run` has ended, so the program that it was saving ends too");
      std::_Exit(1);
    }
    const Lock held(mutex_, std::try_to_lock);
    if (!held) continue;
    if (!is_covered()) return;
    channel_.elapsed = elapsed();
    catch_signals();
    show_replay_progress();
    try {
      if (!in_step_) consider_saving();
    } catch (const std::exception& error) {
      give_up(fmt::format("a failure of their own ({})", error.what()));
    }
  }
}

// If the run is asked to stop while nothing is saved, `longhaul run` kills the command. That may be a script,
// which must not go on to its next command, so this process ends only afterwards.
void Session::watch_uncovered() {
  if (phase_ != Phase::Uncovered) return;
  while (channel_.supervisor_lives.is_held()) std::this_thread::sleep_for(kWatchPeriod);
  if (channel_.is_asked_to_stop() && channel_.is_uncovered()) std::_Exit(kUnsavedExitCode);
}

void Session::catch_signals() {
  for (const int signal : channel_.signals) {
    if (signal != 0) platform::catch_stop_signal(signal, channel_.signalled);
    if (platform::is_hangup(signal)) channel_.ignores_hangup = platform::is_ignored(signal);
  }
}

bool Session::enter_step(CUstream stream) {
  if (!in_step_) step_call_ = current_call;
  begin();
  if (!is_covered() || !enter_context(stream)) return false;
  // Threads that share a stream usually take turns, as PyTorch's do. If they do not, the rehearsal tells.
  const bool is_same_stream = std::exchange(last_stream_, stream) == stream;
  if ((!threads_.admit_this_thread() && !is_same_stream) || in_step_) {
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
    if (const auto opened = device_.open(api_, current, journal_.rules()); !opened) {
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

void Session::record_host_reads() {
  if (journal_.steps() > 1) return journal_.record_host_reads(host_.reads());
  early_reads_ = host_.reads();
}

void Session::end_host_reads() {
  if (is_replaying()) return host_.end_step(journal_.next_host_reads(), true);
  host_.end_step(std::exchange(saved_.late_reads, {}));
}

bool Session::journal_has_room_for(std::uint64_t bytes) {
  if (const JournalFile& file = journal_.file(); file.unwritten_bytes() > kMostUnwritten) {
    give_up(fmt::format("results that the journal cannot take: {}", file.write_error().message));
    return false;
  }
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
  // Libraries release the primary context often, and seldom for the last time.
  if (current_call != "cuDevicePrimaryCtxRelease") save_for_next_program();
  if (saver_) saver_->leave_context();
}

void Session::after_release() {
  if (!device_.context || id_of_context(api_, device_.context->handle) == device_.context_id) return;
  output_.print_held();
  device_.close();
  if (hashes_everything()) journal_.add_to_digest("a reset");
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
  if (phase_ != Phase::Recording || (!device_.has_steps && !signalled) || give_up_if_saver_has()) return;
  consider_rehearsal();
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
  if (give_up_if_saver_has()) return;
  if (signalled || channel_.stops_early)
    end_in_failure("the program was stopped, and its latest work is not saved");
  policy_.postpone_stop();
}

// Starts to write a checkpoint. Returns false if none can be taken.
bool Session::save(const AddJob& add_job) {
  if (!device_.has_steps || give_up_if_one_of_several_ranks()) return false;
  const Duration now = elapsed();
  warnings_.check_write_time(saver_->last_write_time().value_or(Duration()));
  Snapshot snapshot = take_snapshot(now);
  warnings_.check_journal_growth(journal_, now - policy_.last_save());
  if (add_job && !add_job(snapshot)) return false;
  snapshot.summary.memory_bytes = total_bytes(snapshot.memory);
  policy_.on_save(now);
  log_debug("checkpoint: taking work {} at {} ns", policy_.work(), now.count());
  saver_->begin(device_.context->handle, std::move(snapshot));
  log_debug("checkpoint: held the device for {} ns", (elapsed() - now).count());
  return true;
}

Snapshot Session::take_snapshot(Duration now) {
  Snapshot snapshot = {.summary = {.command = channel_.command.get(),
                                   .saved_at = seconds_since_1970(),
                                   .elapsed = now,
                                   .device = device_.name,
                                   .steps = journal_.steps(),
                                   .digest = journal_.digest(),
                                   .launches = launches_,
                                   .work = policy_.work(),
                                   .rules = journal_.rules(),
                                   .process_key = host_.process_key(),
                                   .early_reads = early_reads_,
                                   .late_reads = in_step_ ? "" : host_.reads(),
                                   .environment_bytes = channel_.environment_bytes,
                                   .is_known_to_repeat = channel_.repetition == Repetition::Repeats},
                       .memory = device_.heap.allocations(),
                       .variables = device_.modules.variables()};
  snapshot.journal = journal_.file().seal().map([&](const JournalFile::Sealed& sealed) {
    snapshot.summary.journal_bytes = sealed.end.bytes;
    snapshot.summary.journal_checksum = sealed.end.checksum;
    return sealed.file;
  });
  const driver::ContextScope scope(api_, device_.context->handle);
  const auto changed = snapshot.variables.changed(api_);
  if (!changed) snapshot.journal = tl::unexpected(changed.error());
  for (const DriverVariables::Variable* variable : changed.value_or(decltype(changed)::value_type())) {
    snapshot.summary.variables.push_back(variable->stable);
    snapshot.memory.push_back(variable->place);
  }
  return snapshot;
}

bool Session::give_up_if_saver_has() {
  if (saver_->uncovered().empty()) return false;
  // No one call is to blame.
  step_call_ = current_call = {};
  give_up(saver_->uncovered());
  return true;
}

// Asks `longhaul run` for the rehearsal, once there is a checkpoint for it to replay.
void Session::consider_rehearsal() {
  if (channel_.rehearse_after == Duration::zero() || channel_.program > 1 ||
      channel_.rehearsal != RehearsalState::NotDue || channel_.repetition != Repetition::Unknown ||
      !saver_->has_saved() || !device_.context || elapsed() < channel_.rehearse_after) {
    return;
  }
  const driver::ContextScope scope(api_, device_.context->handle);
  std::size_t free = 0;
  std::size_t total = 0;
  api_.cuMemGetInfo_v2(&free, &total);
  const bool has_room = free + borrowed_bytes() >= std::max<std::uint64_t>(kRoomForRehearsal, total / 4) &&
                        platform::has_memory_for_twin();
  channel_.shim.saved_process = host_.process_key();
  decode_reads(early_reads_, channel_.shim.early_reads);
  channel_.rehearsal = has_room ? RehearsalState::Due : RehearsalState::LacksMemory;
}

void Session::give_up(std::string_view feature) {
  begin();
  if (!is_covered()) return;
  // A slice may end on another thread than the one that made its launch.
  const std::string_view call = current_call.empty() && in_step_ ? step_call_ : current_call;
  std::string what(feature);
  if (feature.find(call) == std::string_view::npos) what += fmt::format(" ({})", call);
  if (is_replaying()) refuse(fmt::format("the program now uses {}, and the saved run had not", what));
  const std::string message = fmt::format("checkpoints do not cover {}", what);
  if (channel_.strict || channel_.stops_early) end_in_failure(message);
  log_warning("{}. {} goes on, but NO MORE CHECKPOINTS are saved", message,
              is_owner_ ? "The program" : "That process");
  // From here on, a request to stop ends the program at once.
  if (saver_) saver_->wait();
  set_phase(Phase::Uncovered);
  if (is_owner_) leave_program_alone();
}

// Gives the program its signals and its device output back, once no more checkpoints will be saved.
void Session::leave_program_alone() {
  saver_->wait();
  platform::release_stop_signals();
  // The program does not expect the signal of --save-on, so that one is still caught.
  if (channel_.save_on != 0) platform::catch_stop_signal(channel_.save_on, channel_.signalled);
  output_.stop_capture();
  host_.end_step("");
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
  // A script must not go on to its next command, so `longhaul run` is given the time to kill it first.
  while (is_in_script() && channel_.supervisor_lives.is_held())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::_Exit(phase == Phase::Stopped ? kStoppedExitCode : 1);
}

bool Session::is_in_script() const { return platform::parent_process_id() != channel_.supervisor; }

// A script may go on to another program, and a restart should then not redo the end of this one's work.
void Session::save_for_next_program() {
  if (phase_ == Phase::Recording && !in_step_ && policy_.has_worked_since_save() && is_in_script()) {
    save({});
  }
}

// The next program reads the clock before it uses the device, so the shim needs its checkpoint's reads now.
void Session::hand_over() {
  auto found = store::find_checkpoint(folder_of_program(channel_.folder.get(), channel_.program + 1));
  const Summary next = found && *found ? Summary::read((*found)->reader).value_or(Summary()) : Summary();
  channel_.shim.saved_process = next.process_key;
  decode_reads(next.early_reads, channel_.shim.early_reads);
  channel_.hands_over = true;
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
  save_for_next_program();
  saver_->wait();
  if (phase_ != Phase::Recording) return set_phase(Phase::Ended);
  set_phase(Phase::Ended);
  leave_program_alone();
  hand_over();
}

}  // namespace longhaul::checkpoint
