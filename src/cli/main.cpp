#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/commands.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/utf8_program.h"

namespace longhaul::cli {
namespace {

constexpr int kFailureExitCode = 1;
constexpr int kUsageExitCode = 2;

void add_text_option(CLI::App& app, const char* name, const char* type, std::optional<std::string>& value,
                     const char* help) {
  app.add_option_function<std::string>(
         name, [&value](const std::string& text) { value = text; }, help)
      ->type_name(type);
}

void add_allow(CLI::App& command, slicing::Allowances& allowed) {
  const auto take = [&allowed](const std::string& list) {
    const auto parsed = slicing::parse_allowances(list);
    if (!parsed) throw CLI::ValidationError("--allow", parsed.error().message);
    allowed = *parsed;
  };
  command
      .add_option_function<std::string>(
          "--allow", take,
          "Slice more kernels, at the risk of other results: other-ptx, rounding, or both with a comma")
      ->type_name("WHAT")
      ->join(',')
      ->envname(slicing::kAllowVariable);
}

template <class Arguments>
void add_slice_and_device(CLI::App& command, Arguments& arguments, const std::string& slice_help) {
  command
      .add_option("--slice", arguments.slice, slice_help + "; auto is 50ms, or less under a short watchdog")
      ->type_name("DURATION")
      ->capture_default_str();
  command
      .add_option("--device", arguments.device,
                  "auto or gpu for CUDA's own order; best, or a GPU's CUDA index or UUID, to make that "
                  "device 0; or cpu to interpret the kernels")
      ->type_name("DEVICE")
      ->capture_default_str();
  command.add_option("--watchdog", arguments.watchdog, "On the CPU device, kill a launch that lasts longer")
      ->type_name("DURATION");
}

CLI::App* add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App* run =
      app.add_subcommand("run", "Run a CUDA program with its long kernels cut into short launches");
  add_slice_and_device(*run, arguments, "The length of a launch, or off, or stress");
  run->add_option("--batching", arguments.batching,
                  "Whether the watchdog may time launches together, as on Windows: auto, on or off")
      ->type_name("MODE");
  run->add_option("--report", arguments.report, "Write what happened to each kernel, as JSON")
      ->type_name("FILE");
  run->add_flag("--summary", arguments.summary, "End with a table of the kernels that took the most time");
  run->add_flag("--strict", arguments.strict, "Fail the launch of a kernel that cannot be sliced");
  add_allow(*run, arguments.allowed);
  run->add_option("--timeout", arguments.timeout, "Cancel a kernel that runs longer")->type_name("DURATION");
  run->add_option("--time-limit", arguments.time_limit,
                  "End the whole run after this long, with exit code 124")
      ->type_name("DURATION");
  run->add_option(
         "--interrupt", arguments.interrupt,
         "Leave the first Ctrl-C to the program's handler (program), or cancel kernels at once (cancel)")
      ->type_name("MODE")
      ->capture_default_str();
  run->add_option("--duty", arguments.duty, "Use the GPU for only this share of the time, such as 50%")
      ->type_name("PERCENT");
  run->add_option("--trace", arguments.trace, "Write a timeline of kernels and slices, for Perfetto")
      ->type_name("FILE");
  run->add_option("--progress", arguments.progress, "How to show progress on stderr: auto, plain or json")
      ->type_name("STYLE")
      ->capture_default_str();
  run->add_option("--heartbeat", arguments.heartbeat, "The time between plain lines (60s) or JSON lines (1s)")
      ->type_name("DURATION");
  add_text_option(*run, "--checkpoint", "DIR", arguments.checkpoint,
                  "Save the run here, and carry on from it; %j is Slurm's job and %r the rank");
  add_text_option(*run, "--checkpoint-every", "DURATION", arguments.checkpoint_every,
                  "The time between checkpoints (5m)");
  add_text_option(*run, "--stop-after", "DURATION", arguments.stop_after, "Save and exit 75 after this long");
  add_text_option(*run, "--save-on", "SIGNAL", arguments.save_on,
                  "Save and exit 75 on this signal too, such as USR1");
  add_text_option(*run, "--journal-cap", "MIB", arguments.journal_cap,
                  "The most disk space for what the program read from the device (1048576)");
  add_text_option(*run, "--rehearse-after", "DURATION", arguments.rehearse_after,
                  "When to try a restart in a confined copy of the program, or off (20s)");
  run->add_flag("--no-host-replay", arguments.no_host_replay,
                "Give a restart the real clock and real entropy");
  run->add_flag("--checkpoint-test", arguments.checkpoint_test,
                "Save early and restart, to check that the program repeats itself");
  run->add_flag("-q,--quiet", arguments.quiet, "Show no progress and no notes");
  run->add_option("PROGRAM", arguments.command, "The program and its arguments, after --")
      ->type_name("")
      ->required();
  run->positionals_at_end();
  return run;
}

CLI::App* add_check(CLI::App& app, CheckArguments& arguments) {
  CLI::App* check = app.add_subcommand(
      "check", "Run a program several times, sliced and unsliced, and compare its results and its speed");
  check->add_flag("--json", arguments.json, "Print JSON");
  add_slice_and_device(*check, arguments, "The length of a launch");
  add_allow(*check, arguments.allowed);
  check->add_flag(kBuiltInKernelsOption, arguments.runs_built_in_kernels)->group("");
  check
      ->add_option("PROGRAM", arguments.command,
                   "The program and its arguments, after --; with none, built-in kernels are checked")
      ->type_name("");
  check->positionals_at_end();
  return check;
}

CLI::App* add_demo(CLI::App& app, DemoArguments& arguments) {
  CLI::App* demo = app.add_subcommand(
      "demo", "Show a built-in kernel die under a simulated watchdog, and finish when sliced");
  demo->add_option("--device", arguments.device,
                   "auto to go on to a GPU if there is one; a GPU, as for run; or cpu to leave the GPU alone")
      ->type_name("DEVICE")
      ->capture_default_str();
  demo->add_flag(kDemoKernelOption, arguments.runs_kernel)->group("");
  return demo;
}

CLI::App* add_doctor(CLI::App& app, DoctorArguments& arguments) {
  CLI::App* doctor = app.add_subcommand("doctor", "Find each GPU's watchdog, and say what to do about it");
  doctor->add_flag("--json", arguments.json, "Print JSON");
  add_text_option(*doctor, "--registry", "FILE.reg", arguments.registry,
                  "Read another machine's registry values, as exported or pasted; - is stdin");
  add_text_option(*doctor, "--xorg", "FILE_OR_DIR", arguments.xorg, "Read another machine's X configuration");
  add_text_option(*doctor, "--log", "FILE", arguments.log,
                  "Read the output of dmesg, deviceQuery or a program; - is stdin");
  add_text_option(*doctor, "--root", "DIR", arguments.root, "Read the system's files under this folder");
  return doctor;
}

CLI::App* add_watchdog(CLI::App& app, WatchdogArguments& arguments) {
  CLI::App* watchdog = app.add_subcommand("watchdog", "Show, change or restore the watchdog's settings");
  watchdog->add_option("ACTION", arguments.action, "show; set, with --limit or --off; or restore")
      ->type_name("")
      ->required();
  add_text_option(*watchdog, "--limit", "DURATION", arguments.limit, "Allow kernels this long, such as 60s");
  watchdog->add_flag("--off", arguments.off, "Turn the watchdog off");
  watchdog->add_flag("-y,--yes", arguments.yes, "Do not ask first");
  watchdog->add_flag("--dry-run", arguments.dry_run, "Show the change, and do not make it");
  add_text_option(*watchdog, "--export", "FILE.reg", arguments.export_to,
                  "Change nothing, and write the change for Windows and its undo as files");
  add_text_option(*watchdog, "--registry", "FILE.reg", arguments.registry,
                  "With --export, take the values to undo to from this exported key");
  add_text_option(*watchdog, "--root", "DIR", arguments.root, "Use the system's files under this folder");
  return watchdog;
}

CLI::App* add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App* inspect = app.add_subcommand("inspect", "List a file's kernels, and whether each can be sliced");
  inspect
      ->add_option("FILE", arguments.file,
                   "An executable, library, object file, fatbin, cubin or PTX; or a checkpoint's folder")
      ->type_name("")
      ->required();
  inspect
      ->add_option("--gpu", arguments.gpu,
                   "The GPU to answer for: an architecture such as sm_86, auto for this machine's, or any")
      ->type_name("GPU")
      ->capture_default_str();
  inspect->add_option("--kernel", arguments.kernel, "Take only the kernels with this text in their name")
      ->type_name("TEXT");
  add_allow(*inspect, arguments.allowed);
  inspect->add_flag("--all", arguments.all, "List each kernel, even in a file that has over 500");
  inspect->add_flag("--json", arguments.json, "Print JSON");
  return inspect;
}

