// The rewritten forms of one kernel in one context, and the choice of the one that suits a launch.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <tuple>

#include "runtime/kernels/original_kernel.h"
#include "runtime/slicers/threads/companion.h"
#include "slicing/slice_plan.h"

namespace longhaul::runtime {

// A companion that is ready for one launch.
struct CompanionLaunch {
  std::shared_ptr<const Companion> companion;
  slicing::JobShape shape;
};

// For every call but unload(), the caller must hold the original's lock and make its context current, and the
// original must have accepted the launch. Refusals are cached too, and last until unload().
class CompanionCache {
 public:
  // `original` must outlive the cache. `checkpoints` may be null.
  CompanionCache(OriginalKernel& original, CheckpointHooks* checkpoints, bool stress)
      : original_(original), checkpoints_(checkpoints), stress_(stress) {}

  // Returns whether the current launch carries on another process's job, and if so takes that job's code.
  bool adopt_saved_code();
  // Rewrites the kernel with no regard to any launch, and loads nothing. With `is_saved`, it returns the
  // adopted code.
  const slicing::OrRefusal<RewrittenPtx>& plain_form(bool is_saved) { return rewritten({.saved = is_saved}); }
  // Chooses and loads the companion for a launch. `plain` is the manifest of plain_form(), and
  // `resident_blocks` is that of the original.
  tl::expected<CompanionLaunch, const slicing::Refusal*> prepare(const Launch& launch,
                                                                 std::uint32_t resident_blocks,
                                                                 const slicing::Manifest& plain,
                                                                 bool is_saved);

  // No job may be using a companion.
  void unload();

 private:
  // The rewriter's options that differ between launches.
  struct Variant {
    bool batch = false;
    std::uint32_t stack_bytes = rewrite::Options{}.stack_bytes;
    bool saved = false;  // The code came from a checkpoint, and was not rewritten here.
    slicing::Tailoring tailoring;

    auto operator<=>(const Variant&) const = default;
  };

  Variant variant_for(const slicing::JobShape& shape, const slicing::Manifest& plain);
  Variant tailored(Variant variant, const slicing::JobShape& shape, const slicing::Manifest& plain);
  std::uint32_t register_cap();
  slicing::OrRefusal<RewrittenPtx>& rewritten(Variant variant);
  const slicing::OrRefusal<std::shared_ptr<Companion>>& loaded(Variant variant);
  const slicing::OrRefusal<Occupancy>& occupancy_of(Companion& companion, const slicing::JobShape& shape);

  OriginalKernel& original_;
  CheckpointHooks* checkpoints_;
  bool stress_;

  std::map<Variant, slicing::OrRefusal<RewrittenPtx>> rewritten_;
  std::map<Variant, slicing::OrRefusal<std::shared_ptr<Companion>>> loaded_;
  std::map<Variant, slicing::Tailoring> tailorings_;
  // The key is a companion, the size of a block, and its dynamic shared memory.
  Cached<std::map<std::tuple<const Companion*, std::uint32_t, std::uint32_t>, slicing::OrRefusal<Occupancy>>>
      occupancies_;
};

}  // namespace longhaul::runtime
