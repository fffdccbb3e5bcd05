#include "runtime/kernels/kernel.h"

#include <algorithm>

#include "base/log.h"
#include "runtime/kernels/tap.h"

namespace longhaul::runtime {
namespace {

// A grid is small if the device could run it in this many turns.
constexpr std::uint64_t kSmallGridWaves = 16;
// For a kernel with no safepoint: several times what rewrite::kLongestUnpolled takes on a full GPU.
constexpr Duration kLongestBoundedWave = std::chrono::milliseconds(3);
// Bounds the memory of a program that varies its shared memory without end.
constexpr std::size_t kMostRememberedFits = 1024;

// What the plan will ask for, which covers the rewritten kernel's scratch space.
std::uint32_t launched_shared_bytes(const slicing::Manifest& manifest, const slicing::JobShape& shape) {
  const std::vector<std::byte> parameters(manifest.parameter_bytes);
  return slicing::SlicePlan(manifest, shape, parameters).next(0, kDefaultSlice).dynamic_shared_bytes;
}

}  // namespace

Kernel::Kernel(std::shared_ptr<Context> context, CUfunction handle, std::shared_ptr<const Identity> identity,
               Registry& registry, Ledger& ledger, bool stress)
    : context_(std::move(context)),
      handle_(handle),
      identity_(std::move(identity)),
      registry_(registry),
      ledger_(ledger),
      stress_(stress) {}

Kernel::Route Kernel::route(const Launch& launch, std::uint64_t attribute_epoch,
                            std::optional<Duration> short_enough) {
  if (!identity_->module) return pass_for_good(slicing::reasons::kUnseenModule);
  if (identity_->context && identity_->context != context_->handle) return {};
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_->api, context_->handle);

  if (!accepts(launch, attribute_epoch)) return {};
  if (original_.needs_clusters) return pass(slicing::reasons::kCluster);
  const RewrittenPtx* saved = tap ? tap->saved_rewrite() : nullptr;
  if (saved) rewritten_.try_emplace({.saved = true}, *saved);
  const slicing::OrRefusal<RewrittenPtx>& plain = rewritten({.saved = saved != nullptr});
  if (!plain) return pass_for_good(slicing::Reason::of(plain.error()));

  const auto fit = fit_for(launch);
  if (!fit) return pass_unless_faulted(slicing::reasons::kDriverError.because(fit.error().message).value());
  const std::uint32_t resident = (*fit)->original_blocks;
  if (resident == 0 || (launch.cooperative && launch.block_count() > resident)) return {};

  if (short_enough && plain->manifest.safepoints.empty() && !saved && !is_relocated()) {
    // Slicing cannot shorten the first wave.
    Tally& row = tally(nullptr);
    const std::uint64_t most = plain->manifest.may_contend || !row.is_bound_trusted() ? 1 : kSmallGridWaves;
    const auto waves = std::clamp<std::uint64_t>(*short_enough / kLongestBoundedWave, 1, most);
    if (launch.block_count() <= waves * resident) return {.tally = &row, .is_short = true};
  }

  const slicing::JobShape shape = {.grid = launch.grid,
                                   .block = launch.block,
                                   .dynamic_shared_bytes = launch.dynamic_shared_bytes,
                                   .resident_blocks = resident,
                                   .multiprocessors = context_->limits.multiprocessors,
                                   .cooperative = launch.cooperative};
  if (saved) return route_flavour({.saved = true}, shape, **fit);
  Flavour flavour;
  if (plain->manifest.recursive)
    flavour.stack_bytes = std::max(flavour.stack_bytes, context_->stack_bytes.load());
  flavour.batch = plain->manifest.can_batch && slicing::wants_batch(shape) &&
                  companion({.batch = true, .stack_bytes = flavour.stack_bytes}).has_value();
  return route_flavour(tailored(flavour, plain->manifest, shape), shape, **fit);
}

