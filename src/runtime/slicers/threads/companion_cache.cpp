#include "runtime/slicers/threads/companion_cache.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

// Returns the dynamic shared memory that the plan will ask for, which includes the companion's scratch space.
std::uint32_t launched_shared_bytes(const slicing::Manifest& manifest, const slicing::JobShape& shape) {
  const std::vector<std::byte> parameters(manifest.parameter_bytes);
  return slicing::SlicePlan(manifest, shape, parameters)
      .next(0, run_folder::kDefaultSlice)
      .dynamic_shared_bytes;
}

}  // namespace

bool CompanionCache::adopt_saved_code() {
  const SlicerCode* code = checkpoints_ ? checkpoints_->saved_code() : nullptr;
  if (!code) return false;
  if (auto manifest = slicing::manifest_from_json(code->manifest)) {
    const auto lock = original_.lock();
    rewritten_.try_emplace({.saved = true}, RewrittenPtx{code->text, std::move(*manifest)});
  } else {
    checkpoints_->on_unreadable_code(manifest.error());
  }
  return true;
}

tl::expected<CompanionLaunch, const slicing::Refusal*> CompanionCache::prepare(
    const Launch& launch, std::uint32_t resident_blocks, const slicing::Manifest& plain, bool is_saved,
    const std::function<bool()>& may_load) {
  slicing::JobShape shape = {.grid = launch.grid,
                             .block = launch.block,
                             .dynamic_shared_bytes = launch.dynamic_shared_bytes,
                             .resident_blocks = resident_blocks,
                             .multiprocessors = original_.context()->limits.multiprocessors,
                             .cooperative = launch.cooperative};
  std::optional<Variant> variant = Variant{.saved = true};
  if (!is_saved)
    variant =
        is_loaded_for(shape, plain) || may_load() ? variant_for(shape, plain) : loaded_variant(shape, plain);
  if (!variant) return tl::unexpected(nullptr);
  const auto& companion = loaded(*variant);
  if (!companion) return tl::unexpected(&companion.error());
  const auto& occupancy = occupancy_of(**companion, shape);
  if (!occupancy) return tl::unexpected(&occupancy.error());
  shape.resident_blocks = std::max(shape.resident_blocks, occupancy->blocks * shape.multiprocessors);
  shape.lingering_blocks = occupancy->one_warp_blocks * shape.multiprocessors;
  return CompanionLaunch{*companion, shape};
}

void CompanionCache::preload(const slicing::Manifest& plain) {
  if (loaded_.empty()) loaded(basic_variant(plain));
}

CompanionCache::Variant CompanionCache::basic_variant(const slicing::Manifest& plain) const {
  Variant variant;
  if (plain.recursive)
    variant.stack_bytes = std::max(variant.stack_bytes, original_.context()->stack_bytes.load());
  return variant;
}

// Returns whether variant_for() would load nothing, and return a variant that is loaded.
bool CompanionCache::is_loaded_for(const slicing::JobShape& shape, const slicing::Manifest& plain) const {
  Variant variant = basic_variant(plain);
  if (plain.can_batch && slicing::wants_batch(shape)) {
    const auto batched = loaded_.find({.batch = true, .stack_bytes = variant.stack_bytes});
    if (batched == loaded_.end()) return false;
    variant.batch = batched->second.has_value();
  }
  return tailorings_.contains(variant);
}

// Returns a variant that is loaded and can run the launch, if there is one.
std::optional<CompanionCache::Variant> CompanionCache::loaded_variant(const slicing::JobShape& shape,
                                                                      const slicing::Manifest& plain) {
  const Variant variant = basic_variant(plain);
  if (tailorings_.contains(variant)) return tailored(variant, shape, plain);
  return loaded_.contains(variant) ? std::optional(variant) : std::nullopt;
}

CompanionCache::Variant CompanionCache::variant_for(const slicing::JobShape& shape,
                                                    const slicing::Manifest& plain) {
  Variant variant = basic_variant(plain);
  variant.batch = plain.can_batch && slicing::wants_batch(shape) &&
                  loaded({.batch = true, .stack_bytes = variant.stack_bytes}).has_value();
  return tailored(variant, shape, plain);
}

// Adds to `variant` the tailoring (rewrite/resume/tailor.h) that suits the launch. Only a variant's first
// launch may load modules, since loading can wait for other kernels, and a program that has warmed a kernel
// up expects no such wait. So that launch loads two companions: one for its block size, and one for any.
CompanionCache::Variant CompanionCache::tailored(Variant variant, const slicing::JobShape& shape,
                                                 const slicing::Manifest& plain) {
  const auto [known, is_new] = tailorings_.try_emplace(variant);
  slicing::Tailoring& tailoring = known->second;
  const auto with = [&](const std::array<std::uint32_t, 3>& block) {
    variant.tailoring = {block, tailoring.copies_body};
    return variant;
  };
  if (is_new) {
    const std::uint32_t cap = register_cap();
    tailoring = slicing::tailoring(plain, shape, cap - std::min(cap, original_.attributes().registers));
    if (!loaded(with({})) || !loaded(with(tailoring.block))) tailoring = {};
  }
  return with(shape.block == tailoring.block ? tailoring.block : slicing::Tailoring{}.block);
}

