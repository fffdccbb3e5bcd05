// The one runtime of a process: it owns the parts, and knows the life cycle of contexts, modules and the
// process itself. It calls only the driver's own pointers, never a hook.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "runtime/graphs/graphs.h"
#include "runtime/kernels/kernel.h"
#include "runtime/launches/unsliced_watch.h"
#include "runtime/ordering/background.h"
#include "runtime/ordering/scheduler.h"

namespace longhaul::runtime {

class Runtime {
 public:
  // Makes the program's call as it was.
  using Original = std::function<CUresult()>;

  // The driver must have loaded. Never destroyed, and made anew in the child of a fork.
  static Runtime& instance();

  const driver::Driver& api() const { return api_; }
  Registry& registry() { return registry_; }
  Graphs& graphs() { return graphs_; }
  UnslicedWatch& watch() { return watch_; }
  Events& events() { return events_; }
  Scheduler& scheduler() { return scheduler_; }
  // There is something for the background thread to collect.
  void wake() { background_.wake(); }

  // For the library, which makes operations of its own.
  const LaunchServices& services() const { return services_; }
  std::uint64_t attribute_epoch() const { return attribute_epoch_; }
  Result<std::shared_ptr<Kernel>> find_kernel(CUcontext context, CUfunction handle);

  CUresult launch(const Launch& launch, const Original& original);
  CUresult launch_graph(CUgraphExec executable, const Stream& stream, const Original& original);
  // For launches that cannot be described as one Launch on one stream.
  CUresult launch_deprecated(std::span<const CUfunction> functions, const Original& original);

  // Takes the result of a call that overtook held work because the driver was sure to refuse it.
  CUresult expect_rejection(CUresult result);
  CUresult wait_for_event(CUevent event, const Stream& stream);
  // Until the driver has the event's latest record. Returns that record if it was held.
  std::shared_ptr<Mark> await_record(CUevent event);
  // For a call in the current context that synchronises, unless `does_not_wait`. See Scheduler::take_error.
  CUresult cancellation_unless(const std::function<bool()>& does_not_wait);

  CUresult set_attribute(const Original& original);
  void attributes_changed() { ++attribute_epoch_; }
  // For the current context.
  void stack_size_changed(std::size_t bytes);

  // Waits for all held work. Fails if one in the current context was abandoned.
  CUresult synchronise();

  // `handle` is a CUmodule or a CUlibrary.
  CUresult unload(const void* handle, const Original& original);
  // `which` names the context once nothing is using it. `is_gone` says afterwards whether the call destroyed
  // it.
  CUresult release_context(const std::function<CUcontext()>& which, const Original& original,
                           const std::function<bool()>& is_gone);

 private:
  struct KnownKernel {
    std::shared_ptr<Kernel> kernel;
    std::uint64_t registry_version = 0;  // At which the handle stood for it.
  };
  struct ContextEntry {
    std::shared_ptr<Context> context;
    unsigned long long id = 0;  // A primary context keeps its handle over a reset, but not this.
    std::unordered_map<CUfunction, KnownKernel> kernels;
  };

  Runtime(const driver::Driver& api, Settings settings);
  std::optional<Duration> step_in_background();
  void prepare_for_exit();

  void forget(CUcontext context);

  std::optional<Duration> short_enough() const;
  CUresult run_unsliced(const std::shared_ptr<Kernel>& kernel, Tally& tally, const Launch& launch,
                        const Stream& stream, const Original& original);
  CUresult run_suspect(Kernel& kernel, const Launch& launch, const Stream& stream, const Original& original);

  // The graph's mutex must be held for these.
  Graph::Decision& decide(Graph& graph, CUcontext context);
  Result<Graph::Decision> decide_by_model(const Graph& graph, CUcontext context);
  Result<GraphPlan::Fate> fate_of(CUcontext context, CUgraphNode handle, Graph::Decision& decision);
  CUresult launch_whole_graph(Graph& graph, const Stream& stream, const Original& original);
  CUresult launch_plan(Graph& graph, const Stream& stream);

  void on_work(bool held);
  void on_late_failure(CUresult result);
  CUresult refuse(const Tally& tally);
  bool is_first_mention(const Tally& tally);

  const driver::Driver& api_;
  Settings settings_;
  Ledger ledger_;
  Supervision supervision_;
  Registry registry_;
  Events events_;
  Graphs graphs_;
  Scheduler scheduler_;
  UnslicedWatch watch_;
  std::mutex attributes_;
  LaunchServices services_;
  Background background_;
  Background standby_;
  std::shared_ptr<const Identity> nameless_;
  TimePoint next_collection_;  // The background thread's alone.

  std::atomic<std::uint64_t> attribute_epoch_ = 0;
  std::atomic<bool> exiting_ = false;
  std::once_flag exit_handler_;

  std::mutex mutex_;
  std::map<CUcontext, ContextEntry> contexts_;
  std::set<std::string> mentioned_;
};

}  // namespace longhaul::runtime
