#include "runtime/slicers/blocks/gated_copies.h"

#include "base/log.h"
#include "runtime/device/passing.h"
#include "runtime/slicers/blocks/gate_verdict.h"

namespace longhaul::runtime {

const slicing::OrRefusal<GatedCopies::Facts>& GatedCopies::facts() {
  if (facts_) return *facts_;
  ModuleCubin* cubin = original_.module_cubin();
  if (!cubin) return facts_.emplace(Facts());
  const std::string& name = original_.identity()->name;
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
  const std::uint64_t blocks = launch.block_count();
  const bool needs_remap = blocks > slicing::kMostGatedBlocks;
  shape.is_remapped = facts().value().value().can_remap && blocks > shape.spare_blocks(length);
  if (needs_remap && !shape.is_remapped)
    return slicing::reasons::kGridTooLarge.because(fmt::format("it has {} blocks", blocks));

  const std::uint32_t constant_set = has_constants_ ? launch.constant_set : 0;
  auto copy = loaded({shape.is_remapped, constant_set}, may_load);
  // The other form of the copy is slower for this launch, but better than waiting.
  const auto other = copies_.find({!shape.is_remapped, constant_set});
  if (copy && !*copy && !needs_remap && other != copies_.end() && other->second) {
    shape.is_remapped = !shape.is_remapped;
    copy = other->second;
  }
  if (!copy) return tl::unexpected(copy.error());
  if (!*copy) return GatedLaunch{};

  FunctionSettings& settings = (*copy)->settings();
  if (const auto allowed = settings.allow_shared(launch.dynamic_shared_bytes); !allowed)
    return tl::unexpected(allowed.error());
  if (const auto applied = settings.apply(original_.attributes().hints); !applied)
    return slicing::reasons::kDriverError.because(applied.error().message);
  Launch with_cluster = launch;
  if (original_.attributes().needs_clusters) with_cluster.cluster = shape.cluster;
  return GatedLaunch{std::move(*copy), shape, with_cluster.slice_attributes()};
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

slicing::OrRefusal<std::shared_ptr<GatedCopy>> GatedCopies::load(bool remaps,
                                                                 const std::function<bool()>& may_load) {
  const Context& context = *original_.context();
  if (!cubins_.contains(remaps)) {
    if (const auto verdict = gate_verdict(context, facts().value().value().sm); !verdict)
      return slicing::reasons::kGateTestFailed.because(verdict.error().message);
    const auto assemble = [&](const std::string& ptx, std::uint32_t sm) {
      return assemble_for(context.api, ptx, sm);
    };
    auto cubin =
        original_.module_cubin()->gated(original_.identity()->name, remaps, assemble, context.compiler);
    if (!cubin) return tl::unexpected(cubin.error());
    cubins_[remaps] = std::move(*cubin);
  }
  if (!may_load()) return nullptr;
  return GatedCopy::load(original_, cubins_[remaps]);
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
