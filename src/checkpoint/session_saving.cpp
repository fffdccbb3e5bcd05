// The part of Session that saves and restores.
#include <thread>

#include "base/log.h"
#include "checkpoint/session.h"
#include "platform/restart.h"

namespace longhaul::checkpoint {
namespace {

constexpr Duration kWatchPeriod = std::chrono::milliseconds(20);
// For --checkpoint-test, if no kernel has needed a second slice by then.
constexpr Duration kEarlySave = std::chrono::seconds(2);
constexpr Duration kSlowWrite = std::chrono::seconds(10);
constexpr std::chrono::duration<double> kJournalHorizon = std::chrono::days(60);

}  // namespace

// For while the program is busy on the host.
void Session::watch() {
  for (;; std::this_thread::sleep_for(kWatchPeriod)) {
    // `run` was killed, and there is a script between us. The next run needs the store.
    if (!link_file_.holder()) {
      log_error("`longhaul run` has ended, so the program that it was saving ends too");
      std::_Exit(1);
    }
    const Lock held(mutex_, std::try_to_lock);
    if (!held) continue;
    if (!is_covered()) return;
    link_.elapsed = elapsed();
    catch_signals();
    try {
      if (!in_step_) consider_saving();
    } catch (const std::exception& error) {
      give_up(fmt::format("a failure of their own ({})", error.what()));
    }
  }
}

void Session::catch_signals() {
  for (const int signal : link_.signals) {
    if (signal != 0) platform::catch_stop_signal(signal, link_.signalled);
  }
}

void Session::count_work() {
  ++work_;
  if (!first_work_) first_work_ = elapsed();
}

// A checkpoint should be on the disk before the last one is an interval old.
Duration Session::head_start() const {
  const std::optional<Duration> write = saver_->last_write_time();
  return std::min(link_.interval / 2, 2 * (write.value_or(link_.interval / 8) + slice_));
}

void Session::consider_saving(const AddJob& add_job) {
  const bool signalled = link_.signalled;
  if (signalled && is_replaying()) end_process(Phase::Stopped);
  if (phase_ != Phase::Recording || (!device_.has_steps && !signalled)) return;
  const Duration now = elapsed();
  const bool is_busy = saver_->is_busy();
  const bool is_due = !is_busy && now - last_save_ >= link_.interval - head_start();
  // A run that stopped before it got anywhere would be requeued for ever.
  const bool must_stop =
      signalled ||
      (first_work_ && (is_due || !put_off_stop_) &&
       (link_.time_is_up || (link_.stops_early && (add_job || now - *first_work_ > kEarlySave))));
  const bool has_news = work_ > saved_work_ || (!is_busy && !saver_->wait());
  if (has_news) log_debug("checkpoint: work {} at {} ns{}", work_, now.count(), is_busy ? ", writing" : "");
  if (!must_stop && !(is_due && has_news)) return;

  if ((has_news || !saver_->wait()) && device_.has_steps && !save(add_job)) return;
  if (!must_stop) return;
  if (saver_->wait()) end_process(Phase::Stopped);
  if (signalled || link_.stops_early)
    end_in_failure("the program was stopped, and its latest work is not saved");
  put_off_stop_ = true;
}

bool Session::save(const AddJob& add_job) {
  if (!device_.has_steps || has_other_ranks()) return false;
  forecast_journal();
  judge_disk();
  last_save_ = elapsed();
  Snapshot snapshot = {.summary = {.command = link_.command.get(),
                                   .saved_at = seconds_since_1970(),
                                   .elapsed = last_save_,
                                   .device = device_.name,
                                   .steps = journal_.steps(),
                                   .digest = journal_.digest(),
                                   .launches = launches_,
                                   .work = work_,
                                   .journal_bytes = journal_.bytes()},
                       .texts = journal_.seal(),
                       .memory = device_.heap.allocations()};
  if (add_job && !add_job(snapshot)) return false;
  snapshot.summary.memory_bytes = total_bytes(snapshot.memory);
  saved_work_ = work_;
  log_debug("checkpoint: taking work {} at {} ns", work_, last_save_.count());
  saver_->begin(device_.context->handle, std::move(snapshot));
  log_debug("checkpoint: held the device for {} ns", (elapsed() - last_save_).count());
  return true;
}

void Session::forecast_journal() {
  const std::uint64_t bytes = journal_.bytes();
  const std::uint64_t growth = bytes - std::exchange(last_journal_bytes_, bytes);
  saves_with_growth_ = growth > 0 && !journal_.is_young() ? saves_with_growth_ + 1 : 0;
  if (saves_with_growth_ < 3 || warned_of_journal_ || bytes > link_.journal_cap) return;
  const auto left = std::chrono::duration<double>(elapsed() - last_save_) *
                    (static_cast<double>(link_.journal_cap - bytes) / static_cast<double>(growth));
  if (left > kJournalHorizon) return;
  warned_of_journal_ = true;
  log_warning(
      "at this rate, the journal of what the program reads from the device reaches its cap of {} MiB in {}, "
      "and checkpoints end there. If the program needs longer, raise --journal-cap",
      link_.journal_cap >> 20, format_duration(std::chrono::duration_cast<Duration>(left)));
}

void Session::judge_disk() {
  const Duration write = saver_->last_write_time().value_or(Duration());
  if (write <= std::max(link_.interval / 2, kSlowWrite) || std::exchange(warned_of_disk_, true)) return;
  log_warning(
      "writing a checkpoint takes {}, so a kill may lose twice that, which is more than --checkpoint-every",
      format_duration(write));
}

void Session::give_up_on_journal() {
  give_up(
      fmt::format("more than {} MiB of results from the device (--journal-cap)", link_.journal_cap >> 20));
}

void Session::check_device() {
  if (device_.name != saved_.device)
    refuse(fmt::format("it was saved on {}, and this run has {}", saved_.device, device_.name));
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

void Session::restore(std::optional<Span> arena) {
  check_device();
  std::vector<Span> memory = device_.heap.allocations();
  if (arena) memory.push_back(*arena);
  if (total_bytes(memory) != saved_.memory_bytes) refuse("it has another amount of device memory");
  const auto restored = read_text(*reader_, saved_.job.output_bytes).and_then([&](std::string output) {
    job_output_ = std::move(output);
    return read_memory(api_, *reader_, memory);
  });
  if (!restored) refuse(restored.error().message);
  reader_.reset();

  since_ = std::chrono::steady_clock::now() - saved_.elapsed;
  last_save_ = saved_.elapsed;
  launches_ = saved_.launches;
  saved_work_ = work_ = saved_.work;
  last_journal_bytes_ = journal_.bytes();
  set_phase(Phase::Recording);
  log_debug("checkpoint: restored work {} at {} ns", work_, last_save_.count());
  if (link_.testing && !link_.stops_early)
    log_note("the checkpoint test passed: the program repeated its {} calls to the device", saved_.steps);
  note(fmt::format("carrying on from the checkpoint: {}", saved_.describe_progress()));
}

}  // namespace longhaul::checkpoint
