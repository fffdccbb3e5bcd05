#include "check/check.h"

#include "base/log.h"
#include "base/text.h"
#include "check/built_in_kernels.h"
#include "check/report.h"
#include "cli/check_machine.h"
#include "cli/commands.h"
#include "cli/system_command.h"
#include "platform/paths.h"
#include "platform/terminal.h"
#include "run_folder/frameworks.h"

namespace longhaul::cli {
namespace {

// As a shell reports a program that Ctrl-C ended.
constexpr int kInterruptedExitCode = 130;

Result<run_folder::Settings> default_settings(const CheckArguments& arguments, const RunDevice& device) {
  const auto slicing = slicing_for(device, arguments.slice);
  if (!slicing) return fail("--slice: {}", slicing.error().message);
  if (slicing->mode != run_folder::Slicing::Mode::Timed)
    return fail("--slice: check makes its own unsliced and forced runs; give a length such as 50ms, or auto");
  return run_folder::Settings{.slicing = *slicing, .allowed = arguments.allowed, .cpu_device = device.cpu};
}

Result<platform::Command> command_to_check(const CheckArguments& arguments) {
  if (!arguments.command.empty()) return platform::Command{.arguments = arguments.command};
  return platform::executable_path().map([](const std::string& self) {
    return platform::Command{.arguments = {self, "check", kBuiltInKernelsOption}};
  });
}

void announce(const CheckArguments& arguments) {
  if (arguments.command.empty()) return log_note("the built-in kernels will run several times");
  log_note(
      "{} will run several times (6, or up to 15 if a result differs), and will do all that it does each "
      "time, such as write files. Its output is not shown",
      quote(arguments.command.front()));
}

Result<int> check_and_report(const CheckArguments& arguments, check::Runner& runner,
                             const check::Machine& machine) {
  const bool is_built_in = arguments.command.empty();
  if (const auto saved = is_built_in ? Result<void>() : runner.save_input(); !saved)
    return tl::unexpected(saved.error());
  const auto outcome = check::check_program(
      runner, machine, is_built_in ? check::Subject::BuiltInKernels : check::Subject::Program);
  if (!outcome) return tl::unexpected(outcome.error());
  const std::string report =
      arguments.json ? check::outcome_json(*outcome, machine)
                     : (is_built_in ? check::machine_text(machine) : "") + check::outcome_text(*outcome);
  platform::survive_closed_pipes();
  return print_report(report).map(
      [&](int /*unused*/) { return outcome->judgement.verdict == check::CheckVerdict::Same ? 0 : 1; });
}

}  // namespace

Result<int> check_command(const CheckArguments& arguments) {
  if (arguments.runs_built_in_kernels) return check::run_built_in_kernels().map([] { return 0; });
  const auto device =
      parse_device(arguments.device, watchdog_to_simulate(arguments.device, arguments.watchdog));
  if (!device) return tl::unexpected(device.error());
  const auto settings = default_settings(arguments, *device);
  if (!settings) return tl::unexpected(settings.error());
  auto command = command_to_check(arguments);
  if (!command) return tl::unexpected(command.error());
  const auto program = platform::find_program(command->arguments.front());
  if (!program) return tl::unexpected(program.error());

  announce(arguments);
  // This comes first, because use_device() may start the driver here, after which a child cannot use it.
  const check::Machine machine = describe_machine(*device);
  if (const auto ready = use_device(*command, *program, *device); !ready)
    return tl::unexpected(ready.error());
  run_folder::prepare_frameworks(*command, *program, false);

  auto runner = check::Runner::create(std::move(*command), *settings);
  if (!runner) return tl::unexpected(runner.error());
  const Result<int> exit_code = check_and_report(arguments, *runner, machine);
  if (exit_code || !check::Runner::was_interrupted()) return exit_code;
  log_error("{}", exit_code.error().message);
  return kInterruptedExitCode;
}

}  // namespace longhaul::cli
