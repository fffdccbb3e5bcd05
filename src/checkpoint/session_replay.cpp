// This is the part of the Session that loads a checkpoint, checks the replay against it, and restores it.
#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "checkpoint/session.h"

namespace longhaul::checkpoint {
namespace {

constexpr Duration kFirstProgress = std::chrono::seconds(1);
constexpr Duration kProgressPeriod = std::chrono::seconds(10);

}  // namespace

void Session::load(store::FoundCheckpoint found) {
  Result<Summary> summary = Summary::read(found.reader);
  if (!summary) end_in_failure(summary.error().message);
  saved_ = std::move(*summary);
  JournalFile& file = journal_.file();
  const Result<void> opened =
      saved_.holds_journal ? read_text(found.reader, saved_.journal_bytes).map([&](std::string&& bytes) {
        file.read_from(std::move(bytes));
      })
                           : file.read_up_to({saved_.journal_bytes, saved_.journal_checksum});
  if (!opened) refuse(opened.error().message);
  journal_.begin_replay(saved_.rules);
  early_reads_ = saved_.early_reads;
  reader_ = std::move(found.reader);
  next_progress_ = elapsed() + kFirstProgress;
  phase_ = Phase::Replaying;
}

void Session::show_replay_progress() {
  if (!is_replaying() || elapsed() < next_progress_) return;
  next_progress_ = elapsed() + kProgressPeriod;
  const double fraction = static_cast<double>(journal_.steps()) / static_cast<double>(saved_.steps);
  note(fmt::format("skipping the saved work: {}, call {} of {}", run_folder::format_percentage(fraction),
                   journal_.steps(), saved_.steps));
}

Journal::Recalled Session::recall(std::string_view what) {
  const Journal::Recalled recalled = journal_.recall();
  if (const auto& damage = journal_.file().damage()) refuse(damage->message);
  const bool is_last = journal_.steps() == saved_.steps;
  if (!recalled.matches || (is_last && journal_.digest() != saved_.digest)) refuse_step(what);
  if (!is_last) return recalled;
  if (!journal_.file().is_all_read()) refuse("its journal belongs to another run");
  channel_.repetition = Repetition::Repeats;
  if (channel_.shim.is_confined) end_process(Phase::Stopped);
  return recalled;
}

void Session::check_device() {
  if (device_.name != saved_.device)
    refuse(fmt::format("it was saved on {}, and this run has {}", saved_.device, device_.name));
}

void Session::restore(std::optional<Span> arena) {
  check_device();
  std::vector<Span> memory = device_.heap.allocations();
  for (const std::uint64_t stable : saved_.variables) {
    const std::optional<Span> place = device_.modules.variables().place_of(stable);
    if (!place) refuse("one of its variables is not loaded now");
    memory.push_back(*place);
  }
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

void Session::refuse(std::string_view cause) {
  channel_.refusal.set(cause);
  end_in_failure(fmt::format("cannot carry on from the checkpoint in {}: {}. The checkpoint is left as it is",
                             quote(folder_), cause));
}

void Session::refuse_step(std::string_view what) {
  check_device();
  channel_.repetition = Repetition::Differs;
  const std::uint64_t step = journal_.steps();
  const std::uint64_t earlier = step - std::min(journal_.last_entry() + 1, step);
  refuse(fmt::format(
      "call {} to the device, {}{}, differs from the saved run's. The program must repeat itself: look for a "
      "changed input or kernel, a seed from the process's id or the monotonic clock, or a host address or "
      "uninitialised bytes in a struct",
      step, what, earlier > 0 ? fmt::format(", or one of the {} before it", earlier) : ""));
}

}  // namespace longhaul::checkpoint
