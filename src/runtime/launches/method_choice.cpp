#include "runtime/launches/method_choice.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/log.h"
#include "image/closed_libraries.h"

namespace longhaul::runtime {
namespace {

// One wave of blocks of a kernel with no safepoint takes at most this long. That is several times what
// rewrite::kLongestUnpolled takes on a full GPU.
constexpr Duration kLongestBoundedWave = std::chrono::milliseconds(3);

constexpr int kWholeLaunchesInBatchedSlice = 4;

// The trial compilations of a kernel (rewrite/prepare/fusion_oracle.h) may take this long in one run.
constexpr Duration kTrialBudget = std::chrono::seconds(3);

// These explain a long block of a kernel that was gated by choice. It is not gated again after one.
constexpr std::string_view kNoCureNeeded = "nothing, since its later launches will suspend their threads";
constexpr slicing::Reason kBlocksSeemedShort = {.reason = "its blocks seemed short", .cure = kNoCureNeeded};
constexpr slicing::Reason kSlowToRewrite = {.reason = "it was taking too long to rewrite",
                                            .cure = kNoCureNeeded};

Route unsliced(OriginalKernel& kernel, const slicing::Reason& why) {
  return {.method = Method::Unsliced, .stats = &kernel.stats(&why)};
}

// Does as unsliced(), and remembers that the reason holds for every launch of the kernel.
Route never_sliced(OriginalKernel& kernel, const slicing::Reason& why) {
  Route route = unsliced(kernel, why);
  kernel.set_never_sliced(*route.stats);
  return route;
}

// Returns how many waves of a kernel with no safepoint are sure to end within a slice. It is at least one,
// since slicing cannot shorten the first wave.
std::uint64_t short_waves(const slicing::Manifest& manifest, const run_folder::KernelStats& stats,
                          Duration slice) {
  const bool is_bounded = !manifest.may_contend && stats.is_bound_trusted();
  return std::clamp<std::uint64_t>(slice / kLongestBoundedWave, 1,
                                   is_bounded ? OriginalKernel::kSmallGridWaves : 1);
}

bool is_plain(const Launch& launch) { return !launch.cluster && !launch.cooperative; }

Route route_of(const SmallLaunches& small) {
  return {.method = small.stats->refusal() ? Method::Unsliced : Method::Whole,
          .stats = small.stats,
          .facts = small.facts};
}

// Most launches of a framework are small ones that it has made before, so those skip the whole choice.
std::optional<Route> remembered_route(Kernel& kernel, const Launch& launch, const LaunchTerms& terms) {
  if (!terms.may_run_whole || terms.strict || !is_plain(launch)) return std::nullopt;
  const auto lock = kernel.original.lock();
  const SmallLaunches* small = kernel.small_launches.at(kernel.original.attribute_version());
  if (!small || small->threads_per_block != launch.threads_per_block() ||
      small->dynamic_shared_bytes != launch.dynamic_shared_bytes ||
      launch.block_count() > small->most_blocks || !small->stats->is_bound_trusted())
    return std::nullopt;
  return route_of(*small);
}

// Makes the choice for one launch, under the kernel's lock. It tries what the launch's cost allows, and then
// `threads`, since only that method bounds a long block.
class Choice {
 public:
  // `may_gate` allows the `blocks` method.
  Choice(Kernel& kernel, const Launch& launch, const LaunchTerms& terms, bool may_gate)
      : kernel_(kernel),
        original_(kernel.original),
        launch_(launch),
        terms_(terms),
        may_gate_(may_gate),
        lock_(original_.lock()),
        scope_(original_.context()->api, original_.context()->handle) {}

