#include "api/own_run.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "base/log.h"
#include "control/runs.h"
#include "doctor/system.h"
#include "platform/process.h"
#include "platform/threads.h"
#include "run_folder/frameworks.h"
#include "run_folder/own_page.h"
#include "runtime/hooks/installation.h"
#include "runtime/runtime.h"

namespace longhaul::api {
namespace {

std::mutex protecting;
std::atomic<bool> has_protected = false;
// It is never destroyed, because the runtime's threads use its page until the process has gone.
const control::OwnRun* own_run = nullptr;

Outcome<run_folder::Settings> settings_for(const longhaul_protect_config& config) {
  constexpr std::uint32_t kProtectFlags =
      LONGHAUL_PROTECT_STRICT | LONGHAUL_PROTECT_TIMED | LONGHAUL_PROTECT_QUIET | LONGHAUL_PROTECT_CPU_DEVICE;
  if ((config.flags & ~kProtectFlags) != 0)
    return invalid("the flags {:#x} hold an unknown one", config.flags);
  run_folder::Settings settings = run_folder::Settings::from_environment();
  settings.strict = (config.flags & LONGHAUL_PROTECT_STRICT) != 0;
  settings.reports = (config.flags & LONGHAUL_PROTECT_TIMED) != 0;
  settings.shows_notes = (config.flags & LONGHAUL_PROTECT_QUIET) == 0;
  settings.cpu_device = (config.flags & LONGHAUL_PROTECT_CPU_DEVICE) != 0;
  settings.relays_interrupts = true;
  if (config.slice && std::string_view(config.slice) != "auto") {
    const auto slicing = run_folder::parse_slicing(config.slice);
    if (!slicing) return invalid("slice: {}", slicing.error().message);
    settings.slicing = *slicing;
  } else if (const auto seconds = doctor::read_jetson_switch("").limit_s.value;
             seconds && !settings.cpu_device && settings.slicing.length == run_folder::kDefaultSlice) {
    const auto limit = std::chrono::round<Duration>(std::chrono::duration<double>(*seconds));
    settings.slicing.length = run_folder::default_slicing(limit).length;
  }
  if (config.allow) {
    const auto allowed = slicing::parse_allowances(config.allow);
    if (!allowed) return invalid("allow: {}", allowed.error().message);
    settings.allowed = *allowed;
  }
  if (settings.strict && settings.slicing.mode == run_folder::Slicing::Mode::Off)
    return invalid("strict forbids unsliced kernels and a slice of off slices none; drop one of them");
  return settings;
}

// A fork inherits the exit handlers, but not the run.
bool owns_run() { return own_run->run().id == platform::own_process_id(); }

void remove_run_folder() {
  if (!owns_run()) return;
  // Nobody could resume the kernels that exit handlers wait for, or a fork that lives on.
  own_run->run().page().paused = false;
  own_run->remove_folder();
}

void fail_if_work_was_lost() {
  const run_folder::RunPage& page = own_run->run().page();
  if (!owns_run() || (!page.failed && page.device_error == 0)) return;
  log_error("the results are incomplete, because a kernel was cancelled, was forbidden or failed");
  std::fflush(nullptr);
  std::_Exit(1);
}

Outcome<> start_run(const longhaul_protect_config& config) {
  auto settings = settings_for(config);
  if (!settings) return tl::unexpected(settings.error());
  if (!runtime::hooks::install_hooks() || runtime::Runtime::exists())
    return tl::unexpected(Failure{LONGHAUL_ERROR_TOO_LATE, "CUDA has started in this process already"});
  if (const auto loaded = driver::Driver::load(); !loaded)
    return tl::unexpected(Failure{LONGHAUL_ERROR_NO_DEVICE, loaded.error().message});

  auto made = control::OwnRun::create({config.command ? config.command : ""}, true);
  if (!made) return tl::unexpected(Failure{LONGHAUL_ERROR_INTERNAL, made.error().message});
  own_run = new control::OwnRun(std::move(*made));
  const control::Run& run = own_run->run();
  run.page().is_interactive = true;
  run.page().is_unsupervised = true;
  settings->run_folder = run.folder;
  settings->page_alias = run.file.alias();
  run_folder::adopt_settings(*settings);
  platform::at_successful_exit(fail_if_work_was_lost);
  platform::at_exit(remove_run_folder);

  if (config.set_variable && settings->slicing.mode != run_folder::Slicing::Mode::Off) {
    for (const auto& [name, value] : run_folder::framework_variables(
             {.may_replace = true, .quiet = !settings->shows_notes, .follows_tools = false}))
      config.set_variable(name.c_str(), value.c_str(), config.user);
  }
  runtime::Launcher::slice_all_launches();
  return {};
}

}  // namespace

Outcome<> protect_process(const longhaul_protect_config& config) {
  const std::lock_guard lock(protecting);
  // A program may have inherited the variables of a run, and yet have lost its hooks.
  const bool is_in_run =
      run_folder::is_under_run() && runtime::hooks::install_hooks() == runtime::hooks::HookSource::Program;
  if (!has_protected && !is_in_run) {
    if (auto started = start_run(config); !started) return started;
  } else if (const auto loaded = driver::Driver::load(); !loaded) {
    return tl::unexpected(Failure{LONGHAUL_ERROR_NO_DEVICE, loaded.error().message});
  } else if (is_in_run) {
    run_folder::own_run_page().is_interactive = true;
  }
  has_protected = true;
  return {};
}

bool is_protected() { return has_protected; }

}  // namespace longhaul::api
