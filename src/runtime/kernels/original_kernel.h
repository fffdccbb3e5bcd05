// One of the program's kernels in one context, as the program loaded it. It caches the kernel's attributes
// and occupancy, so that a repeated launch is checked without a driver call.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "run_folder/run_stats.h"
#include "runtime/device/cached.h"
#include "runtime/device/context.h"
#include "runtime/kernels/checkpoint_hooks.h"
#include "runtime/kernels/launch.h"
#include "runtime/kernels/preparation.h"
#include "runtime/modules/registry.h"

namespace longhaul::runtime {

// The program's preferences for a kernel's split between shared memory and the L1 cache, and for its
// clusters.
struct CacheHints {
  int carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
  CUfunc_cache config = CU_FUNC_CACHE_PREFER_NONE;
  int allows_large_clusters = 0;
  int cluster_policy = CU_CLUSTER_SCHEDULING_POLICY_DEFAULT;

  bool operator==(const CacheHints&) const = default;
};

// The parts that all the kernels of a process share.
struct KernelServices {
  Registry& registry;
  run_folder::RunStats& run_stats;
  CheckpointHooks* checkpoints = nullptr;
  bool shows_notes = false;

  std::mutex attribute_mutex;        // It is held while an attribute of any original kernel is being set.
  VersionCounter attribute_version;  // It changes whenever the program sets one.
};

// Any thread may use it.
class OriginalKernel {
 public:
  // A grid is small if the device could run it in this many waves.
  static constexpr std::uint64_t kSmallGridWaves = 16;

  struct Attributes {
    CUfunction function = nullptr;  // This is the function of this context, even if the handle is a CUkernel.
    std::uint32_t registers = 0;
    std::uint32_t max_threads = 0;
    std::uint32_t max_dynamic_shared_bytes = 0;
    std::uint32_t local_bytes = 0;
    bool needs_clusters = false;
    std::array<std::uint32_t, 3> required_cluster{};  // These are zero if the launch chooses.
    CacheHints hints;
  };

  OriginalKernel(KernelServices& services, std::shared_ptr<Context> context, CUfunction handle,
                 std::shared_ptr<const Identity> identity);

  const std::shared_ptr<Context>& context() const { return context_; }
  const std::shared_ptr<const Identity>& identity() const { return identity_; }
  // Returns whether this is the placeholder for the kernels of a graph whose nodes cannot be listed.
  bool is_unlisted() const { return handle_ == nullptr; }
  // Returns whether the handle is a function of another context, which the driver will not launch here.
  bool is_foreign() const { return identity_->context && identity_->context != context_->handle; }
  // Returns whether checkpoints have moved the module's variables, so that only a companion can find them.
  bool is_relocated() const;
  // Returns the name of the closed library that the kernel belongs to. Such a kernel must not be modified.
  std::optional<std::string_view> closed_library() const { return closed_library_; }
  // This version changes whenever the program sets an attribute of any kernel.
  Version attribute_version() const { return services_.attribute_version.current(); }
  bool has_checkpoints() const { return services_.checkpoints != nullptr; }
  // Call these two only if the kernel's module is known.
  ModuleCubin* module_cubin() { return identity_->module->cubin_for(context_->target); }
  slicing::OrRefusal<ModulePtx*> module_ptx() { return identity_->module->ptx_for(context_->target); }

  // Returns the report's row for launches that are unsliced because of `why`. With null, it returns the row
  // for sliced and provably short launches. Unless `why` is null, the caller must not hold lock().
  run_folder::KernelStats& stats(const slicing::Reason* why);
  bool has_stats(std::string_view reason_code);
  // Returns null until it is known that no launch of the kernel can be sliced, and then the row that says
  // why.
  run_folder::KernelStats* never_sliced() const { return never_sliced_.load(std::memory_order_acquire); }
  // This does nothing if the row's refusal is a passing one.
  void set_never_sliced(run_folder::KernelStats& row);

  // Tells the context how much local memory the kernel's threads have. A native launch raises the stack limit
  // to that, for all later kernels.
  void note_local_memory();

  // Returns whether the grid is small and the work of every thread is bounded.
  bool is_provably_short(const Launch& launch);
  // Returns whether the kernel reads memory in a way that lets it wait for other work, or nothing if it has
  // no PTX to tell by.
  std::optional<bool> may_spin();
  // Returns whether the driver is sure to reject the launch.
  bool breaks_a_limit(const Launch& launch);
  // Returns the driver's layout of the parameters, which lasts as long as the kernel. Returns null if the
  // layout cannot be had, or if the driver may reject the launch.
  const std::vector<slicing::Parameter>* parameters_if_valid(const Launch& launch);

  // Calls `launch` with the kernel's limit on dynamic shared memory raised for the moment. A held launch
  // needs this if the program lowered the limit after making it.
  CUresult launch_with_room(std::uint32_t dynamic_shared_bytes, const std::function<CUresult()>& launch);

  // Returns how long the kernel's latest timed job took. Returns Duration::max() if that job suspended, or if
  // there was none.
  Duration last_time() const { return last_time_.load(std::memory_order_relaxed); }
  void remember_time(Duration time) { last_time_.store(time, std::memory_order_relaxed); }
  // Returns the number of the kernel's next job, counting from 0.
  std::uint64_t number_job() { return jobs_++; }

  // This lock also guards the kernel's CompanionCache, so that routing a launch takes only one lock.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  // For the rest, the caller must hold the lock and make the context current.

  // Keep the result while doing work that may be slow, such as rewriting or compiling the kernel.
  [[nodiscard]] Preparation::Step preparing() { return Preparation::Step(preparation_); }
  // Returns whether the launch keeps to the limits of the kernel and of the device.
  bool accepts(const Launch& launch);
  // These three may be called only after accepts() has returned true.
  const Attributes& attributes() const { return *attributes_.last(); }
  // Returns how many of the launch's blocks the whole device holds at once.
  Result<std::uint32_t> resident_blocks(const Launch& launch);
  // This version changes whenever cached facts about the kernel's occupancy become invalid.
  Version occupancy_version() const { return occupancy_version_.current(); }

 private:
  // Returns null if the kernel is not one of a CUlibrary.
  CUkernel library_kernel() const;
  Result<void> read_attributes();
  bool is_within_limits(const Launch& launch) const;
  bool blocks_fit_together(const Launch& launch);

  KernelServices& services_;
  std::shared_ptr<Context> context_;
  CUfunction handle_;
  std::shared_ptr<const Identity> identity_;
  std::optional<std::string_view> closed_library_;

  std::atomic<run_folder::KernelStats*> never_sliced_ = nullptr;
  std::atomic<std::uint64_t> jobs_ = 0;
  std::atomic<Duration> last_time_ = Duration::max();

  std::recursive_mutex mutex_;
  Preparation preparation_{identity_->name, services_.shows_notes};
  Cached<Attributes> attributes_;
  VersionCounter occupancy_version_;
  // The key is the size of a block, and its dynamic shared memory.
  Cached<std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t>> resident_blocks_;
  std::optional<bool> has_bounded_threads_;
  std::optional<bool> may_spin_;
  std::optional<std::vector<slicing::Parameter>> parameters_;
  std::map<std::string, run_folder::KernelStats*, std::less<>> stats_by_reason_;
};

}  // namespace longhaul::runtime
