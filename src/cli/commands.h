// Each subcommand is a struct of arguments and a function that returns the exit code. Only main.cpp knows the
// command line's syntax, because CLI11 is slow to compile. It prints an Error as "longhaul: MESSAGE".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "slicing/allowances.h"

namespace longhaul::cli {

struct DoctorArguments {
  std::optional<std::string> registry;
  std::optional<std::string> xorg;
  std::optional<std::string> log;
  std::optional<std::string> root;
  bool json = false;
};
Result<int> doctor_command(const DoctorArguments& arguments);

struct WatchdogArguments {
  std::string action;  // "show", "set" or "restore".
  std::optional<std::string> limit;
  std::optional<std::string> root;
  std::optional<std::string> export_to;
  std::optional<std::string> registry;
  bool off = false;
  bool yes = false;
  bool dry_run = false;
};
Result<int> watchdog_command(const WatchdogArguments& arguments);

struct InspectArguments {
  std::string file;
  std::string gpu = "auto";
  std::string kernel;
  slicing::Allowances allowed;
  bool all = false;
  bool json = false;
};
Result<int> inspect_command(const InspectArguments& arguments);

struct RewriteArguments {
  std::string input;
  std::optional<std::string> output;  // This may be missing only if `print_after` is given.
  std::optional<std::string> kernel;
  std::optional<std::string> print_after;
  bool stress = false;
};
Result<int> rewrite_command(const RewriteArguments& arguments);

// Values are as typed, and empty when the option was not given.
struct RunArguments {
  std::string slice = "auto";
  std::string device = "auto";
  std::string watchdog;
  std::string batching;
  std::string report;
  std::string timeout;
  std::string time_limit;
  std::string duty;
  std::string trace;
  std::string progress = "auto";
  std::string heartbeat;
  std::string interrupt = "program";
  std::optional<std::string> checkpoint;
  std::optional<std::string> checkpoint_every;
  std::optional<std::string> stop_after;
  std::optional<std::string> save_on;
  std::optional<std::string> journal_cap;
  std::optional<std::string> rehearse_after;
  slicing::Allowances allowed;
  bool checkpoint_test = false;
  bool no_host_replay = false;
  bool quiet = false;
  bool strict = false;
  bool summary = false;
  std::vector<std::string> command;  // The program and its arguments; never empty.
};
Result<int> run_command(const RunArguments& arguments);

struct CheckArguments {
  std::string slice = "auto";
  std::string device = "auto";
  std::string watchdog;
  slicing::Allowances allowed;
  bool json = false;
  bool runs_built_in_kernels = false;  // This process is the program that a check with no program runs.
  std::vector<std::string> command;    // Empty for the built-in kernels.
};
constexpr const char* kBuiltInKernelsOption = "--run-built-in-kernels";
Result<int> check_command(const CheckArguments& arguments);

struct DemoArguments {
  std::string device = "auto";
  bool runs_kernel = false;  // This process is the program that the demo runs.
};
constexpr const char* kDemoKernelOption = "--run-kernel";
Result<int> demo_command(const DemoArguments& arguments);

struct ControlArguments {
  std::string pid;  // As typed, or empty.
  bool json = false;
};
Result<int> status_command(const ControlArguments& arguments);
Result<int> pause_command(const ControlArguments& arguments);
Result<int> resume_command(const ControlArguments& arguments);
Result<int> cancel_command(const ControlArguments& arguments);

}  // namespace longhaul::cli