// Only the first launch loads anything, since loading may wait for other kernels, and a program that has
// warmed a kernel up counts on no such wait.
Kernel::Flavour Kernel::tailored(Flavour flavour, const slicing::Manifest& manifest,
                                 const slicing::JobShape& shape) {
  const auto [known, is_new] = tailorings_.try_emplace(flavour);
  slicing::Tailoring& tailoring = known->second;
  const auto with = [&](const std::array<std::uint32_t, 3>& block) {
    flavour.tailoring = {block, tailoring.copies_body};
    return flavour;
  };
  if (is_new) {
    tailoring =
        slicing::tailoring(manifest, shape, register_cap() - std::min(register_cap(), original_.registers));
    if (!companion(with({})) || !companion(with(tailoring.block))) tailoring = {};
  }
  return with(shape.block == tailoring.block ? tailoring.block : slicing::Tailoring{}.block);
}

Kernel::Route Kernel::route_flavour(Flavour flavour, slicing::JobShape shape, Fit& fit) {
  const auto& loaded = companion(flavour);
  if (!loaded) return pass_unless_faulted(loaded.error());
  const auto [known, is_new] = fit.companion_blocks.try_emplace(loaded->get());
  slicing::OrRefusal<Occupancy>& occupancy = known->second;
  if (is_new) {
    const std::uint32_t shared_bytes = launched_shared_bytes((*loaded)->manifest(), shape);
    occupancy = (*loaded)->fit(shape.threads_per_block(), shared_bytes, original_.hints);
    const Occupancy shown = occupancy.value_or(Occupancy{});
    log_debug(
        "{}: with {} threads and {} dynamic shared bytes, a multiprocessor holds {} original blocks, or {} "
        "of the "
        "companion and {} of one warp",
        identity_->name, shape.threads_per_block(), shared_bytes, fit.original_blocks / shape.multiprocessors,
        shown.blocks, shown.one_warp_blocks);
  }
  if (!occupancy) return pass_unless_faulted(occupancy.error());
  shape.resident_blocks = std::max(shape.resident_blocks, occupancy->blocks * shape.multiprocessors);
  shape.lingering_blocks = occupancy->one_warp_blocks * shape.multiprocessors;
  return {.companion = *loaded, .shape = shape, .tally = &tally(nullptr)};
}

Kernel::Route Kernel::pass_unless_faulted(const slicing::Refusal& refusal) {
  const std::lock_guard lock(mutex_);
  return !tallies_.contains(refusal.code) && context_->has_faulted() ? Route{}
                                                                     : pass(slicing::Reason::of(refusal));
}

bool Kernel::accepts(const Launch& launch, std::uint64_t attribute_epoch) {
  if (epoch_ == attribute_epoch && is_valid(launch)) return true;
  // A limit may also have been raised through a call that has no hook.
  if (const auto read = read_original(); !read) {
    log_debug("{}: {}", identity_->name, read.error().message);
    return false;
  }
  epoch_ = attribute_epoch;
  return is_valid(launch);
}

bool Kernel::blocks_fit_together(const Launch& launch) {
  if (!launch.cooperative) return true;
  const auto fit = fit_for(launch);
  return !fit || launch.block_count() <= (*fit)->original_blocks;
}

bool Kernel::breaks_a_limit(const Launch& launch) {
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_->api, context_->handle);
  // Attributes, such as a cluster's size, change what the limits mean.
  if (launch.obstacle || !read_original() || original_.needs_clusters) return false;
  return !is_valid(launch) || !blocks_fit_together(launch);
}

const std::vector<slicing::Parameter>* Kernel::parameters_if_valid(const Launch& launch,
                                                                   std::uint64_t attribute_epoch) {
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_->api, context_->handle);
  if ((identity_->context && identity_->context != context_->handle) || !accepts(launch, attribute_epoch))
    return nullptr;
  if (!blocks_fit_together(launch)) return nullptr;
  if (parameters_) return &*parameters_;
  std::vector<slicing::Parameter> layout;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  CUresult result = CUDA_SUCCESS;
  while ((result = context_->api.function_parameter(original_.function, layout.size(), &offset, &bytes)) ==
         CUDA_SUCCESS)
    layout.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(bytes)});
  return result == CUDA_ERROR_INVALID_VALUE ? &parameters_.emplace(std::move(layout)) : nullptr;
}