CLI::App* add_rewrite(CLI::App& app, RewriteArguments& arguments) {
  CLI::App* rewrite = app.add_subcommand("rewrite", "Write PTX with its kernels made resumable");
  rewrite->add_option("IN.ptx", arguments.input, "The PTX to read")->type_name("")->required();
  add_text_option(*rewrite, "-o,--output", "OUT.ptx", arguments.output,
                  "Where to write the result; required unless --print-after is given");
  add_text_option(*rewrite, "--kernel", "SYMBOL", arguments.kernel, "Rewrite only this kernel");
  add_text_option(*rewrite, "--print-after", "PASS", arguments.print_after,
                  "Print each kernel as this pass leaves it");
  rewrite->add_flag("--stress", arguments.stress,
                    "Put a safepoint in every loop, as `run --slice stress` does");
  rewrite->callback([&arguments] {
    if (!arguments.output && !arguments.print_after) throw CLI::RequiredError("--output");
  });
  return rewrite;
}

CLI::App* add_control(CLI::App& app, const char* name, const char* purpose, ControlArguments& arguments) {
  CLI::App* command = app.add_subcommand(name, purpose);
  command->add_option("PID", arguments.pid, "Which run, if you have several")->type_name("");
  return command;
}

// A command inherits the footer that its parent has when it is added, so this comes after them all.
void add_examples(CLI::App& app) {
  constexpr std::pair<const char*, const char*> kExamples[] = {
      {"run",
       "  longhaul run -- ./render scene.json\n"
       "  longhaul run --slice 10ms --report report.json -- python3 train.py\n"
       "  longhaul run --checkpoint saved -- ./simulate"},
      {"check", "  longhaul check -- ./render scene.json"},
      {"inspect", "  longhaul inspect ./render"},
      {"rewrite", "  longhaul rewrite kernel.ptx -o sliced.ptx"},
      {"doctor",
       "  longhaul doctor\n  longhaul doctor --registry tdr.reg\n  dmesg | longhaul doctor --log -"},
      {"watchdog", "  longhaul watchdog set --limit 60s --dry-run\n  longhaul watchdog restore"}};
  for (const auto& [command, lines] : kExamples)
    app.get_subcommand(command)->footer(std::string("Examples:\n") + lines);
  app.footer(
      "Examples:\n"
      "  longhaul demo               See what longhaul does, with or without a GPU\n"
      "  longhaul doctor             Is there a watchdog, and has it fired?\n"
      "  longhaul inspect ./render   Can its kernels be sliced?\n"
      "  longhaul run -- ./render    Run it as short launches\n"
      "  longhaul help run           The options of one command");
}

