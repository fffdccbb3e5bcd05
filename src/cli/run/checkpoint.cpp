#include "cli/run/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "checkpoint/folder_name.h"
#include "checkpoint/summary.h"
#include "cli/run/supervisor.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/restart.h"
#include "store/checkpoint_store.h"

namespace longhaul::cli {
namespace {

using namespace std::chrono_literals;
using checkpoint::Phase;

// A killed process keeps the store while the driver takes its memory back.
constexpr Duration kStorePatience = 30s;
// So that a seed from time() differs.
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

std::string what_has_changed(std::string_view saved, std::string_view identity) {
  constexpr std::size_t kBothHashes = 2 * kHashDigits + 1;
  if (!saved.starts_with(identity.substr(0, kHashDigits))) return "the program has changed";
  if (!saved.starts_with(identity.substr(0, kBothHashes))) return "the arguments have changed";
  return saved.size() == kBothHashes ? "it was saved without --allow"
                                     : fmt::format("it was saved with --allow{}", saved.substr(kBothHashes));
}

// Says more than the store can about a checkpoint that it would not open.
Error explain_refusal(const std::string& folder, const store::CheckpointLabel& label, Error refusal) {
  auto found = store::find_checkpoint(folder);
  if (!found || !*found) return refusal;
  const store::CheckpointLabel& saved = (*found)->reader.label();
  if (saved.kind != label.kind || saved == label) return refusal;
  const auto summary = checkpoint::Summary::read((*found)->reader);
  if (!summary) return summary.error();
  return {fmt::format("the checkpoint in {} is of {}, and {}. It is left as it is; choose another folder",
                      quote(folder), quote(summary->command),
                      what_has_changed(saved.identity, label.identity))};
}

bool holds_finished_run(const std::string& folder) {
  auto found = store::find_checkpoint(folder);
  if (!found || !*found || (*found)->reader.label().kind != checkpoint::kProgramKind) return false;
  const auto summary = checkpoint::Summary::read((*found)->reader);
  return summary && summary->finished;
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
                                        {"--journal-cap", unless_testing(arguments.journal_cap)}}) {
      if (value) return fail("{} is for checkpoints; add --checkpoint DIR, or drop it", option);
    }
    if (!arguments.checkpoint_test) return std::nullopt;
  }
  if (const auto supported = platform::check_restart_support(); !supported)
    return fail("--checkpoint: {}", supported.error().message);
  if (arguments.slice == "off")
    return fail("--checkpoint saves between slices and --slice off makes none; drop one of them");
  CheckpointedRun run(arguments);
  const auto ready = run.read_options().and_then([&] { return run.check_folder(program); });
  if (!ready) return tl::unexpected(ready.error());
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
  auto store = store::CheckpointStore::open(folder_, label_, kStorePatience);
  if (!store && holds_finished_run(folder_)) return start_afresh();
  if (!store) return tl::unexpected(explain_refusal(folder_, label_, store.error()));

  auto found = store->take_found();
  if (!found) return {};
  if (!found->warning.empty()) log_warning("{}", found->warning);
  const auto summary = checkpoint::Summary::read(found->reader);
  if (!summary) return tl::unexpected(summary.error());
  if (summary->finished) return start_afresh();
  has_checkpoint_ = true;
  return {};
}

// The record of a finished run holds no work, and cannot show whether the program's input is still the same.
Result<void> CheckpointedRun::start_afresh() const {
  if (!arguments_->quiet) log_note("the run in {} had finished, so this one starts afresh", quote(folder_));
  return store::remove_checkpoints(folder_);
}