CUresult Kernel::launch_with_room(std::uint32_t dynamic_shared_bytes,
                                  const std::function<CUresult()>& launch) {
  constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  const driver::Driver& api = context_->api;
  const std::lock_guard lock(mutex_);
  int limit = 0;
  CUresult result = api.cuFuncGetAttribute(&limit, kLimit, original_.function);
  if (result == CUDA_SUCCESS)
    result = api.cuFuncSetAttribute(original_.function, kLimit,
                                    std::max(limit, static_cast<int>(dynamic_shared_bytes)));
  if (result != CUDA_SUCCESS) return result;
  result = launch();
  api.cuFuncSetAttribute(original_.function, kLimit, limit);
  return result;
}

Result<void> Kernel::read_original() {
  const driver::Driver& api = context_->api;
  Original original = {.function = handle_};
  Result<void> read;
  if (identity_->is_kernel) {
    read = api.check(api.cuKernelGetFunction(&original.function, reinterpret_cast<CUkernel>(handle_)),
                     "cuKernelGetFunction");
  }
  const auto ask = [&](CUfunction_attribute attribute) {
    int value = 0;
    if (read)
      read = api.check(api.cuFuncGetAttribute(&value, attribute, original.function), "cuFuncGetAttribute");
    return static_cast<std::uint32_t>(value);
  };
  // An older driver or device may not know these.
  const auto ask_or = [&](CUfunction_attribute attribute, int otherwise) {
    int value = 0;
    return read && api.cuFuncGetAttribute(&value, attribute, original.function) == CUDA_SUCCESS ? value
                                                                                                : otherwise;
  };
  original.registers = ask(CU_FUNC_ATTRIBUTE_NUM_REGS);
  original.max_threads = ask(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  original.max_dynamic_shared_bytes = ask(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  original.needs_clusters =
      context_->target.sm >= 90 && (ask_or(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 0) > 0 ||
                                    ask_or(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET, 0) > 0);
  original.hints.carveout =
      ask_or(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_DEFAULT);
  original.hints.config = registry_.cache_config(original.function)
                              .value_or(registry_.cache_config(handle_).value_or(CU_FUNC_CACHE_PREFER_NONE));
  if (!read) return read;

  if (!epoch_ && debug_log_enabled()) {
    log_debug(
        "{}: the original has {} registers, {} local and {} shared bytes, up to {} threads, carve-out {}; "
        "sm_{} from compute_{}",
        identity_->name, original.registers, ask_or(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, -1),
        ask_or(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, -1), original.max_threads, original.hints.carveout,
        ask_or(CU_FUNC_ATTRIBUTE_BINARY_VERSION, -1), ask_or(CU_FUNC_ATTRIBUTE_PTX_VERSION, -1));
  }
  if (original.hints != original_.hints || original.function != original_.function) fits_.clear();
  original_ = original;
  return {};
}

bool Kernel::is_valid(const Launch& launch) const {
  const DeviceLimits& limits = context_->limits;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] == 0 || launch.grid[axis] > limits.grid[axis]) return false;
    if (launch.block[axis] == 0 || launch.block[axis] > limits.block[axis]) return false;
  }
  return launch.threads_per_block() <= original_.max_threads &&
         launch.dynamic_shared_bytes <= original_.max_dynamic_shared_bytes;
}

Result<Kernel::Fit*> Kernel::fit_for(const Launch& launch) {
  const std::pair key(static_cast<std::uint32_t>(launch.threads_per_block()), launch.dynamic_shared_bytes);
  if (const auto known = fits_.find(key); known != fits_.end()) return &known->second;
  const driver::Driver& api = context_->api;
  int blocks = 0;
  const auto asked = api.check(api.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                                   &blocks, original_.function, static_cast<int>(key.first), key.second),
                               "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  if (!asked) return tl::unexpected(asked.error());
  if (fits_.size() >= kMostRememberedFits) fits_.clear();
  Fit& fit = fits_[key];
  fit.original_blocks = static_cast<std::uint32_t>(blocks) * context_->limits.multiprocessors;
  return &fit;
}

bool Kernel::is_relocated() const { return tap && identity_->module->relocated_in(context_->handle); }