std::uint32_t CompanionCache::register_cap() {
  const DeviceLimits& limits = original_.context()->limits;
  const std::uint32_t registers = original_.attributes().registers;
  const std::uint32_t cap = slicing::register_cap(registers, limits.registers_per_multiprocessor,
                                                  limits.threads_per_multiprocessor);
  // The program's own cap on registers applies too, unless the original exceeds it because of launch bounds.
  const std::uint32_t asked =
      original_.module_ptx().map([](ModulePtx* ptx) { return ptx->jit_options().max_registers; }).value_or(0);
  return asked >= registers && asked > 0 ? std::min(cap, asked) : cap;
}

slicing::OrRefusal<RewrittenPtx>& CompanionCache::rewritten(Variant variant) {
  if (const auto known = rewritten_.find(variant); known != rewritten_.end()) return known->second;
  const Context& context = *original_.context();
  const std::string& name = original_.identity()->name;
  auto result = original_.module_ptx().and_then([&](ModulePtx* ptx) {
    rewrite::Options options = {.stress = stress_,
                                .batch = variant.batch,
                                .tailoring = variant.tailoring,
                                .fuse_multiply_add = ptx->jit_options().fuse_multiply_add,
                                .lockstep = context.target.sm < rewrite::kVolta,
                                .max_registers = register_cap(),
                                .stack_bytes = variant.stack_bytes,
                                .relocatable = ptx->is_linked(),
                                .bind_literals = original_.is_relocated()};
    if (!context.compiler.empty()) {
      options.assemble = [&](const std::string& text) -> std::optional<std::string> {
        auto cubin = jit_assemble(context.api, text, ptx->jit_options());
        log_debug("{}: trial assembly: {}", name,
                  cubin ? fmt::format("{} bytes, {}", cubin->size(), hash_bytes(*cubin).hex())
                        : cubin.error().message);
        return cubin ? std::optional(std::move(*cubin)) : std::nullopt;
      };
    }
    return ptx->rewritten(name, std::move(options), context.compiler);
  });
  if (!result) log_debug("{}: not rewritten: {}", name, result.error().reason);
  return rewritten_.emplace(variant, std::move(result)).first->second;
}

const slicing::OrRefusal<std::shared_ptr<Companion>>& CompanionCache::loaded(Variant variant) {
  if (const auto known = loaded_.find(variant); known != loaded_.end()) return known->second;
  const Identity& identity = *original_.identity();
  auto result = rewritten(variant).and_then([&](RewrittenPtx& source) {
    return Companion::load(*original_.context(), *identity.module, **original_.module_ptx(),
                           {std::move(source.text), source.manifest}, checkpoints_ != nullptr);
  });
  if (!result) log_debug("{}: no companion: {}", identity.name, result.error().reason);
  return loaded_.emplace(variant, std::move(result)).first->second;
}

const slicing::OrRefusal<Occupancy>& CompanionCache::occupancy_of(Companion& companion,
                                                                  const slicing::JobShape& shape) {
  const auto [known, is_new] =
      occupancies_.at_or_empty(original_.occupancy_version())
          .try_emplace({&companion, shape.threads_per_block(), shape.dynamic_shared_bytes});
  slicing::OrRefusal<Occupancy>& occupancy = known->second;
  if (!is_new) return occupancy;
  const std::uint32_t shared_bytes = launched_shared_bytes(companion.manifest(), shape);
  occupancy = companion.fit(shape.threads_per_block(), shared_bytes, original_.attributes().hints);
  const Occupancy shown = occupancy.value_or(Occupancy{});
  log_debug(
      "{}: with {} threads and {} dynamic shared bytes, a multiprocessor holds {} original blocks, or {} of "
      "the companion and {} of one warp",
      original_.identity()->name, shape.threads_per_block(), shared_bytes,
      shape.resident_blocks / shape.multiprocessors, shown.blocks, shown.one_warp_blocks);
  return occupancy;
}

void CompanionCache::unload() {
  const auto lock = original_.lock();
  const driver::ContextScope scope(original_.context()->api, original_.context()->handle);
  for (const auto& [variant, companion] : loaded_) {
    if (companion && scope.status() == CUDA_SUCCESS) (*companion)->unload();
  }
  occupancies_ = {};
  loaded_.clear();
  tailorings_.clear();
  rewritten_.clear();
}

}  // namespace longhaul::runtime
