#include "runtime/slicers/blocks/gated_copies.h"

#include <utility>

#include "base/log.h"
#include "runtime/device/passing.h"
#include "runtime/slicers/blocks/gate_verdict.h"

namespace longhaul::runtime {

const slicing::OrRefusal<GatedCopies::Facts>& GatedCopies::facts() {
  if (facts_) return *facts_;
  ModuleCubin* cubin = original_.module_cubin();
  if (!cubin) return facts_.emplace(Facts());
  const std::string& name = original_.identity()->name;
  const auto step = original_.preparing();
  auto described = cubin->describe(name);
  if (!described) {
    log_debug("{}: cannot be gated: {}", name, described.error().reason);
    return facts_.emplace(tl::unexpected(described.error()));
  }
  log_debug("{}: its machine code {} be remapped, and a wave takes {}", name,
            described->can_remap ? "can" : "cannot",
            described->wave_time ? "at most " + format_duration(*described->wave_time) : "any time");
  return facts_.emplace(std::move(*described));
}

slicing::OrRefusal<GatedLaunch> GatedCopies::prepare(const Launch& launch, slicing::GridShape shape,
                                                     Duration length, const std::function<bool()>& may_load) {
  const machine_code::KernelFacts& known = facts().value().value();
  const std::uint64_t blocks = launch.block_count();
  const bool needs_remap = blocks > slicing::kMostGatedBlocks;
  if (needs_remap && !known.can_remap)
    return slicing::reasons::kGridTooLarge.because(fmt::format("it has {} blocks", blocks));
  if (const auto verdict = test_gate(known.sm); !verdict)
    return slicing::reasons::kGateTestFailed.because(verdict.error().message);

  const auto form = [&] { return shape.is_remapped ? slicing::kGatedAndRemapped : slicing::kGated; };
  shape.is_remapped = known.can_remap && blocks > shape.spare_blocks(length);
  auto copy = ready(form(), launch, may_load);
  if (copy && !*copy && known.can_remap && !needs_remap) {
    // The other form is slower for this launch, but if it is loaded that is better than waiting.
    shape.is_remapped = !shape.is_remapped;
    if (copies_.contains({form(), has_constants_ ? launch.constant_set : 0}))
      copy = ready(form(), launch, may_load);
  }
  if (!copy) return tl::unexpected(copy.error());

  Launch with_cluster = launch;
  if (original_.attributes().needs_clusters) with_cluster.cluster = shape.cluster;
  GatedLaunch gated = {std::move(*copy), shape, with_cluster.slice_attributes(), nullptr, known.may_wait};
  // Only one copy's __constant__ variables are mirrored.
  const auto boxes =
      gated.copy && shape.is_remapped && !has_constants_ ? shape.ungated_boxes(length) : std::nullopt;
  if (boxes) gated.ungated = ready(boxes->form, launch, may_load).value_or(nullptr);
  if (gated.ungated) gated.shape.ungated = boxes;
  return gated;
}

// Only the first call may have to wait for the test, and the later ones must be fast.
Result<void> GatedCopies::test_gate(std::uint32_t sm) {
  if (std::exchange(has_tested_gate_, true)) return gate_verdict(*original_.context(), sm);
  const auto step = original_.preparing();
  return gate_verdict(*original_.context(), sm);
}

// Does as loaded(), and gives the copy the original's attributes.
slicing::OrRefusal<std::shared_ptr<GatedCopy>> GatedCopies::ready(slicing::CopyForm form,
                                                                  const Launch& launch,
                                                                  const std::function<bool()>& may_load) {
  auto copy = loaded({form, has_constants_ ? launch.constant_set : 0}, may_load);
  if (!copy || !*copy) return copy;
  FunctionSettings& settings = (*copy)->settings();
  if (const auto allowed = settings.allow_shared(launch.dynamic_shared_bytes); !allowed)
    return tl::unexpected(allowed.error());
  if (const auto applied = settings.apply(original_.attributes().hints); !applied)
    return slicing::reasons::kDriverError.because(applied.error().message);
  return copy;
}

// Returns null if the copy may not be loaded now.
slicing::OrRefusal<std::shared_ptr<GatedCopy>> GatedCopies::loaded(Variant variant,
                                                                   const std::function<bool()>& may_load) {
  if (const auto known = copies_.find(variant); known != copies_.end()) return known->second;
  auto copy = load(variant.first, may_load);
  if (!copy) log_debug("{}: no gated copy: {}", original_.identity()->name, copy.error().reason);
  if (copy ? !*copy : is_passing(copy.error().code)) return copy;
  cubins_.erase(variant.first);
  if (copy && (*copy)->constants().empty()) {
    has_constants_ = false;
    variant.second = 0;
  }
  return copies_.emplace(variant, std::move(copy)).first->second;
}

slicing::OrRefusal<std::shared_ptr<GatedCopy>> GatedCopies::load(slicing::CopyForm form,
                                                                 const std::function<bool()>& may_load) {
  const Context& context = *original_.context();
  if (!cubins_.contains(form)) {
    const auto step = original_.preparing();
    const auto assemble = [&](const std::string& ptx, std::uint32_t sm) {
      return assemble_for(context.api, ptx, sm);
    };
    auto cubin = original_.module_cubin()->copy(original_.identity()->name, form, assemble, context.compiler);
    if (!cubin) return tl::unexpected(cubin.error());
    cubins_[form] = std::move(*cubin);
  }
  if (!may_load()) return nullptr;
  const auto step = original_.preparing();
  return GatedCopy::load(original_, cubins_[form]);
}

void GatedCopies::unload() {
  const auto lock = original_.lock();
  const driver::ContextScope scope(original_.context()->api, original_.context()->handle);
  for (const auto& [variant, copy] : copies_) {
    if (copy && scope.status() == CUDA_SUCCESS) (*copy)->unload();
  }
  copies_.clear();
}

}  // namespace longhaul::runtime