  // `is_saved` says that the launch resumes a checkpoint's job.
  Route make(bool is_saved) {
    if (!original_.accepts(launch_)) return {};
    if ((launch_.cluster && slicing::volume_of(*launch_.cluster) != 1) ||
        original_.attributes().needs_clusters)
      return by_blocks(slicing::reasons::kCluster, false);
    if (auto cheap = is_saved ? std::nullopt : by_cost()) {
      kernel_.was_routed_by_cost.store(true, std::memory_order_relaxed);
      return std::move(*cheap);
    }
    if (auto meanwhile = is_saved ? std::nullopt : unless_quickly_rewritten()) return std::move(*meanwhile);
    const slicing::OrRefusal<RewrittenPtx>& plain = kernel_.companions.plain_form(is_saved);
    if (plain)
      return with_wave(
          [&](std::uint32_t resident) { return by_threads(plain->manifest, resident, is_saved); });
    return by_blocks(slicing::Reason::of(plain.error()), true);
  }

 private:
  // Checkpoints are told of each unsliced launch, and their lock comes before the kernel's.
  OriginalKernel& unlocked() {
    loading_.reset();
    lock_.unlock();
    return original_;
  }

  bool may_load() {
    return static_cast<bool>(loading_.emplace(*terms_.waiters, original_.context()->handle));
  }

  // After a fault every driver call fails, which does not show that this kernel cannot be sliced. So the
  // launch is then routed as invalid, and the program gets the driver's error.
  Route unsliced_unless_faulted(const slicing::Refusal& refusal) {
    OriginalKernel& kernel = unlocked();
    if (!kernel.has_stats(refusal.code) && kernel.context()->has_faulted()) return {};
    return unsliced(kernel, slicing::Reason::of(refusal));
  }

  // Calls `choose` with the number of blocks in a wave, unless the driver would reject the launch.
  template <class Choose>
  std::invoke_result_t<Choose, std::uint32_t> with_wave(const Choose& choose) {
    const auto resident = original_.resident_blocks(launch_);
    if (!resident)
      return unsliced_unless_faulted(
          slicing::reasons::kDriverError.because(resident.error().message).value());
    if (*resident == 0 || (launch_.cooperative && launch_.block_count() > *resident)) return {};
    return choose(*resident);
  }

  // Returns a route that needs no rewrite, if the launch or each of its blocks is provably short.
  std::optional<Route> by_cost() {
    if (terms_.slicing.mode != run_folder::Slicing::Mode::Timed || original_.is_relocated())
      return std::nullopt;
    const std::optional<rewrite::Work> work = kernel_.cost.work(launch_);
    if (!work || !original_.stats(nullptr).is_bound_trusted()) return std::nullopt;
    return with_wave([&](std::uint32_t resident) { return by_time(*work, resident); });
  }

  std::optional<Route> by_time(const rewrite::Work& work, std::uint32_t resident) {
    const Duration length = terms_.slicing.length;
    const auto is_within = [&](Duration limit, std::uint64_t blocks) {
      const rewrite::TimeBound time = kernel_.cost.time(work, launch_, blocks, resident);
      return time.usual <= limit && time.over_bus <= slicing::kUngatedMargin * length;
    };
    // A driver that batches may run dozens of whole launches under one limit of the watchdog.
    const Duration longest_whole =
        original_.context()->batches ? length / kWholeLaunchesInBatchedSlice : length;
    if (terms_.may_run_whole && is_within(longest_whole, launch_.block_count()))
      return Route{.method = Method::Whole, .stats = &original_.stats(nullptr)};
    // A few waves of a kernel that needs no safepoint run whole too, which by_threads() finds out.
    if (terms_.may_run_whole && original_.is_provably_short(launch_)) return std::nullopt;
    // The last wave of a slice may start just before its end.
    if (is_within(slicing::longest_allowed(length) - length,
                  std::min<std::uint64_t>(resident, launch_.block_count())))
      return gate_by_choice(kBlocksSeemedShort, resident);
    return std::nullopt;
  }

