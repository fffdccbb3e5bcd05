// Rewrites and loads the companions of one kernel in one context, and chooses the one that suits a launch.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/device/passing.h"
#include "runtime/kernels/original_kernel.h"
#include "runtime/slicers/threads/companion.h"
#include "slicing/slice_plan.h"

namespace longhaul::runtime {

// A companion that is ready for one launch.
struct CompanionLaunch {
  std::shared_ptr<const Companion> companion;
  slicing::JobShape shape;
  std::vector<CUlaunchAttribute> attributes;  // Each slice is launched with these.
  std::uint32_t stack_bytes =
      0;  // A recursive kernel has the depth of this native stack. It is zero for others.
};

// For plain_form() and prepare(), the caller must hold the original's lock and make its context current, and
// OriginalKernel::accepts() must have returned true. Refusals stay valid until unload(). They are cached too,
// except that a passing failure (device/passing.h) is tried again at the next call.
class CompanionCache {
 public:
  // `original` must outlive the cache. `checkpoints` may be null.
  CompanionCache(OriginalKernel& original, CheckpointHooks* checkpoints, bool stress)
      : original_(original), checkpoints_(checkpoints), stress_(stress) {}

  // Returns whether the current launch resumes a job from a checkpoint, and if so caches that job's code. The
  // caller must not hold the original's lock.
  bool adopt_saved_code();
  // Returns the kernel as rewritten with default options, and loads nothing. With `is_saved`, it returns the
  // checkpoint's code instead.
  const slicing::OrRefusal<RewrittenPtx>& plain_form(bool is_saved) { return rewritten({.saved = is_saved}); }
  // Makes plain_form(), unless its trial compilations take over `budget`. Returns false if they did, now or
  // earlier, and the form has not been made since. The trials so far are kept for the next attempt.
  bool rewrites_within(Duration budget);
  // Chooses and loads the companion for a launch. `plain` is the manifest of plain_form(). `resident_blocks`
  // is how many blocks of the original the device holds at once. `may_load` is called before anything is
  // loaded. If it returns false, a less suitable companion that is loaded is used, or else the error is null.
  tl::expected<CompanionLaunch, const slicing::Refusal*> prepare(const Launch& launch,
                                                                 std::uint32_t resident_blocks,
                                                                 const slicing::Manifest& plain,
                                                                 bool is_saved,
                                                                 const std::function<bool()>& may_load);
  // Loads a companion that suits any launch, unless one has been launched.
  void preload(const slicing::Manifest& plain);

  // Call this only when no job is using one of the companions.
  void unload();

 private:
  // The rewriter's options that differ between launches.
  struct Variant {
    bool batch = false;
    std::uint32_t stack_bytes = rewrite::Options{}.stack_bytes;
    bool saved = false;  // The code came from a checkpoint, and was not rewritten here.
    slicing::Tailoring tailoring;
    std::uint32_t constant_set = 0;  // See Launch::constant_set.

    auto operator<=>(const Variant&) const = default;
  };

  // Caches results by their key. A passing failure is not cached, but is kept so that it can be referred to.
  template <class Key, class Value>
  struct Outcomes {
    bool contains(const Key& key) const { return lasting.contains(key); }

    template <class Make>
    slicing::OrRefusal<Value>& find_or(const Key& key, const Make& make) {
      if (const auto known = lasting.find(key); known != lasting.end()) return known->second;
      slicing::OrRefusal<Value> made = make();
      if (made || !is_passing(made.error().code)) return lasting.emplace(key, std::move(made)).first->second;
      return passing.try_emplace(made.error().code, made).first->second;
    }

    std::map<Key, slicing::OrRefusal<Value>> lasting;
    std::map<std::string, slicing::OrRefusal<Value>> passing;  // This has the first failure with each code.
  };

  Variant basic_variant(const slicing::Manifest& plain, std::uint32_t constant_set) const;
  bool is_loaded_for(Variant variant, const slicing::JobShape& shape, const slicing::Manifest& plain) const;
  std::optional<Variant> loaded_variant(Variant variant, const slicing::JobShape& shape,
                                        const slicing::Manifest& plain);
  Variant variant_for(Variant variant, const slicing::JobShape& shape, const slicing::Manifest& plain);
  Variant tailored(Variant variant, const slicing::JobShape& shape, const slicing::Manifest& plain);
  std::uint32_t register_cap();
  slicing::OrRefusal<RewrittenPtx>& rewritten(Variant variant);
  // No trial is compiled once `gives_up` returns true.
  slicing::OrRefusal<RewrittenPtx> rewrite_now(Variant variant, const std::function<bool()>& gives_up = {});
  const slicing::OrRefusal<std::shared_ptr<Companion>>& loaded(Variant variant);
  slicing::OrRefusal<std::shared_ptr<Companion>> load_and_bind(Variant variant);
  const slicing::OrRefusal<Occupancy>& occupancy_of(Companion& companion, const slicing::JobShape& shape);

  OriginalKernel& original_;
  CheckpointHooks* checkpoints_;
  bool stress_;
  bool has_given_up_ = false;

  Outcomes<Variant, RewrittenPtx> rewritten_;
  Outcomes<Variant, std::shared_ptr<Companion>> loaded_;
  // This has every companion whose module is loaded, even if binding it failed.
  std::map<Variant, std::shared_ptr<Companion>> companions_;
  std::map<Variant, slicing::Tailoring> tailorings_;
  // The key is a companion, the size of a block, and its dynamic shared memory.
  Cached<Outcomes<std::tuple<const Companion*, std::uint32_t, std::uint32_t>, Occupancy>> occupancies_;
};

}  // namespace longhaul::runtime
