// The table of the program's contexts, and of the kernels that it has launched in each. Every launch starts
// here, so this is also where a reset of a context that no hook saw is noticed.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/kernels/launch_cost.h"
#include "runtime/kernels/original_kernel.h"
#include "runtime/slicers/blocks/gated_copies.h"
#include "runtime/slicers/threads/companion_cache.h"

namespace longhaul::runtime {

// A kernel's machine code has shown that plain launches of this shape run as the original.
struct SmallLaunches {
  std::uint64_t threads_per_block = 0;
  std::uint32_t dynamic_shared_bytes = 0;
  std::uint64_t most_blocks = 0;
  run_folder::KernelStats* stats = nullptr;  // It has no refusal if they are provably short.
  const machine_code::KernelFacts* facts = nullptr;
};

// One of the program's kernels in one context: the original, and the companions and gated copies made from
// it.
struct Kernel {
  Kernel(KernelServices& services, std::shared_ptr<Context> context, CUfunction handle,
         std::shared_ptr<const Identity> identity, bool stress)
      : original(services, std::move(context), handle, std::move(identity)),
        cost(original),
        companions(original, services.checkpoints, stress),
        gated(original) {}

  OriginalKernel original;
  LaunchCost cost;
  CompanionCache companions;
  GatedCopies gated;
  Cached<SmallLaunches> small_launches;  // The original's lock guards it.
  bool may_gate_by_choice = true;        // That lock guards this too. It is cleared once gating has failed.
  std::atomic<bool> was_launched = false;
  // A launch got its method from its cost, so a later one may be the first to need a companion.
  std::atomic<bool> was_routed_by_cost = false;
};

// Finds the Kernel that a handle stands for in a context. Any thread may use it.
class KernelTable {
 public:
  struct Listener {
    // A kernel is being launched in a context that was not known. This is called under the table's lock.
    std::function<void()> on_new_context;
    // The context was reset through a call that no hook saw. The listener must call forget().
    std::function<void(CUcontext)> on_context_gone;
  };

  // The references must outlive the table. `checkpoints` may be null.
  KernelTable(const driver::Driver& api, const run_folder::Settings& settings, Registry& registry,
              run_folder::RunStats& run_stats, CheckpointHooks* checkpoints, Listener listener)
      : api_(api),
        settings_(settings),
        services_{registry, run_stats, checkpoints, settings.shows_notes},
        listener_(std::move(listener)) {}

  // This fails only if the context cannot be inspected.
  Result<std::shared_ptr<Kernel>> find(CUcontext context, CUfunction handle);
  // Does as Registry::identify(), but returns a placeholder for a handle that cannot be named.
  std::shared_ptr<const Identity> identify(CUfunction handle);

  // Makes the program's call that sets an attribute of a kernel.
  CUresult set_attribute(const std::function<CUresult()>& original);
  void attributes_changed() { services_.attribute_version.advance(); }

  // Returns null unless a kernel has been launched in the context since it was made or reset. If it finds a
  // reset that no hook saw, it tells the listener.
  std::shared_ptr<Context> known_context(CUcontext handle);

  // Gives back the saved state that no job is using, in every context. It never waits. Returns false if there
  // was none.
  bool make_room();

  // Makes the program's call that unloads a CUmodule or a CUlibrary. If it succeeds, this drops the kernels
  // that are gone, and unloads their companions. No job may be using one.
  CUresult unload(const void* handle, const std::function<CUresult()>& original);
  void forget(CUcontext context);

 private:
  struct ContextEntry {
    std::shared_ptr<Context> context;
    std::unordered_map<CUfunction, Cached<std::shared_ptr<Kernel>>> kernels;
  };

  std::vector<std::shared_ptr<Kernel>> take_orphans(const Module* module);
  Result<std::shared_ptr<Kernel>> add(CUcontext context, Version context_id, CUfunction handle);

  const driver::Driver& api_;
  const run_folder::Settings& settings_;
  KernelServices services_;
  Listener listener_;
  std::shared_ptr<const Identity> nameless_ =
      std::make_shared<const Identity>(Identity{.name = "(unnamed kernel)"});

  std::mutex mutex_;
  // A primary context keeps its handle over a reset, but not its id, which serves as the version.
  std::map<CUcontext, Cached<ContextEntry>> contexts_;
};

}  // namespace longhaul::runtime
