#include "cli/run/checkpoint_rehearsal.h"

#include <chrono>
#include <memory>
#include <utility>

#include "base/log.h"
#include "platform/repetition.h"
#include "run_folder/settings.h"

namespace longhaul::cli {
namespace {

using checkpoint::CheckpointChannel;
using checkpoint::RehearsalState;
using checkpoint::Repetition;

// The copy may take three times as long as the program took to its checkpoint, and this much more.
constexpr Duration kRehearsalPatience = std::chrono::seconds(60);

CheckpointChannel& channel_in(const platform::SharedFile& file) {
  return *static_cast<CheckpointChannel*>(file.data());
}

// Keeps the copy off the run's status pages and reports.
void detach_from_run(platform::Command& command) {
  const auto plain = run_folder::Settings().to_environment();
  run_folder::Settings attached;
  attached.run_folder = attached.page_alias = "set";
  for (const auto& [name, value] : attached.to_environment()) {
    if (value != plain.at(name)) command.environment[name] = plain.at(name);
  }
}

}  // namespace

Result<platform::SharedFile> share_channel(const CheckpointChannel& contents, const std::string& path,
                                           platform::Command& command) {
  const std::string_view bytes(reinterpret_cast<const char*>(&contents), sizeof contents);
  auto file = platform::SharedFile::create(path, bytes);
  if (!file) file = platform::SharedFile::create_unnamed(bytes);
  if (!file) return file;
  command.environment[checkpoint::kChannelVariable] = path;
  command.environment[checkpoint::kChannelAliasVariable] = file->alias();
  channel_in(*file).environment_bytes = platform::pad_environment(command, contents.environment_bytes);
  return file;
}

Rehearsal::Rehearsal(CheckpointChannel& channel, platform::Command command, std::string folder,
                     platform::ChildMonitor& monitor)
    : channel_(channel), command_(std::move(command)), folder_(std::move(folder)), monitor_(monitor) {}

Duration Rehearsal::update_progress() {
  advance();
  return monitor_.update_progress();
}

void Rehearsal::advance() {
  // Only a script's first program is rehearsed.
  if (channel_.phase == checkpoint::Phase::Ended || channel_.program > 1) return end();
  if (copy_) {
    // A script around the copy would go on to its next command.
    const checkpoint::Phase phase = of_copy_->phase;
    const bool has_verdict = phase == checkpoint::Phase::Stopped || phase == checkpoint::Phase::Failed;
    if (!has_verdict && !copy_->has_ended() && steady_now() < deadline_) return;
    judge();
    return end();
  }
  const RehearsalState state = channel_.rehearsal;
  if (state == RehearsalState::NotDue || std::exchange(has_begun_, true)) return;
  if (state == RehearsalState::LacksMemory) return note_no_answer("there is too little free memory for it");
  if (const auto started = start(); !started) {
    note_no_answer(started.error().message);
    end();
  }
}

Result<void> Rehearsal::start() {
  // Landlock would keep the copy from these libraries, and it would run its kernels natively.
  const std::string preloaded = ':' + command_.environment["LD_PRELOAD"].value_or("");
  if (preloaded.find(":/proc/") != std::string::npos)
    return fail("a library is preloaded through /proc, as when longhaul's path has a space");
  auto scratch = platform::TemporaryFolder::create_in(folder_, "rehearsal");
  if (!scratch) return tl::unexpected(scratch.error());
  scratch_.emplace(std::move(*scratch));
  const auto contents = std::make_unique<CheckpointChannel>();
  contents->shim.saved_process = channel_.shim.saved_process;
  contents->shim.early_reads = channel_.shim.early_reads;
  contents->shim.replays_reads = channel_.shim.replays_reads;
  contents->shim.is_confined = true;
  contents->shim.was_misled = platform::passes_on_descriptors();
  contents->folder = channel_.folder;
  contents->journal_cap = channel_.journal_cap;
  contents->environment_bytes = channel_.environment_bytes;

  detach_from_run(command_);
  command_.environment["TMPDIR"] = scratch_->path();
  auto file = share_channel(*contents, scratch_->path_of("link"), command_);
  if (!file) return tl::unexpected(file.error());
  of_copy_ = &channel_in(file_.emplace(std::move(*file)));
  of_copy_->owner_lives.prepare();
  of_copy_->supervisor_lives.prepare();
  of_copy_->supervisor_lives.lock();
  const TimePoint now = steady_now();
  deadline_ = now + 3 * (now - began_) + kRehearsalPatience;
  return platform::ConfinedProcess::start(command_, scratch_->path())
      .map([&](platform::ConfinedProcess&& copy) { copy_.emplace(std::move(copy)); });
}

void Rehearsal::judge() {
  const Repetition found = of_copy_->repetition;
  const std::string refusal = of_copy_->phase == checkpoint::Phase::Failed ? of_copy_->refusal.get() : "";
  if (found == Repetition::Repeats) {
    channel_.repetition = found;
    if (!channel_.quiet) log_note("a rehearsal of a restart has passed: the program repeats its calls");
  } else if (copy_->has_read_input()) {
    note_no_answer("the program reads its stdin");
  } else if (of_copy_->shim.was_misled) {
    note_no_answer(
        "the program opens a pipe or a device, inherits a descriptor, or depends on files that it changes");
  } else if (found == Repetition::Differs) {
    channel_.repetition = found;
    log_warning("this run's checkpoints CANNOT BE RESTORED. In a rehearsal of a restart, {}", refusal);
  } else {
    note_no_answer(refusal.empty() ? "the program did not get as far, with no network and no files to write"
                                   : refusal);
  }
}

void Rehearsal::note_no_answer(std::string_view cause) const {
  if (!channel_.quiet)
    log_note("a restart could not be rehearsed, because {}. --checkpoint-test tries a real one", cause);
}

void Rehearsal::end() {
  copy_.reset();
  if (of_copy_) std::exchange(of_copy_, nullptr)->supervisor_lives.unlock();
  file_.reset();
  scratch_.reset();
}

}  // namespace longhaul::cli
