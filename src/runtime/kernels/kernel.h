// One of the program's kernels in one context. It decides how each launch runs, and remembers enough that a
// repeated launch asks the driver nothing.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "run_folder/ledger.h"
#include "runtime/kernels/launch.h"
#include "runtime/modules/registry.h"
#include "runtime/slicers/threads/companion.h"
#include "slicing/slice_plan.h"

namespace longhaul::runtime {

// Any thread may use it.
class Kernel {
 public:
  struct Route {
    // If it is to be sliced:
    std::shared_ptr<const Companion> companion;
    slicing::JobShape shape;
    // If not, it is counted here, which also says why. Null for a launch that the driver should reject.
    Tally* tally = nullptr;
    // It needs no companion, being provably short. Then `tally` is that of sliced launches.
    bool is_short = false;
  };

  Kernel(std::shared_ptr<Context> context, CUfunction handle, std::shared_ptr<const Identity> identity,
         Registry& registry, Ledger& ledger, bool stress);

  const std::shared_ptr<Context>& context() const { return context_; }
  const std::shared_ptr<const Identity>& identity() const { return identity_; }
  // It stands for the kernels of a graph that cannot be listed.
  bool is_unlisted() const { return handle_ == nullptr; }

  // Rewrites and loads what the launch needs. `attribute_epoch` changes whenever the program sets an
  // attribute.
  // A launch that is sure to end within `short_enough` is left as it is.
  Route route(const Launch& launch, std::uint64_t attribute_epoch, std::optional<Duration> short_enough);

  // Its row, once it is known that no launch of it can be sliced.
  Tally* never_sliced() const { return never_sliced_.load(std::memory_order_acquire); }

  // For a failure that came from the driver.
  Route pass_unless_faulted(const slicing::Refusal& refusal);

  // `why` is null for sliced launches.
  Tally& tally(const slicing::Reason* why);

  bool is_provably_short(const Launch& launch);

  // Whether the driver is sure to reject the launch.
  bool breaks_a_limit(const Launch& launch);

  // How long its latest timed job took. The longest duration if that one suspended, or there was none.
  Duration last_time() const { return last_time_.load(std::memory_order_relaxed); }
  void remember_time(Duration time) { last_time_.store(time, std::memory_order_relaxed); }

  // Numbers its jobs, from 0.
  std::uint64_t number_job() { return jobs_++; }

  // The driver's layout of its parameters, which lasts as long as the kernel. Null if that cannot be had, or
  // if the driver may reject the launch.
  const std::vector<slicing::Parameter>* parameters_if_valid(const Launch& launch,
                                                             std::uint64_t attribute_epoch);
  // For a held launch, whose limit on shared memory the program may have lowered since. No other thread may
  // set an attribute meanwhile.
  CUresult launch_with_room(std::uint32_t dynamic_shared_bytes, const std::function<CUresult()>& launch);

  void unload();

 private:
  struct Original {
    CUfunction function = nullptr;
    std::uint32_t registers = 0;
    std::uint32_t max_threads = 0;
    std::uint32_t max_dynamic_shared_bytes = 0;
    bool needs_clusters = false;
    CacheHints hints;
  };
  // For one block size and amount of dynamic shared memory.
  struct Fit {
    std::uint32_t original_blocks = 0;  // On the whole device.
    std::map<const Companion*, slicing::OrRefusal<Occupancy>> companion_blocks;
  };
  // The rewriter's options that differ between launches.
  struct Flavour {
    bool batch = false;
    std::uint32_t stack_bytes = rewrite::Options{}.stack_bytes;
    bool saved = false;  // See Tap::saved_rewrite().

    slicing::Tailoring tailoring;

    auto operator<=>(const Flavour&) const = default;
  };

  bool is_relocated() const;
  Result<void> read_original();
  std::uint32_t register_cap();
  bool blocks_fit_together(const Launch& launch);
  bool accepts(const Launch& launch, std::uint64_t attribute_epoch);
  bool is_valid(const Launch& launch) const;
  Result<Fit*> fit_for(const Launch& launch);
  slicing::OrRefusal<ModulePtx*> module_ptx();
  slicing::OrRefusal<RewrittenPtx>& rewritten(Flavour flavour);
  const slicing::OrRefusal<std::shared_ptr<Companion>>& companion(Flavour flavour);
  Flavour tailored(Flavour flavour, const slicing::Manifest& manifest, const slicing::JobShape& shape);
  Route route_flavour(Flavour flavour, slicing::JobShape shape, Fit& fit);
  Route pass(const slicing::Reason& why) { return {.tally = &tally(&why)}; }

  Route pass_for_good(const slicing::Reason& why) { return {.tally = never_sliced_ = &tally(&why)}; }

  std::shared_ptr<Context> context_;
  CUfunction handle_;
  std::shared_ptr<const Identity> identity_;
  Registry& registry_;
  Ledger& ledger_;
  bool stress_;

  std::recursive_mutex mutex_;
  std::optional<std::uint64_t> epoch_;
  Original original_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, Fit> fits_;
  std::map<Flavour, slicing::OrRefusal<RewrittenPtx>> rewritten_;
  std::map<Flavour, slicing::OrRefusal<std::shared_ptr<Companion>>> companions_;
  std::optional<bool> bounded_;
  std::map<Flavour, slicing::Tailoring> tailorings_;
  std::optional<std::vector<slicing::Parameter>> parameters_;
  std::atomic<Tally*> never_sliced_ = nullptr;
  std::atomic<std::uint64_t> jobs_ = 0;
  std::atomic<Duration> last_time_ = Duration::max();
  std::map<std::string, Tally*, std::less<>> tallies_;
};

}  // namespace longhaul::runtime
