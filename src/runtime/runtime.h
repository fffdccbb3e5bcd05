// The one runtime of a process. It owns the parts, connects them, and tells them when a module is unloaded, a
// context is destroyed or the process exits. It calls only the driver's own functions, never a hook.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/attachment.h"
#include "runtime/deferred_releases.h"
#include "runtime/graphs/graph_launcher.h"
#include "runtime/launches/launcher.h"
#include "runtime/ordering/background.h"

namespace longhaul::runtime {

class Runtime {
 public:
  // Gives the attachment to the runtime of this process, and to those of its forks. Call it while the
  // runtime's library loads, before the first hook is handed out.
  static void attach(const Attachment& attachment);
  // Returns null if nothing is attached. Hooks are handed out before there is a runtime, so this needs none.
  static CallInterceptor* interceptor();
  static bool has_checkpoints();

  // Returns the runtime, and makes it at the first call. The driver must be loaded. The runtime is never
  // destroyed, and the child of a fork makes a new one.
  static Runtime& instance();
  // Returns whether the runtime has been made, and so has read its settings.
  static bool exists();

  const driver::Driver& api() const { return api_; }
  const run_folder::Settings& settings() const { return settings_; }
  run_folder::RunStats& run_stats() { return run_stats_; }
  RunControl& control() { return control_; }
  Registry& registry() { return registry_; }
  Scheduler& scheduler() { return scheduler_; }
  Events& events() { return events_; }
  DeferredReleases& releases() { return releases_; }
  KernelTable& kernels() { return kernels_; }
  LaunchTimer& timer() { return timer_; }
  Launcher& launcher() { return launcher_; }
  Graphs& graphs() { return graphs_; }
  GraphLauncher& graph_launcher() { return graph_launcher_; }

  // Lets the process exit with a job under way. Call it at the first launch in a context, and for each job of
  // the library.
  void register_exit_handler();

  // Wakes the background thread, so that it collects timings and graphs that are no longer used.
  void wake() { background_.wake(); }

  // Call this before a hook returns an error to the program. If the device has failed, the run then fails,
  // and the kernel in flight is recorded at once, since the program may end without running exit handlers.
  void on_error(CUresult error);

  // Waits for all jobs, and then makes the program's call to unload the CUmodule or CUlibrary `handle`.
  CUresult unload(const void* handle, const OriginalCall& original);
  // Waits for all jobs, and then makes the program's call, which may destroy a context. `which` is called
  // just before it, and returns that context. `is_gone` is called after it, and returns whether it was
  // destroyed.
  CUresult release_context(const std::function<CUcontext()>& which, const OriginalCall& original,
                           const std::function<bool()>& is_gone);

 private:
  Runtime(const driver::Driver& api, run_folder::Settings settings, CheckpointHooks* checkpoints);

  std::optional<Duration> step_in_background();
  void on_work(bool held);
  void on_late_failure(CUresult result);
  void prepare_for_exit();
  void forget(CUcontext context);

  const driver::Driver& api_;
  run_folder::Settings settings_;
  run_folder::RunStats run_stats_;
  RunControl control_;
  Registry registry_;
  Scheduler scheduler_;
  Events events_;
  DeferredReleases releases_;
  KernelTable kernels_;
  LaunchTimer timer_;
  Launcher launcher_;
  Graphs graphs_;
  GraphLauncher graph_launcher_;
  Background background_;
  Background relief_;
  Background standby_;

  TimePoint next_collection_;  // Only the background thread uses these two.
  TimePoint next_sample_;
  std::atomic<bool> exiting_ = false;
  std::atomic<std::uint64_t> loads_before_exit_handler_ = ~std::uint64_t{0};
  // It is held until a destroyed context is forgotten, so that no launch uses the handle again before then.
  std::recursive_mutex forgetting_;
};

}  // namespace longhaul::runtime