CheckpointedRun::Outcome CheckpointedRun::run(platform::Command command, const control::Run& run,
                                              platform::ChildMonitor& monitor) {
  // Restoring a checkpoint is the test.
  if (!arguments_->checkpoint_test || has_checkpoint_)
    return run_once(std::move(command), run, monitor, false);
  Outcome first = run_once(command, run, monitor, true);
  if (first && !has_stopped() && !has_failed()) {
    log_error("the checkpoint test failed: the program ended with nothing to save");
    phase_ = Phase::Failed;
    if (first->code == 0) first->code = 1;
  }
  if (!has_stopped() || was_asked_to_stop_) return first;
  if (!arguments_->quiet) log_note("saved early for the checkpoint test, and starting the program again");
  std::this_thread::sleep_for(kPauseInTest);
  has_checkpoint_ = true;
  return run_once(std::move(command), run, monitor, false);
}

CheckpointedRun::Outcome CheckpointedRun::run_once(platform::Command command, const control::Run& run,
                                                   platform::ChildMonitor& monitor, bool stops_early) {
  checkpoint::CheckpointChannel settings = {.interval = interval_,
                                            .journal_cap = journal_cap_,
                                            .save_on = save_on_,
                                            .stops_early = stops_early,
                                            .testing = arguments_->checkpoint_test,
                                            .strict = arguments_->strict,
                                            .quiet = arguments_->quiet};
  settings.folder.set(folder_);
  settings.identity.set(label_.identity);
  settings.command = run.page().command;
  std::ranges::copy(signals_, settings.signals.begin());
  const std::string path = platform::join_path(run.folder, stops_early ? "early-link" : "link");
  const std::string_view bytes(reinterpret_cast<const char*>(&settings), sizeof settings);
  auto file = platform::SharedFile::create(path, bytes);
  if (!file) file = platform::SharedFile::create_unnamed(bytes);
  if (!file) return tl::unexpected(platform::StartError{file.error().message, 1});
  auto& channel = *static_cast<checkpoint::CheckpointChannel*>(file->data());
  command.environment[checkpoint::kChannelVariable] = path;
  command.environment[checkpoint::kChannelAliasVariable] = file->alias();

  Supervisor supervisor(channel, deadline_, run, monitor);
  const Outcome outcome = platform::run_in_foreground(command, &supervisor);
  if (!outcome) return outcome;
  supervisor.wait_for_save();
  phase_ = channel.phase;
  elapsed_ = channel.elapsed;
  command_ = channel.command.get();
  was_asked_to_stop_ = channel.signalled || channel.time_is_up;

  if (phase_ == Phase::Unclaimed && channel.signalled) phase_ = Phase::Stopped;
  const bool is_behind = phase_ == Phase::Replaying || (phase_ == Phase::Unclaimed && has_checkpoint_);
  if (is_behind && outcome->code == 0) {
    log_error(
        "cannot carry on from the checkpoint in {}: the program ended before it got as far as the saved "
        "run. The checkpoint is left as it is",
        quote(folder_));
    phase_ = Phase::Failed;
  }
  if (has_stopped()) return platform::ExitStatus{.code = temporary_ ? 1 : checkpoint::kStoppedExitCode};
  return has_failed() ? platform::ExitStatus{.code = 1} : outcome;
}

void CheckpointedRun::conclude(int exit_code) const {
  if (temporary_) {
    if (has_stopped()) log_error("stopped, and nothing is kept without --checkpoint DIR");
    return;
  }
  if (has_stopped() && !arguments_->quiet)
    log_note("stopped with its work saved in {}. The same command carries on", quote(folder_));
  // A script may exit 0 although the program in it was killed, or never used the device.
  if (exit_code != 0 || phase_ != Phase::Ended) return;
  const checkpoint::Summary end = {.finished = true,
                                   .command = command_,
                                   .saved_at = checkpoint::seconds_since_1970(),
                                   .elapsed = elapsed_};
  const auto marked = store::CheckpointStore::open(folder_, label_, kStorePatience)
                          .and_then([&](store::CheckpointStore store) {
                            return store.save(end.encode()).and_then([&] { return store.drop_previous(); });
                          });
  // On a full disk the record cannot be written, but the checkpoint must still go.
  if (!marked && !store::remove_checkpoints(folder_))
    log_warning("the checkpoint is not marked as finished: {}", marked.error().message);
}

}  // namespace longhaul::cli