  // Gates a launch of several waves if its kernel takes too long to rewrite. One of its blocks may be long,
  // so that is not done where a watchdog or --strict would then end the program.
  std::optional<Route> unless_quickly_rewritten() {
    if (!may_gate_ || terms_.strict || terms_.slicing.mode != run_folder::Slicing::Mode::Timed ||
        !original_.module_cubin() || kernel_.companions.rewrites_within(kTrialBudget) ||
        original_.context()->may_have_watchdog() || !original_.stats(nullptr).is_bound_trusted())
      return std::nullopt;
    return with_wave([&](std::uint32_t resident) {
      return launch_.block_count() > resident ? gate_by_choice(kSlowToRewrite, resident) : std::nullopt;
    });
  }

  // Returns nothing if no gated copy can run the launch now, since a companion can take its place.
  std::optional<Route> gate_by_choice(const slicing::Reason& why, std::uint32_t resident) {
    // A checkpoint can hold a companion's job halfway, but not a gated one.
    if (original_.has_checkpoints()) return std::nullopt;
    if (!may_gate_ || launch_.cooperative || launch_.cluster || !kernel_.may_gate_by_choice)
      return std::nullopt;
    const auto& facts = kernel_.gated.facts();
    if (!facts || !*facts) return std::nullopt;
    const slicing::GridShape shape = {.grid = launch_.grid,
                                      .block = launch_.block,
                                      .resident_blocks = resident,
                                      .wave_time = (*facts)->wave_time};
    auto gated = kernel_.gated.prepare(launch_, shape, terms_.slicing.length, [this] { return may_load(); });
    loading_.reset();
    if (!gated) {
      log_debug("{}: cannot be gated: {}", original_.identity()->name, gated.error().reason);
      kernel_.may_gate_by_choice = is_passing(gated.error().code);
    }
    if (!gated || !gated->copy) return std::nullopt;
    return Route{.method = Method::Blocks,
                 .stats = &original_.stats(nullptr),
                 .facts = &**facts,
                 .why_not_threads = why,
                 .blocks = std::move(*gated)};
  }

  Route by_threads(const slicing::Manifest& plain, std::uint32_t resident, bool is_saved) {
    if (terms_.may_run_whole && plain.safepoints.empty() && !is_saved && !original_.is_relocated()) {
      run_folder::KernelStats& stats = original_.stats(nullptr);
      if (launch_.block_count() <= short_waves(plain, stats, terms_.slicing.length) * resident)
        return {.method = Method::Whole, .stats = &stats};
    }
    auto companion =
        kernel_.companions.prepare(launch_, resident, plain, is_saved, [this] { return may_load(); });
    loading_.reset();
    if (companion)
      return {
          .method = Method::Threads, .stats = &original_.stats(nullptr), .threads = std::move(*companion)};
    if (!companion.error())
      return {.method = Method::Threads,
              .stats = &original_.stats(nullptr),
              .unloaded = std::make_shared<slicing::Manifest>(plain)};
    const slicing::Refusal& refusal = *companion.error();
    if (!may_gate_ || is_passing(refusal.code) || !has_cubin()) return unsliced_unless_faulted(refusal);
    return by_blocks(kernel_.gated.keep(refusal), false);
  }

  bool has_cubin() { return !kernel_.gated.facts() || kernel_.gated.facts()->has_value(); }

  // `why` says why `threads` cannot be used, and `is_lasting` that this holds for every launch.
  Route by_blocks(const slicing::Reason& why, bool is_lasting) {
    if (is_passing(why.code)) return unsliced(unlocked(), why);
    if (!original_.module_cubin() && is_lasting) return never_sliced(unlocked(), why);
    if (!may_gate_ || !has_cubin()) return unsliced(unlocked(), why);
    const auto& facts = kernel_.gated.facts();
    if (!facts) {
      const slicing::Refusal refusal = slicing::refusal_of_both(why, facts.error());
      return (is_lasting ? never_sliced : unsliced)(unlocked(), slicing::Reason::of(refusal));
    }
    return with_wave([&](std::uint32_t resident) { return gate(why, facts->value(), resident); });
  }

