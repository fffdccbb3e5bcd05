#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run/checkpoint.h"
#include "cli/run/device.h"
#include "cli/run/summary.h"
#include "control/monitor.h"
#include "platform/paths.h"
#include "platform/process.h"
#include "platform/terminal.h"
#include "run_folder/frameworks.h"
#include "run_folder/settings.h"

namespace longhaul::cli {
namespace {

// This is the code of timeout(1).
constexpr int kTimeLimitExitCode = 124;

// Empty if the option was not given.
Result<std::optional<Duration>> optional_length(std::string_view option, const std::string& text) {
  if (text.empty()) return std::nullopt;
  return parse_length(option, text);
}

Result<run_folder::Settings> run_settings(const RunArguments& arguments, const RunDevice& device) {
  auto slicing = slicing_for(device, arguments.slice);
  if (!slicing) return fail("--slice: {}", slicing.error().message);
  const auto timeout = optional_length("--timeout", arguments.timeout);
  if (!timeout) return tl::unexpected(timeout.error());
  const auto duty = arguments.duty.empty() ? 1.0 : run_folder::parse_duty(arguments.duty);
  if (!duty) return fail("--duty: {}", duty.error().message);
  if (slicing->mode == run_folder::Slicing::Mode::Off) {
    if (arguments.strict)
      return fail("--strict forbids unsliced kernels and --slice off slices none; drop one of them");
    if (*timeout) return fail("--timeout acts between slices and --slice off makes none; drop one of them");
  }
  if (arguments.interrupt != "program" && arguments.interrupt != "cancel")
    return fail("--interrupt: there is no mode {}; choose program or cancel", quote(arguments.interrupt, 60));
  if (*timeout) slicing->length = std::min(slicing->length, **timeout);
  return run_folder::Settings{.slicing = *slicing,
                              .allowed = arguments.allowed,
                              .strict = arguments.strict,
                              .cpu_device = device.cpu,
                              .timeout = *timeout,
                              .duty = *duty,
                              .trace = !arguments.trace.empty(),
                              .reports = !arguments.report.empty() || arguments.summary,
                              .first_interrupt_cancels = arguments.interrupt == "cancel",
                              .shows_notes = !arguments.quiet};
}

Result<control::ProgressOptions> progress_options(const RunArguments& arguments,
                                                  std::optional<Duration> timeout) {
  using Style = control::ProgressOptions::Style;
  const auto heartbeat = optional_length("--heartbeat", arguments.heartbeat);
  if (!heartbeat) return tl::unexpected(heartbeat.error());
  const auto limit = optional_length("--time-limit", arguments.time_limit);
  if (!limit) return tl::unexpected(limit.error());
  if (*limit && (arguments.checkpoint || arguments.checkpoint_test))
    return fail(
        "--time-limit would lose the work since the last checkpoint; use --stop-after, which saves it");
  for (const auto& [name, style] : {std::pair("auto", arguments.quiet ? Style::None : Style::Auto),
                                    {"plain", Style::Plain},
                                    {"json", Style::Json}}) {
    if (arguments.progress == name) return control::ProgressOptions{style, *heartbeat, timeout, *limit};
  }
  return fail("--progress: there is no style {}; choose auto, plain or json, or use --quiet",
              quote(arguments.progress, 60));
}

// The run's folder must be gone before mirror_exit_status(), which may not return.
Result<platform::ExitStatus> run_and_report(platform::Command command, run_folder::Settings settings,
                                            const control::ProgressOptions& progress, RunArguments arguments,
                                            const RunDevice& device,
                                            std::optional<CheckpointedRun>& checkpoints) {
  const auto own = control::OwnRun::create(arguments.command, settings.reports || settings.trace);
  if (!own) return tl::unexpected(own.error());
  const control::Run& run = own->run();
  run.page().is_interactive = settings.first_interrupt_cancels;
  settings.run_folder = run.folder;
  settings.page_alias = run.file.alias();
  command.environment.merge(settings.to_environment());

  auto status = [&] {
    control::Monitor monitor(run, progress);
    return checkpoints ? checkpoints->run(command, run, monitor)
                       : platform::run_in_foreground(command, &monitor);
  }();
  platform::survive_closed_pipes();
  // Nobody could resume a process that the program has left behind.
  run.page().paused = false;
  if (!status) {
    log_error("{}", status.error().message);
    return platform::ExitStatus{.code = status.error().exit_code};
  }
  // A run that was stopped or restored may rightly have launched nothing.
  arguments.quiet |= checkpoints.has_value();
  if (!sum_up(run, arguments, device, *status) && status->code == 0) status->code = 1;
  if (run.page().stop == run_folder::RunPage::Stop::TimeLimit)
    return platform::ExitStatus{.code = kTimeLimitExitCode};
  if (checkpoints) checkpoints->conclude(status->code);
  return *status;
}

}  // namespace

Result<int> run_command(const RunArguments& arguments) {
  platform::fill_closed_streams();
  const auto device = parse_device(arguments.device, arguments.watchdog);
  if (!device) return tl::unexpected(device.error());
  const auto settings = run_settings(arguments, *device);
  if (!settings) return tl::unexpected(settings.error());
  const auto progress = progress_options(arguments, settings->timeout);
  if (!progress) return tl::unexpected(progress.error());

  // Before the device, so that a mistyped name is not blamed on the machine.
  const auto program = platform::find_program(arguments.command.front());
  platform::Command command = {.arguments = arguments.command};
  if (const auto set = use_batching(command, *device, arguments.batching); !set)
    return tl::unexpected(set.error());
  if (program) {
    const auto ready = use_device(command, *program, *device, arguments.quiet);
    if (!ready) return tl::unexpected(ready.error());
    if (settings->slicing.mode != run_folder::Slicing::Mode::Off)
      run_folder::prepare_frameworks(command, *program, arguments.quiet);
  }
  auto checkpoints = program ? CheckpointedRun::open(arguments, *program) : std::nullopt;
  if (!checkpoints) return tl::unexpected(checkpoints.error());
  if (const auto started = start_outputs(arguments); !started) return tl::unexpected(started.error());
  const auto status =
      run_and_report(std::move(command), *settings, *progress, arguments, *device, *checkpoints);
  checkpoints->reset();
  return status.map(platform::mirror_exit_status);
}

}  // namespace longhaul::cli