std::string command_names(const CLI::App& app) {
  std::string names;
  for (const CLI::App* command : app.get_subcommands([](const CLI::App* /*unused*/) { return true; }))
    names += (names.empty() ? "" : ", ") + command->get_name();
  return names;
}

bool is_program(const std::string& word) {
  return word.find_first_of("/\\") != std::string::npos || platform::file_info(word) ||
         platform::find_program(word);
}

// `longhaul help` and `longhaul help COMMAND` mean the same as with --help.
std::vector<const char*> with_help_as_option(int argc, char** argv) {
  std::vector<const char*> words(argv, argv + argc);
  if (argc < 2 || std::string_view(argv[1]) != "help") return words;
  if (argc == 2) return {argv[0], "--help"};
  return {argv[0], argv[2], "--help"};
}

int report_usage_error(const CLI::App& app, const CLI::ParseError& error) {
  if (error.get_exit_code() == 0) return app.exit(error);
  const auto chosen = app.get_subcommands();
  if (!chosen.empty()) {
    log_error("{}; see `longhaul {} --help`", error.what(), chosen.front()->get_name());
  } else if (app.remaining().empty()) {
    log_error("name a command: {}; see `longhaul --help`", command_names(app));
  } else if (is_program(app.remaining().front())) {
    log_error("{0} is not a command; to run it, write: longhaul run -- {1}", quote(app.remaining().front()),
              printable(app.remaining().front()));
  } else {
    log_error("{} is not a command; use one of {}, or see `longhaul --help`", quote(app.remaining().front()),
              command_names(app));
  }
  return kUsageExitCode;
}

