// Makes and loads the gated copies of one kernel in one context, and chooses the one that suits a launch.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/slicers/blocks/gated_copy.h"
#include "slicing/block_plan.h"

namespace longhaul::runtime {

// A gated copy that is ready for one launch.
struct GatedLaunch {
  std::shared_ptr<const GatedCopy> copy;  // It is null if none could be loaded yet.
  slicing::GridShape shape;
  std::vector<CUlaunchAttribute> attributes;  // Each slice is launched with these.
  std::shared_ptr<const GatedCopy> ungated;   // It is set if `shape.ungated` is.
  bool may_wait = false;                      // See machine_code::KernelFacts.
};

// Except for unload(), the caller must hold the original's lock and make its context current, and
// OriginalKernel::accepts() must have returned true. Refusals are cached, unless they are passing ones.
class GatedCopies {
 public:
  using Facts = std::optional<machine_code::KernelFacts>;

  // `original` must outlive this object.
  explicit GatedCopies(OriginalKernel& original) : original_(original) {}

  // Returns no facts if the driver does not run the kernel from a cubin that is new enough.
  const slicing::OrRefusal<Facts>& facts();
  // Chooses and loads the copy for a launch of this shape, whose slices have this length. facts() must have
  // given some. `may_load` is called before anything is loaded.
  slicing::OrRefusal<GatedLaunch> prepare(const Launch& launch, slicing::GridShape shape, Duration length,
                                          const std::function<bool()>& may_load);

  // Returns a copy of a refusal of the `threads` method that lasts as long as this object.
  slicing::Reason keep(const slicing::Refusal& refusal) {
    return slicing::Reason::of(kept_.try_emplace(refusal.code, refusal).first->second);
  }

  // Call this only when no job is using one of the copies.
  void unload();

 private:
  // The number is the copy's Launch::constant_set.
  using Variant = std::pair<slicing::CopyForm, std::uint32_t>;

  slicing::OrRefusal<std::shared_ptr<GatedCopy>> ready(slicing::CopyForm form, const Launch& launch,
                                                       const std::function<bool()>& may_load);
  slicing::OrRefusal<std::shared_ptr<GatedCopy>> loaded(Variant variant,
                                                        const std::function<bool()>& may_load);
  slicing::OrRefusal<std::shared_ptr<GatedCopy>> load(slicing::CopyForm form,
                                                      const std::function<bool()>& may_load);
  Result<void> test_gate(std::uint32_t sm);

  OriginalKernel& original_;
  bool has_tested_gate_ = false;
  std::optional<slicing::OrRefusal<Facts>> facts_;
  std::map<Variant, slicing::OrRefusal<std::shared_ptr<GatedCopy>>> copies_;
  std::map<slicing::CopyForm, std::string>
      cubins_;  // These have been made, and wait until they may be loaded.
  std::map<std::string, slicing::Refusal> kept_;
  bool has_constants_ = true;  // It is cleared once a copy shows that there are none.
};

}  // namespace longhaul::runtime