slicing::OrRefusal<ModulePtx*> Kernel::module_ptx() { return identity_->module->ptx_for(context_->target); }

std::uint32_t Kernel::register_cap() {
  const DeviceLimits& limits = context_->limits;
  const std::uint32_t cap = slicing::register_cap(original_.registers, limits.registers_per_multiprocessor,
                                                  limits.threads_per_multiprocessor);
  // Launch bounds may have overridden the program's own cap.
  const std::uint32_t asked =
      module_ptx().map([](ModulePtx* ptx) { return ptx->jit_options().max_registers; }).value_or(0);
  return asked >= original_.registers && asked > 0 ? std::min(cap, asked) : cap;
}

slicing::OrRefusal<RewrittenPtx>& Kernel::rewritten(Flavour flavour) {
  if (const auto known = rewritten_.find(flavour); known != rewritten_.end()) return known->second;
  auto result = module_ptx().and_then([&](ModulePtx* ptx) {
    rewrite::Options options = {.stress = stress_,
                                .batch = flavour.batch,
                                .tailoring = flavour.tailoring,
                                .fuse_multiply_add = ptx->jit_options().fuse_multiply_add,
                                .lockstep = context_->target.sm < rewrite::kVolta,
                                .max_registers = register_cap(),
                                .stack_bytes = flavour.stack_bytes,
                                .relocatable = ptx->is_linked(),
                                .bind_literals = is_relocated()};
    if (!context_->compiler.empty()) {
      options.assemble = [&](const std::string& text) -> std::optional<std::string> {
        auto cubin = jit_assemble(context_->api, text, ptx->jit_options());
        log_debug("{}: trial assembly: {}", identity_->name,
                  cubin ? fmt::format("{} bytes, {}", cubin->size(), hash_bytes(*cubin).hex())
                        : cubin.error().message);
        return cubin ? std::optional(std::move(*cubin)) : std::nullopt;
      };
    }
    return ptx->rewritten(identity_->name, std::move(options), context_->compiler);
  });
  if (!result) log_debug("{}: not rewritten: {}", identity_->name, result.error().reason);
  return rewritten_.emplace(flavour, std::move(result)).first->second;
}

const slicing::OrRefusal<std::shared_ptr<Companion>>& Kernel::companion(Flavour flavour) {
  if (const auto known = companions_.find(flavour); known != companions_.end()) return known->second;
  auto result = rewritten(flavour).and_then([&](RewrittenPtx& source) {
    return Companion::load(*context_, *identity_->module, **module_ptx(),
                           {std::move(source.text), source.manifest});
  });
  if (!result) log_debug("{}: no companion: {}", identity_->name, result.error().reason);
  return companions_.emplace(flavour, std::move(result)).first->second;
}

Tally& Kernel::tally(const slicing::Reason* why) {
  const std::lock_guard lock(mutex_);
  if (tap && why) tap->on_unsliced(*this, *why);
  const std::string_view code = why ? why->code : "";
  auto known = tallies_.find(code);
  if (known == tallies_.end()) known = tallies_.emplace(code, &ledger_.row(identity_->name, why)).first;
  return *known->second;
}

bool Kernel::is_provably_short(const Launch& launch) {
  const DeviceLimits& limits = context_->limits;
  const std::uint64_t small_grid =
      kSmallGridWaves * limits.multiprocessors * limits.threads_per_multiprocessor;
  // However few its threads, a block takes up a share of a multiprocessor.
  const std::uint64_t room = std::max<std::uint64_t>(launch.threads_per_block(), 64);
  if (!identity_->module || launch.block_count() > small_grid / room) return false;
  const std::lock_guard lock(mutex_);
  if (!bounded_) {
    const auto ptx = module_ptx();
    bounded_ = ptx && (*ptx)->has_bounded_threads(identity_->name);
  }
  return *bounded_;
}

void Kernel::unload() {
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_->api, context_->handle);
  for (const auto& [flavour, loaded] : companions_) {
    if (loaded && scope.status() == CUDA_SUCCESS) (*loaded)->unload();
  }
  fits_.clear();
  companions_.clear();
  tailorings_.clear();
  rewritten_.clear();
}

}  // namespace longhaul::runtime