  Route gate(const slicing::Reason& why, const machine_code::KernelFacts& facts, std::uint32_t resident) {
    const OriginalKernel::Attributes& attributes = original_.attributes();
    slicing::GridShape shape = {.grid = launch_.grid, .block = launch_.block, .resident_blocks = resident};
    if (launch_.cluster || attributes.needs_clusters)
      shape.cluster = launch_.cluster.value_or(attributes.required_cluster);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (shape.cluster[axis] == 0 || shape.grid[axis] % shape.cluster[axis] != 0)
        return unsliced(unlocked(), why);
    }
    const Duration length = terms_.slicing.length;
    const bool is_bounded = facts.wave_time && original_.stats(nullptr).is_bound_trusted();
    if (is_bounded) shape.wave_time = facts.wave_time;
    if (terms_.may_run_whole && is_bounded && shape.wave_time <= length &&
        launch_.block_count() <= shape.sure_blocks(length))
      return as_original(nullptr, facts, shape.sure_blocks(length));
    // One wave cannot be cut. As a job it can still be paused before its start, and watched for --strict.
    if (launch_.cooperative) return unsliced(unlocked(), why);
    if (terms_.may_run_whole && !terms_.strict && launch_.block_count() <= resident)
      return as_original(&why, facts, resident);

    auto gated = kernel_.gated.prepare(launch_, shape, length, [this] { return may_load(); });
    loading_.reset();
    if (!gated) return unsliced_unless_faulted(slicing::refusal_of_both(why, gated.error()));
    return {.method = Method::Blocks,
            .stats = &original_.stats(nullptr),
            .facts = &facts,
            .why_not_threads = why,
            .blocks = std::move(*gated)};
  }

  // Routes a launch that is too small to cut, and remembers that for others like it. `why` is null if it is
  // provably short.
  Route as_original(const slicing::Reason* why, const machine_code::KernelFacts& facts,
                    std::uint64_t most_blocks) {
    const bool is_remembered = is_plain(launch_) && !original_.has_checkpoints();
    const SmallLaunches small = {launch_.threads_per_block(), launch_.dynamic_shared_bytes, most_blocks,
                                 &(is_remembered ? original_ : unlocked()).stats(why), &facts};
    if (is_remembered) kernel_.small_launches.store(original_.attribute_version(), small);
    return route_of(small);
  }

  Kernel& kernel_;
  OriginalKernel& original_;
  const Launch& launch_;
  const LaunchTerms& terms_;
  bool may_gate_;
  std::unique_lock<std::recursive_mutex> lock_;
  driver::ContextScope scope_;
  std::optional<Waiters::Loading> loading_;
};

}  // namespace

const slicing::Reason* obstacle_to(const Launch& launch, const LaunchTerms& terms) {
  return terms.slicing.mode == run_folder::Slicing::Mode::Off ? &slicing::reasons::kOff : launch.obstacle;
}

Route choose_method(Kernel& kernel, const Launch& launch, const LaunchTerms& terms) {
  OriginalKernel& original = kernel.original;
  if (const slicing::Reason* obstacle = obstacle_to(launch, terms)) return unsliced(original, *obstacle);
  if (auto known = remembered_route(kernel, launch, terms)) return std::move(*known);
  if (!original.identity()->module) return never_sliced(original, slicing::reasons::kUnseenModule);
  if (original.is_foreign()) return {};
  const bool is_saved = kernel.companions.adopt_saved_code();
  // Only a companion can resume a checkpoint's job, or find the variables that checkpoints have moved.
  const bool needs_companion = is_saved || original.is_relocated();
  if (const auto library = original.closed_library(); library && !needs_companion)
    return never_sliced(original, slicing::Reason::of(image::closed_library_refusal(*library)));
  return Choice(kernel, launch, terms, !needs_companion).make(is_saved);
}

Route choose_method_again(Kernel& kernel, const Launch& launch, LaunchTerms terms, const Route& earlier) {
  terms.may_run_whole = false;
  return Choice(kernel, launch, terms, earlier.method == Method::Blocks || !kernel.original.has_checkpoints())
      .make(false);
}

}  // namespace longhaul::runtime
