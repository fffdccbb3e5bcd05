// The part of Session that begins and ends it, and decides what it covers.
#include "checkpoint/session.h"

#include <cstdio>
#include <cstdlib>

#include "base/log.h"
#include "base/text.h"
#include "checkpoint/generic_windows.h"
#include "driver/context_id.h"
#include "driver/library_names.h"
#include "platform/environment.h"
#include "platform/process.h"
#include "platform/restart.h"
#include "platform/threads.h"
#include "runtime/runtime.h"

namespace longhaul::checkpoint {
namespace {

// `run` has just let go of the store.
constexpr Duration kOwnerPatience = std::chrono::seconds(5);

// Zero if the context is gone.
unsigned long long id_of(const driver::Driver& api, CUcontext context) {
  unsigned long long id = 0;
  return context && driver::context_id(api, context, id) == CUDA_SUCCESS ? id + 1 : 0;
}

std::string name_of_device(const runtime::Context& context) {
  CUdevice device = 0;
  std::array<char, 256> name{};
  context.api.cuCtxGetDevice(&device);
  context.api.cuDeviceGetName(name.data(), name.size() - 1, device);
  return fmt::format("{} with {} multiprocessors", name.data(), context.limits.multiprocessors);
}

}  // namespace

Session* Session::instance() {
  static Session* const session = []() -> Session* {
    const auto path = platform::get_environment(kLinkVariable);
    // A process that the program left behind may start after the run has ended.
    auto file = platform::SharedFile::open(path.value_or(""), sizeof(Link));
    if (!file) return nullptr;
    pin_windows();
    return new Session(**driver::Driver::load(), std::move(*file));
  }();
  return session;
}

Session::Session(const driver::Driver& api, platform::SharedFile link_file)
    : api_(api),
      link_file_(std::move(link_file)),
      link_(*static_cast<Link*>(link_file_.data())),
      device_(api) {}

Duration Session::elapsed() const { return std::chrono::steady_clock::now() - since_; }

void Session::begin() {
  if (phase_ != Phase::Unclaimed) return;
  since_ = std::chrono::steady_clock::now();
  phase_ = Phase::Recording;
  int nobody = 0;
  is_owner_ = link_.owner.compare_exchange_strong(nobody, platform::own_process_id());
  if (!is_owner_) return give_up("a second process that works on the device");

  catch_signals();
  runtime::Runtime::instance();  // Its board tells `run` that this process lives.
  auto store = store::CheckpointStore::open(
      link_.folder.get(), {std::string(kProgramKind), link_.identity.get()}, kOwnerPatience);
  if (!store) end_in_failure(store.error().message);
  if (auto found = store->take_found()) load(std::move(*found));
  set_phase(phase_);
  saver_.emplace(api_, std::move(*store));
  diverts_output_ = platform::divert_output_of(driver::kDriverLibrary);
  platform::on_fork_in_child([] { instance()->forked_ = true; });
  // This late, so that it runs before the handlers with which CUDA shuts down.
  std::atexit([] { instance()->at_exit(); });
  platform::start_quiet_thread("longhaul-watch", [this] { watch(); }).detach();
  has_other_ranks();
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

bool Session::enter_context(CUstream stream) {
  CUcontext current = nullptr;
  api_.cuCtxGetCurrent(&current);
  const unsigned long long id = id_of(api_, current);
  if (id == 0) return false;
  if (!device_.context) {
    const runtime::Settings settings = runtime::Settings::from_environment();
    auto context = runtime::Context::inspect(api_, current, settings);
    if (const auto opened = context.and_then([&](const auto& /*unused*/) { return device_.heap.open(); });
        !opened) {
      give_up(fmt::format("a device whose addresses cannot be reproduced ({})", opened.error().message));
      return false;
    }
    device_.context = std::move(*context);
    device_.context_id = id;
    device_.name = name_of_device(*device_.context);
    device_.is_simulated = settings.cpu_device;
    slice_ = settings.slicing.length;
  }
  CUcontext of_stream = current;
  if (stream && api_.cuStreamGetCtx(stream, &of_stream) != CUDA_SUCCESS) return false;
  if (current != device_.context->handle || id != device_.context_id || of_stream != current)
    give_up("a second context or GPU");
  return is_covered();
}

void Session::note_fault() {
  if (!device_.context || !device_.context->has_faulted()) return;
  has_faulted_ = true;
  give_up("a device that has faulted");
}

void Session::before_release() {
  note_fault();
  if (saver_) saver_->leave_context();
}

void Session::after_release() {
  if (!device_.context || id_of(api_, device_.context->handle) == device_.context_id) return;
  print_held_output();
  device_.context.reset();
  device_.modules.forget_all();
  device_.heap.clear();
  device_.host_memory = {};
  device_.events.clear();
  device_.has_callback_pending = device_.has_steps = false;
  last_thread_ = nullptr;
}

// Work may pass to a new thread, and back from one that has ended. Anything else may come in another order.
bool Session::is_racing() {
  struct Farewell {
    ~Farewell() { *alive = false; }  // NOLINT(cppcoreguidelines-special-member-functions)
    std::atomic<bool>* alive;
  };
  thread_local std::atomic<bool>* alive = nullptr;
  const bool is_new = !alive;
  if (is_new) {
    alive = &threads_alive_.emplace_back(true);
    thread_local const Farewell farewell = {alive};
  }
  const std::atomic<bool>* last = std::exchange(last_thread_, alive);
  return in_step_ || (!is_new && last && last != alive && *last);
}

bool Session::has_other_ranks() {
  for (const char* size : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"}) {
    if (platform::get_environment(size).value_or("1") == "1") continue;
    if (!platform::has_loaded_library("libmpi") && !platform::has_loaded_library("libnccl")) return false;
    give_up("MPI or NCCL with other ranks, whose checkpoints would not agree");
    return true;
  }
  return false;
}

void Session::give_up(std::string_view what) {
  begin();
  if (!is_covered()) return;
  if (is_replaying()) refuse(fmt::format("the program now uses {}, and the saved run had not", what));
  const std::string message = fmt::format("checkpoints do not cover {}", what);
  if (link_.strict || link_.stops_early) end_in_failure(message);
  log_warning("{}. {} goes on, but NO MORE CHECKPOINTS are saved, and --stop-after does not stop it", message,
              is_owner_ ? "The program" : "That process");
  set_phase(Phase::Uncovered);
  if (is_owner_) leave_program_alone();
}

void Session::leave_program_alone() {
  saver_->wait();
  platform::release_stop_signals();
  // The program does not expect the signal of --save-on.
  static std::atomic<bool> unheeded;
  if (const int signal = link_.signals.back()) platform::catch_stop_signal(signal, unheeded);
  platform::stop_diverting_output();
  hold_output(std::exchange(job_output(), {}));
  print_held_output();
}

void Session::refuse(std::string_view cause) {
  end_in_failure(fmt::format("cannot carry on from the checkpoint in {}: {}. The checkpoint is left as it is",
                             quote(link_.folder.get()), cause));
}

void Session::end_in_failure(std::string_view message) {
  log_error("{}", message);
  end_process(Phase::Failed);
}

void Session::note(std::string_view message) const {
  if (!link_.quiet) log_note("{}", message);
}

std::string& Session::job_output() { return job_output_ += platform::take_diverted_output(); }

void Session::print_held_output() {
  if (held_output_.empty()) return;
  std::fwrite(held_output_.data(), 1, held_output_.size(), stdout);
  std::fflush(stdout);
  held_output_.clear();
}

void Session::set_phase(Phase phase) {
  phase_ = phase;
  if (is_owner_ || phase == Phase::Failed) link_.phase = phase;
}

// The program is in the middle of a call, so none of its handlers may run.
void Session::end_process(Phase phase) {
  if (saver_) saver_->wait();
  set_phase(phase);
  std::_Exit(phase == Phase::Stopped ? kStoppedExitCode : 1);
}

void Session::at_exit() {
  if (forked_) return;
  const Lock held = lock();
  link_.elapsed = elapsed();
  // A program that checks no errors exits 0 after a fault, and its checkpoint must outlive that.
  note_fault();
  if (phase_ == Phase::Uncovered && !has_faulted_) set_phase(Phase::Ended);
  if (phase_ != Phase::Recording) return;
  if (link_.stops_early && work_ > saved_work_ && !in_step_ && save({}) && saver_->wait())
    end_process(Phase::Stopped);
  set_phase(Phase::Ended);
  leave_program_alone();
}

}  // namespace longhaul::checkpoint
