#include "cli/run/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <memory>
#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "checkpoint/appended_list.h"
#include "checkpoint/folder_name.h"
#include "checkpoint/host.h"
#include "checkpoint/programs.h"
#include "checkpoint/summary.h"
#include "cli/run/checkpoint_rehearsal.h"
#include "cli/run/device.h"
#include "cli/run/supervisor.h"
#include "platform/environment.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/preload.h"
#include "platform/repetition.h"
#include "platform/restart.h"
#include "store/checkpoint_store.h"

namespace longhaul::cli {
namespace {

using namespace std::chrono_literals;
using checkpoint::Phase;

// A killed process keeps the store while the driver takes its memory back.
constexpr Duration kStorePatience = 30s;
// So that a seed from the time differs, if it is read in a way that is not replayed.
constexpr Duration kPauseInTest = 1s;
constexpr std::uint64_t kLargestProgram = std::uint64_t{8} << 30;
constexpr std::size_t kHashDigits = 32;

Result<ContentHash> hash_file(const std::string& path, ContentHash hash) {
  return platform::read_file(path, kLargestProgram).map([&](const std::string& bytes) {
    return hash_parts({hash.hex(), bytes});
  });
}

// The hash of the program, with the first script among its arguments, and then that of the arguments. What
// --allow allows follows, if anything.
Result<std::string> identity_of(const std::string& program, const std::vector<std::string>& command,
                                const slicing::Allowances& allowed) {
  Result<ContentHash> code = hash_file(program, {});
  const auto script = std::find_if(command.begin() + 1, command.end(), [](const std::string& word) {
    return word.ends_with(".py") || word.ends_with(".sh");
  });
  if (code && script != command.end()) code = hash_file(*script, *code).value_or(*code);
  ContentHash arguments;
  for (auto word = command.begin() + 1; word != command.end(); ++word)
    arguments = hash_parts({arguments.hex(), *word});
  const std::string risks = slicing::allowances_text(allowed);
  return code.map([&](const ContentHash& hash) {
    return hash.hex() + ' ' + arguments.hex() + (risks.empty() ? "" : ' ' + risks);
  });
}

// Returns what keeps a run from carrying on, if anything does. The replay checks the rest.
std::optional<std::string> what_has_changed(std::string_view saved, std::string_view identity,
                                            checkpoint::Rules rules) {
  constexpr std::size_t kBothHashes = 2 * kHashDigits + 1;
  constexpr std::string_view kOld = ", which a run that an earlier longhaul began does not allow";
  if (rules == checkpoint::Rules::SameProgram) {
    if (!saved.starts_with(identity.substr(0, kHashDigits)))
      return fmt::format("the program has changed{}", kOld);
    if (!saved.starts_with(identity.substr(0, kBothHashes)))
      return fmt::format("the arguments have changed{}", kOld);
  }
  const std::string_view allowed = saved.substr(std::min(saved.size(), kBothHashes));
  if (allowed == identity.substr(kBothHashes)) return std::nullopt;
  return allowed.empty() ? "it was saved without --allow"
                         : fmt::format("it was saved with --allow{}", allowed);
}

struct SavedProgram {
  std::string identity;
  checkpoint::Summary summary;
};

// Returns the folder's checkpoint, if it has one of a program. It waits for a process that was killed to let
// go of the store.
Result<std::optional<SavedProgram>> find_saved_program(const std::string& folder) {
  const auto lock = store::hold_folder(folder, "longhaul.lock", kStorePatience);
  if (!lock) return tl::unexpected(lock.error());
  auto found = store::find_checkpoint(folder);
  if (!found) return tl::unexpected(found.error());
  if (!*found) return std::nullopt;
  const store::CheckpointLabel& label = (*found)->reader.label();
  if (label.kind != checkpoint::kProgramKind) {
    return fail("the checkpoint in {} is of the {} {}, and not of a program; choose another folder",
                quote(folder), printable(label.kind), quote(label.identity));
  }
  if (!(*found)->warning.empty()) log_warning("{}", (*found)->warning);
  return checkpoint::Summary::read((*found)->reader).map([&](checkpoint::Summary&& summary) {
    return std::optional(SavedProgram{label.identity, std::move(summary)});
  });
}

}  // namespace

Result<std::optional<CheckpointedRun>> CheckpointedRun::open(const RunArguments& arguments,
                                                             const std::string& program) {
  if (!arguments.checkpoint) {
    const auto unless_testing = [&](const auto& value) {
      return arguments.checkpoint_test ? std::nullopt : value;
    };
    for (const auto& [option, value] : {std::pair("--checkpoint-every", arguments.checkpoint_every),
                                        {"--stop-after", arguments.stop_after},
                                        {"--save-on", arguments.save_on},
                                        {"--rehearse-after", arguments.rehearse_after},
                                        {"--journal-cap", unless_testing(arguments.journal_cap)}}) {
      if (value) return fail("{} is for checkpoints; add --checkpoint DIR, or drop it", option);
    }
    if (arguments.no_host_replay && !arguments.checkpoint_test)
      return fail("--no-host-replay is for checkpoints; add --checkpoint DIR, or drop it");
    if (!arguments.checkpoint_test) return std::nullopt;
  }
  if (const auto supported = platform::check_restart_support(); !supported)
    return fail("--checkpoint: {}", supported.error().message);
  if (arguments.slice == "off")
    return fail("--checkpoint saves between slices and --slice off makes none; drop one of them");
  CheckpointedRun run(arguments);
  const auto ready = run.read_options().and_then([&] { return run.check_folder(program); });
  if (!ready) return tl::unexpected(ready.error());
  // A checkpoint lacks what a kernel writes through a host pointer that went unnoticed. If that pointer
  // differs after a restart, the restore is refused.
  run.may_fix_addresses_ = arguments.device == "cpu" || !may_reach_pageable_memory();
  return std::optional(std::move(run));
}

Result<void> CheckpointedRun::read_options() {
  const RunArguments& arguments = *arguments_;
  if (arguments.checkpoint_every) {
    const auto interval = parse_length("--checkpoint-every", *arguments.checkpoint_every);
    if (!interval) return tl::unexpected(interval.error());
    interval_ = *interval;
  }
  if (arguments.stop_after) {
    const auto length = parse_length("--stop-after", *arguments.stop_after);
    if (!length) return tl::unexpected(length.error());
    deadline_ = std::chrono::steady_clock::now() + std::min<Duration>(*length, std::chrono::years(100));
  }
  if (arguments.rehearse_after && arguments.rehearse_after != "off") {
    const auto length = parse_length("--rehearse-after", *arguments.rehearse_after);
    if (!length) return tl::unexpected(length.error());
    rehearse_after_ = *length;
  }
  if (arguments.rehearse_after == "off" || arguments.checkpoint_test) rehearse_after_ = {};
  if (const auto& text = arguments.journal_cap) {
    std::uint32_t mebibytes = 0;
    const char* end = text->data() + text->size();
    if (std::from_chars(text->data(), end, mebibytes).ptr != end || mebibytes == 0)
      return fail("--journal-cap: {} is not a whole number of MiB above zero", quote(*text, 60));
    journal_cap_ = std::uint64_t{mebibytes} << 20;
  }
  auto signals = platform::stop_signals(arguments.save_on.value_or(""));
  if (!signals) return fail("--save-on: {}", signals.error().message);
  signals_ = std::move(*signals);
  if (!arguments.save_on.value_or("").empty()) save_on_ = signals_.back();

  if (!arguments.checkpoint) {
    auto folder = platform::TemporaryFolder::create();
    if (!folder) return tl::unexpected(folder.error());
    folder_ = temporary_.emplace(std::move(*folder)).path();
    return {};
  }
  if (arguments.checkpoint->empty()) return fail("--checkpoint: the folder's name is empty");
  auto folder = checkpoint::expand_folder_name(*arguments.checkpoint).and_then(platform::absolute_path);
  if (!folder) return fail("--checkpoint: {}", folder.error().message);
  folder_ = std::move(*folder);
  return {};
}

Result<void> CheckpointedRun::check_folder(const std::string& program) {
  auto identity = identity_of(program, arguments_->command, arguments_->allowed);
  if (!identity) return tl::unexpected(identity.error());
  label_ = {std::string(checkpoint::kProgramKind), std::move(*identity)};
  // The store's own lock passes to the process that writes.
  auto lock = store::hold_folder(folder_, "longhaul.run.lock", 500ms);
  if (!lock) return tl::unexpected(lock.error());
  lock_ = std::move(*lock);
  saved_identity_ = label_.identity;
  auto found = find_saved_program(folder_);
  if (!found) return tl::unexpected(found.error());
  if (!*found) return checkpoint::drop_appended_list_of_others(folder_, label_.identity);
  auto& [saved_identity, summary] = **found;
  if (summary.finished) return start_afresh();
  if (const auto change = what_has_changed(saved_identity, label_.identity, summary.rules)) {
    return fail("the checkpoint in {} is of {}, and {}. It is left as it is; choose another folder",
                quote(folder_), quote(summary.command), *change);
  }
  if (saved_identity != label_.identity && !arguments_->quiet) {
    log_note(
        "the checkpoint is of another program or other arguments, {}. It is restored only if the calls to "
        "the device are the same",
        quote(summary.command));
  }
  saved_identity_ = std::move(saved_identity);
  saved_ = std::move(summary);
  return {};
}

// The record of a finished run holds no work, and cannot show whether the program's input is still the same.
Result<void> CheckpointedRun::start_afresh() const {
  if (!arguments_->quiet) log_note("the run in {} had finished, so this one starts afresh", quote(folder_));
  return remove_side_files().and_then([&] { return store::remove_checkpoints(folder_); });
}

Result<void> CheckpointedRun::remove_side_files() const {
  checkpoint::remove_later_programs(folder_);
  return platform::remove_file(platform::join_path(folder_, checkpoint::kAppendedListName)).and_then([&] {
    return platform::remove_file(platform::join_path(folder_, checkpoint::kJournalName));
  });
}

// Takes away the causes for which host code differs from run to run, as far as it can.
Result<void> CheckpointedRun::make_repeatable(platform::Command& command) {
  const auto folder = platform::library_folder().and_then(platform::loader_safe_folder);
  if (!folder) return tl::unexpected(folder.error());
  const std::string shim = platform::join_path(*folder, platform::kShimLibrary);
  if (!platform::file_info(shim)) return fail("{} is missing; build or install longhaul again", quote(shim));
  std::optional<std::string>& preloaded = command.environment["LD_PRELOAD"];
  preloaded = preloaded.value_or("") + ':' + shim;
  constexpr const char* kHashSeed = "PYTHONHASHSEED";
  if (platform::get_environment(kHashSeed).value_or("").empty()) command.environment[kHashSeed] = "0";
  has_fixed_addresses_ = may_fix_addresses_ && platform::stop_address_randomisation();
  return {};
}

CheckpointedRun::Outcome CheckpointedRun::run(platform::Command command, const control::Run& run,
                                              platform::ChildMonitor& monitor) {
  if (const auto ready = make_repeatable(command); !ready)
    return tl::unexpected(platform::StartError{ready.error().message, 1});
  // Restoring a checkpoint is the test.
  if (!arguments_->checkpoint_test || saved_) return run_once(std::move(command), run, monitor, false);
  Outcome first = run_once(command, run, monitor, true);
  if (first && !has_stopped() && !has_failed()) {
    log_error("the checkpoint test failed: the program ended with nothing to save");
    phase_ = Phase::Failed;
    if (first->code == 0) first->code = 1;
  }
  if (!has_stopped() || was_asked_to_stop_) return first;
  if (!arguments_->quiet) log_note("saved early for the checkpoint test, and starting the program again");
  std::this_thread::sleep_for(kPauseInTest);
  auto found = find_saved_program(folder_);
  if (!found) return tl::unexpected(platform::StartError{found.error().message, 1});
  if (*found) saved_ = std::move((*found)->summary);
  return run_once(std::move(command), run, monitor, false);
}

void CheckpointedRun::fill_channel(checkpoint::CheckpointChannel& channel) const {
  channel.folder.set(folder_);
  channel.identity.set(label_.identity);
  channel.saved_identity.set(saved_identity_);
  channel.supervisor = platform::own_process_id();
  channel.interval = interval_;
  channel.rehearse_after = rehearse_after_;
  channel.journal_cap = journal_cap_;
  channel.has_fixed_addresses = has_fixed_addresses_;
  std::ranges::copy(signals_, channel.signals.begin());
  channel.save_on = save_on_;
  channel.testing = arguments_->checkpoint_test;
  channel.strict = arguments_->strict;
  channel.quiet = arguments_->quiet;
  auto& list = channel.shim.appended_list;
  platform::join_path(folder_, checkpoint::kAppendedListName).copy(list.data(), list.size() - 1);
  label_.identity.copy(channel.shim.identity.data(), channel.shim.identity.size() - 1);
  channel.shim.replays_reads = !arguments_->no_host_replay;
  if (!saved_) return;
  channel.environment_bytes = saved_->environment_bytes;
  channel.shim.saved_process = saved_->process_key;
  checkpoint::decode_reads(saved_->early_reads, channel.shim.early_reads);
  if (saved_->is_known_to_repeat && saved_identity_ == label_.identity)
    channel.repetition = checkpoint::Repetition::Repeats;
}

CheckpointedRun::Outcome CheckpointedRun::run_once(platform::Command command, const control::Run& run,
                                                   platform::ChildMonitor& monitor, bool stops_early) {
  const auto contents = std::make_unique<checkpoint::CheckpointChannel>();
  fill_channel(*contents);
  contents->command = run.page().command;
  contents->stops_early = stops_early;
  const auto file =
      share_channel(*contents, platform::join_path(run.folder, stops_early ? "early-link" : "link"), command);
  if (!file) return tl::unexpected(platform::StartError{file.error().message, 1});
  auto& channel = *static_cast<checkpoint::CheckpointChannel*>(file->data());

  Rehearsal rehearsal(channel, command, run.folder, monitor);
  Supervisor supervisor(channel, deadline_, run, rehearsal);
  checkpoint::record_appended_sizes(folder_, platform::kResumeRecord);
  const Outcome outcome = platform::run_in_foreground(command, &supervisor);
  supervisor.wait_for_save();
  checkpoint::record_appended_sizes(folder_, platform::kStopRecord);
  if (!outcome) return outcome;
  phase_ = channel.phase;
  elapsed_ = channel.elapsed;
  command_ = channel.command.get();
  repetition_ = channel.repetition;
  was_asked_to_stop_ = channel.is_asked_to_stop();
  was_stopped_uncovered_ = was_asked_to_stop_ && channel.is_uncovered();
  if (was_stopped_uncovered_) return platform::ExitStatus{.code = checkpoint::kUnsavedExitCode};

  if (phase_ == Phase::Unclaimed && channel.signalled) phase_ = Phase::Stopped;
  const bool is_behind =
      phase_ == Phase::Replaying || (phase_ == Phase::Unclaimed && saved_) ||
      (!has_stopped() && !has_failed() && checkpoint::last_saved_program(folder_) > channel.program);
  if (is_behind && outcome->code == 0) {
    log_error(
        "cannot carry on from the checkpoint in {}: the program ended before it got as far as the saved "
        "run. The checkpoint is left as it is",
        quote(folder_));
    phase_ = Phase::Failed;
  }
  const bool has_differed = has_failed() && repetition_ == checkpoint::Repetition::Differs;
  if ((is_behind || has_differed) && !was_asked_to_stop_ && !arguments_->no_host_replay) {
    log_note(
        "the restart was given the saved run's clock and entropy. If the program needs new values, as for "
        "the "
        "name of a new folder, add --no-host-replay");
  }
  if (has_stopped()) {
    const bool can_go_on = repetition_ != checkpoint::Repetition::Differs;
    const int code = can_go_on ? checkpoint::kStoppedExitCode : checkpoint::kUnsavedExitCode;
    return platform::ExitStatus{.code = temporary_ ? 1 : code};
  }
  return has_failed() ? platform::ExitStatus{.code = 1} : outcome;
}

void CheckpointedRun::conclude(int exit_code) const {
  if (was_stopped_uncovered_)
    return log_error("stopped as asked, but nothing has been saved since checkpoints ended");
  if (temporary_) {
    if (has_stopped()) log_error("stopped, and nothing is kept without --checkpoint DIR");
    return;
  }
  if (has_stopped() && repetition_ == checkpoint::Repetition::Differs) {
    log_error(
        "stopped as asked, but the checkpoint in {} cannot be restored, because the program does not repeat "
        "itself",
        quote(folder_));
  } else if (has_stopped() && !arguments_->quiet) {
    log_note("stopped with its work saved in {}. The same command carries on{}", quote(folder_),
             repetition_ == checkpoint::Repetition::Repeats
                 ? ""
                 : " if the program repeats its calls to the device, which has not been tried yet");
  }
  // A script may exit 0 although the program in it was killed, or never used the device.
  if (exit_code != 0 || phase_ != Phase::Ended) return;
  const checkpoint::Summary end = {.finished = true,
                                   .command = command_,
                                   .saved_at = checkpoint::seconds_since_1970(),
                                   .elapsed = elapsed_};
  // The checkpoint still has the identity that it was found with, unless this run has saved one.
  auto opened = store::CheckpointStore::open(folder_, label_, kStorePatience);
  if (!opened && saved_identity_ != label_.identity)
    opened = store::CheckpointStore::open(folder_, {label_.kind, saved_identity_}, kStorePatience);
  const auto marked = std::move(opened).and_then([&](store::CheckpointStore store) {
    store.relabel(label_);
    return store.save(end.encode()).and_then([&] { return store.drop_previous(); });
  });
  // On a full disk the record cannot be written, but the checkpoint must still go.
  if (!marked && !store::remove_checkpoints(folder_))
    return log_warning("the checkpoint is not marked as finished: {}", marked.error().message);
  (void)remove_side_files();
}

}  // namespace longhaul::cli