Result<int> dispatch(int argc, char** argv) {
  CLI::App app("Runs a CUDA program's long kernels as short launches, with the same result.", "longhaul");
  app.set_version_flag("--version", "longhaul " + std::string(version()));
  app.allow_windows_style_options(false);
  app.require_subcommand(1);
  RunArguments run_arguments;
  InspectArguments inspect_arguments;
  RewriteArguments rewrite_arguments;
  ControlArguments control_arguments;
  const CLI::App* run = add_run(app, run_arguments);
  CheckArguments check_arguments;
  const CLI::App* check = add_check(app, check_arguments);
  CLI::App* status = add_control(app, "status", "Show the progress of your runs", control_arguments);
  status->add_flag("--json", control_arguments.json, "Print JSON");
  const CLI::App* pause = add_control(app, "pause", "Hold a run's kernels and launches", control_arguments);
  const CLI::App* resume = add_control(app, "resume", "Let a paused run go on", control_arguments);
  const CLI::App* cancel =
      add_control(app, "cancel", "End a run's long kernels, or else the run", control_arguments);
  const CLI::App* inspect = add_inspect(app, inspect_arguments);
  add_rewrite(app, rewrite_arguments);
  DoctorArguments doctor_arguments;
  WatchdogArguments watchdog_arguments;
  const CLI::App* doctor = add_doctor(app, doctor_arguments);
  const CLI::App* watchdog = add_watchdog(app, watchdog_arguments);
  DemoArguments demo_arguments;
  const CLI::App* demo = add_demo(app, demo_arguments);
  add_examples(app);
  try {
    const std::vector<const char*> words = with_help_as_option(argc, argv);
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::ParseError& error) {
    return report_usage_error(app, error);
  }
  if (run->parsed()) return run_command(run_arguments);
  if (check->parsed()) return check_command(check_arguments);
  if (demo->parsed()) return demo_command(demo_arguments);
  if (status->parsed()) return status_command(control_arguments);
  if (pause->parsed()) return pause_command(control_arguments);
  if (resume->parsed()) return resume_command(control_arguments);
  if (cancel->parsed()) return cancel_command(control_arguments);
  if (doctor->parsed()) return doctor_command(doctor_arguments);
  if (watchdog->parsed()) return watchdog_command(watchdog_arguments);
  if (inspect->parsed()) return inspect_command(inspect_arguments);
  return rewrite_command(rewrite_arguments);
}

}  // namespace
}  // namespace longhaul::cli

int main(int argc, char** argv) {
  try {
    const longhaul::platform::Utf8Program program(argc, argv);
    const longhaul::Result<int> exit_code = longhaul::cli::dispatch(argc, argv);
    if (exit_code) return *exit_code;
    longhaul::log_line("", exit_code.error().message);
  } catch (const std::bad_alloc&) {
    std::fputs("longhaul: out of memory; free some, or use a smaller input\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "longhaul: internal error: %s; please report it\n", error.what());
  }
  return longhaul::cli::kFailureExitCode;
}
