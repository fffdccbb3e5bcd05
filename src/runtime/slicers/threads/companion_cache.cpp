#include "runtime/slicers/threads/companion_cache.h"

#include <algorithm>
#include <optional>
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
    rewritten_.lasting.try_emplace({.saved = true}, RewrittenPtx{code->text, std::move(*manifest)});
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
  const Variant basic = basic_variant(plain, launch.constant_set);
  std::optional<Variant> variant = Variant{.saved = true};
  if (!is_saved)
    variant = is_loaded_for(basic, shape, plain) || may_load() ? variant_for(basic, shape, plain)
                                                               : loaded_variant(basic, shape, plain);
  if (!variant) return tl::unexpected(nullptr);
  const auto& companion = loaded(*variant);
  if (!companion) return tl::unexpected(&companion.error());
  // Growing the context's local memory again waits as a load does.
  if (StackLimit& stack = original_.context()->stack; !stack.fits((*companion)->local_bytes())) {
    if (!is_saved && !may_load()) return tl::unexpected(nullptr);
    stack.fit_companion((*companion)->local_bytes());
  }
  const auto& occupancy = occupancy_of(**companion, shape);
  if (!occupancy) return tl::unexpected(&occupancy.error());
  shape.resident_blocks = std::max(shape.resident_blocks, occupancy->blocks * shape.multiprocessors);
  shape.lingering_blocks = occupancy->one_warp_blocks * shape.multiprocessors;
  return CompanionLaunch{*companion, shape, launch.slice_attributes(),
                         plain.recursive ? variant->stack_bytes : 0};
}

void CompanionCache::preload(const slicing::Manifest& plain) {
  if (loaded_.lasting.empty()) loaded(basic_variant(plain, 0));
}

CompanionCache::Variant CompanionCache::basic_variant(const slicing::Manifest& plain,
                                                      std::uint32_t constant_set) const {
  Variant variant = {.constant_set = plain.constants.empty() ? 0 : constant_set};
  if (plain.recursive)
    variant.stack_bytes = std::max(variant.stack_bytes, original_.context()->stack.native_bytes());
  return variant;
}

// Returns whether variant_for() would load nothing, and return a variant that is loaded.
bool CompanionCache::is_loaded_for(Variant variant, const slicing::JobShape& shape,
                                   const slicing::Manifest& plain) const {
  if (plain.can_batch && slicing::wants_batch(shape)) {
    const auto batched = loaded_.lasting.find(
        {.batch = true, .stack_bytes = variant.stack_bytes, .constant_set = variant.constant_set});
    if (batched == loaded_.lasting.end()) return false;
    variant.batch = batched->second.has_value();
  }
  return tailorings_.contains(variant);
}

// Returns a variant that is loaded and can run the launch, if there is one.
std::optional<CompanionCache::Variant> CompanionCache::loaded_variant(Variant variant,
                                                                      const slicing::JobShape& shape,
                                                                      const slicing::Manifest& plain) {
  if (tailorings_.contains(variant)) return tailored(variant, shape, plain);
  return loaded_.contains(variant) ? std::optional(variant) : std::nullopt;
}

CompanionCache::Variant CompanionCache::variant_for(Variant variant, const slicing::JobShape& shape,
                                                    const slicing::Manifest& plain) {
  variant.batch =
      plain.can_batch && slicing::wants_batch(shape) &&
      loaded({.batch = true, .stack_bytes = variant.stack_bytes, .constant_set = variant.constant_set})
          .has_value();
  return tailored(variant, shape, plain);
}

// Adds to `variant` the tailoring (rewrite/resume/tailor.h) that suits the launch. Only a variant's first
// launch may load modules, since loading can wait for other kernels, and a program that has warmed a kernel
// up expects no such wait. So that launch loads two companions: one for its block size, and one for any.
CompanionCache::Variant CompanionCache::tailored(Variant variant, const slicing::JobShape& shape,
                                                 const slicing::Manifest& plain) {
  const auto with = [&](const std::array<std::uint32_t, 3>& block, const slicing::Tailoring& tailoring) {
    Variant result = variant;
    result.tailoring = {block, tailoring.copies_body};
    return result;
  };
  auto known = tailorings_.find(variant);
  if (known == tailorings_.end()) {
    const std::uint32_t cap = register_cap();
    slicing::Tailoring wanted =
        slicing::tailoring(plain, shape, cap - std::min(cap, original_.attributes().registers));
    const Variant for_any = with({}, wanted);
    const bool is_loaded = loaded(for_any).has_value();
    if (!loaded_.contains(for_any)) return for_any;  // The failure may pass, so nothing is settled yet.
    if (!is_loaded || !loaded(with(wanted.block, wanted))) wanted = {};
    known = tailorings_.emplace(variant, wanted).first;
  }
  const slicing::Tailoring& tailoring = known->second;
  return with(shape.block == tailoring.block ? tailoring.block : slicing::Tailoring{}.block, tailoring);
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
  return rewritten_.find_or(variant, [&] { return rewrite_now(variant); });
}

