// The one runtime of a process. It owns the parts and wires them together, and it knows the life cycle of
// contexts, of modules and of the process itself. It calls only the driver's own pointers, never a hook.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/attachment.h"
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

  // The driver must have loaded. The runtime is never destroyed, and is made anew in the child of a fork.
  static Runtime& instance();

  const driver::Driver& api() const { return api_; }
  const run_folder::Settings& settings() const { return settings_; }
  run_folder::RunStats& run_stats() { return run_stats_; }
  Registry& registry() { return registry_; }
  Scheduler& scheduler() { return scheduler_; }
  Events& events() { return events_; }
  KernelTable& kernels() { return kernels_; }
  LaunchTimer& timer() { return timer_; }
  Launcher& launcher() { return launcher_; }
  Graphs& graphs() { return graphs_; }
  GraphLauncher& graph_launcher() { return graph_launcher_; }

  // Tells the background thread that there is something to collect.
  void wake() { background_.wake(); }

  // `handle` is a CUmodule or a CUlibrary.
  CUresult unload(const void* handle, const OriginalCall& original);
  // Makes a call that may destroy a context. `which` names the context once nothing is using it, and
  // `is_gone` says afterwards whether the call destroyed it.
  CUresult release_context(const std::function<CUcontext()>& which, const OriginalCall& original,
                           const std::function<bool()>& is_gone);

 private:
  Runtime(const driver::Driver& api, run_folder::Settings settings, CheckpointHooks* checkpoints);

  std::optional<Duration> step_in_background();
  void on_work(bool held);
  void on_late_failure(CUresult result);
  void register_exit_handler();
  void prepare_for_exit();
  void forget(CUcontext context);

  const driver::Driver& api_;
  run_folder::Settings settings_;
  run_folder::RunStats run_stats_;
  RunControl control_;
  Registry registry_;
  Scheduler scheduler_;
  Events events_;
  KernelTable kernels_;
  LaunchTimer timer_;
  Launcher launcher_;
  Graphs graphs_;
  GraphLauncher graph_launcher_;
  Background background_;
  Background standby_;

  TimePoint next_collection_;  // Only the background thread uses it.
  std::atomic<bool> exiting_ = false;
  std::once_flag exit_handler_;
  // It is held until a destroyed context is forgotten, so that no launch uses the handle again before then.
  std::recursive_mutex forgetting_;
};

}  // namespace longhaul::runtime