bool CompanionCache::rewrites_within(Duration budget) {
  if (rewritten_.contains({})) return true;
  if (has_given_up_) return false;
  // The unchanged kernel is compiled first in every run. One more is always allowed, so that each run
  // advances.
  const TimePoint began = steady_now();
  int compilations = 0;
  auto made =
      rewrite_now({}, [&] { return has_given_up_ = ++compilations > 2 && steady_now() - began >= budget; });
  if (!has_given_up_) rewritten_.find_or({}, [&] { return std::move(made); });
  return !has_given_up_;
}

slicing::OrRefusal<RewrittenPtx> CompanionCache::rewrite_now(Variant variant,
                                                             const std::function<bool()>& gives_up) {
  const auto step = original_.preparing();
  std::optional<slicing::Refusal> setback;
  const Context& context = *original_.context();
  const std::string& name = original_.identity()->name;
  auto result = original_.module_ptx().and_then([&](ModulePtx* ptx) {
    rewrite::Options options = ptx->options_for(context.target);
    options.stress = stress_;
    options.batch = variant.batch;
    options.tailoring = variant.tailoring;
    options.max_registers = register_cap();
    options.stack_bytes = variant.stack_bytes;
    options.bind_literals = original_.is_relocated();
    if (!context.compiler.empty()) {
      options.assemble = [&](const std::string& text) -> std::optional<std::string> {
        if (gives_up && gives_up()) return std::nullopt;
        auto cubin = jit_assemble(context.api, text, ptx->jit_options());
        log_debug("{}: trial assembly: {}", name,
                  cubin ? fmt::format("{} bytes, {}", cubin->size(), hash_bytes(*cubin).hex())
                        : cubin.error().message);
        if (cubin) return std::move(*cubin);
        // A lack of memory, or PTX that does not suit this driver, is a truer reason than the rewriter's.
        const slicing::Reason why = reason_for(cubin.error().result, ptx->reason_if_rejected());
        if (why.code != slicing::codes::kJitFailed) setback = why.because(cubin.error().message).value();
        return std::nullopt;
      };
    }
    return ptx->rewritten(name, std::move(options), context.compiler);
  });
  if (!result) log_debug("{}: not rewritten: {}", name, result.error().reason);
  if (result || !setback) return result;
  return tl::unexpected(*setback);
}

const slicing::OrRefusal<std::shared_ptr<Companion>>& CompanionCache::loaded(Variant variant) {
  return loaded_.find_or(variant, [&] {
    auto result = load_and_bind(variant);
    if (!result) log_debug("{}: no companion: {}", original_.identity()->name, result.error().reason);
    return result;
  });
}

slicing::OrRefusal<std::shared_ptr<Companion>> CompanionCache::load_and_bind(Variant variant) {
  slicing::OrRefusal<RewrittenPtx>& source = rewritten(variant);
  if (!source) return tl::unexpected(source.error());
  const auto step = original_.preparing();
  Context& context = *original_.context();
  ModulePtx& ptx = **original_.module_ptx();
  if (!companions_.contains(variant)) {
    auto companion = Companion::load(context.api, ptx, *source, checkpoints_ != nullptr);
    if (!companion) return companion;
    companions_.emplace(variant, std::move(*companion));
    std::string().swap(source->text);  // Only the manifest is needed from here on.
  }
  const std::shared_ptr<Companion>& companion = companions_.at(variant);
  return companion->bind(context, *original_.identity()->module, ptx).map([&] { return companion; });
}

const slicing::OrRefusal<Occupancy>& CompanionCache::occupancy_of(Companion& companion,
                                                                  const slicing::JobShape& shape) {
  const auto fit = [&] {
    const std::uint32_t shared_bytes = launched_shared_bytes(companion.manifest(), shape);
    auto occupancy = companion.fit(shape.threads_per_block(), shared_bytes, original_.attributes().hints);
    const Occupancy shown = occupancy.value_or(Occupancy{});
    log_debug(
        "{}: with {} threads and {} dynamic shared bytes, a multiprocessor holds {} original blocks, or {} "
        "of "
        "the companion and {} of one warp",
        original_.identity()->name, shape.threads_per_block(), shared_bytes,
        shape.resident_blocks / shape.multiprocessors, shown.blocks, shown.one_warp_blocks);
    return occupancy;
  };
  return occupancies_.at_or_empty(original_.occupancy_version())
      .find_or({&companion, shape.threads_per_block(), shape.dynamic_shared_bytes}, fit);
}

void CompanionCache::unload() {
  const auto lock = original_.lock();
  const driver::ContextScope scope(original_.context()->api, original_.context()->handle);
  for (const auto& [variant, companion] : companions_) {
    if (scope.status() == CUDA_SUCCESS) companion->unload();
  }
  occupancies_ = {};
  companions_.clear();
  loaded_ = {};
  tailorings_.clear();
  rewritten_ = {};
}

}  // namespace longhaul::runtime
