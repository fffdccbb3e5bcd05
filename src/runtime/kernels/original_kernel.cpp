#include "runtime/kernels/original_kernel.h"

#include <algorithm>

#include "base/log.h"
#include "image/closed_libraries.h"
#include "runtime/device/passing.h"

namespace longhaul::runtime {
namespace {

// This bounds the cache for a program that keeps launching with new amounts of shared memory.
constexpr std::size_t kMostRememberedShapes = 1024;

}  // namespace

OriginalKernel::OriginalKernel(KernelServices& services, std::shared_ptr<Context> context, CUfunction handle,
                               std::shared_ptr<const Identity> identity)
    : services_(services), context_(std::move(context)), handle_(handle), identity_(std::move(identity)) {
  if (identity_->module) closed_library_ = identity_->module->closed_library();
  if (!closed_library_) closed_library_ = image::closed_library_of_kernel(identity_->name);
}

bool OriginalKernel::is_relocated() const {
  return services_.checkpoints && identity_->module->relocated_in(context_->handle);
}

run_folder::KernelStats& OriginalKernel::stats(const slicing::Reason* why) {
  if (services_.checkpoints && why) services_.checkpoints->on_unsliced(*this, *why);
  const std::lock_guard lock(mutex_);
  const std::string_view code = why ? why->code : "";
  auto known = stats_by_reason_.find(code);
  if (known == stats_by_reason_.end())
    known = stats_by_reason_.emplace(code, &services_.run_stats.row(identity_->name, why)).first;
  return *known->second;
}

bool OriginalKernel::has_stats(std::string_view reason_code) {
  const std::lock_guard lock(mutex_);
  return stats_by_reason_.contains(reason_code);
}

void OriginalKernel::set_never_sliced(run_folder::KernelStats& row) {
  if (const auto& why = row.refusal(); why && !is_passing(why->code)) never_sliced_ = &row;
}

void OriginalKernel::note_local_memory() {
  const std::lock_guard lock(mutex_);
  if (is_unlisted() || is_foreign() || attributes_.last()) return;
  const driver::ContextScope scope(context_->api, context_->handle);
  if (const auto read = read_attributes(); !read) log_debug("{}: {}", identity_->name, read.error().message);
}

bool OriginalKernel::is_provably_short(const Launch& launch) {
  const DeviceLimits& limits = context_->limits;
  const std::uint64_t small_grid =
      kSmallGridWaves * limits.multiprocessors * limits.threads_per_multiprocessor;
  // A block takes up a share of a multiprocessor however few threads it has, so it counts as at least 64.
  const std::uint64_t room = std::max<std::uint64_t>(launch.threads_per_block(), 64);
  if (!identity_->module || launch.block_count() > small_grid / room) return false;
  const std::lock_guard lock(mutex_);
  if (!has_bounded_threads_) {
    const auto ptx = module_ptx();
    has_bounded_threads_ = ptx && (*ptx)->has_bounded_threads(identity_->name);
  }
  return *has_bounded_threads_;
}

std::optional<bool> OriginalKernel::may_spin() {
  const std::lock_guard lock(mutex_);
  if (may_spin_ || !identity_->module) return may_spin_;
  if (const auto ptx = module_ptx()) may_spin_ = (*ptx)->may_spin(identity_->name);
  return may_spin_;
}

bool OriginalKernel::breaks_a_limit(const Launch& launch) {
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_->api, context_->handle);
  // Launch attributes, such as a cluster's size, change what the limits mean.
  if (launch.obstacle || launch.cluster || !read_attributes() || attributes().needs_clusters) return false;
  return !is_within_limits(launch) || !blocks_fit_together(launch);
}

const std::vector<slicing::Parameter>* OriginalKernel::parameters_if_valid(const Launch& launch) {
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_->api, context_->handle);
  if (is_foreign() || !accepts(launch) || !blocks_fit_together(launch)) return nullptr;
  if (parameters_) return &*parameters_;
  std::vector<slicing::Parameter> layout;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  CUresult result = CUDA_SUCCESS;
  while ((result = context_->api.function_parameter(attributes().function, layout.size(), &offset, &bytes)) ==
         CUDA_SUCCESS)
    layout.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(bytes)});
  return result == CUDA_ERROR_INVALID_VALUE ? &parameters_.emplace(std::move(layout)) : nullptr;
}

CUresult OriginalKernel::launch_with_room(std::uint32_t dynamic_shared_bytes,
                                          const std::function<CUresult()>& launch) {
  constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  const driver::Driver& api = context_->api;
  const std::lock_guard setting(services_.attribute_mutex);
  const std::lock_guard lock(mutex_);
  CUfunction function = attributes_.last() ? attributes().function : nullptr;
  const int wanted = static_cast<int>(dynamic_shared_bytes);
  int limit = 0;
  const auto has_room = [&] {
    return api.cuFuncGetAttribute(&limit, kLimit, function) != CUDA_SUCCESS || limit >= wanted;
  };

  // A limit that is set on a function overrides its CUkernel's for good, and the program may go on setting
  // that one.
  CUkernel kernel = library_kernel();
  CUdevice device = 0;
  int of_kernel = 0;
  const bool raises_kernel = kernel && !has_room() && api.cuCtxGetDevice(&device) == CUDA_SUCCESS &&
                             api.cuKernelGetAttribute(&of_kernel, kLimit, kernel, device) == CUDA_SUCCESS &&
                             api.cuKernelSetAttribute(kLimit, wanted, kernel, device) == CUDA_SUCCESS;
  const bool raises_function =
      !has_room() && api.cuFuncSetAttribute(function, kLimit, wanted) == CUDA_SUCCESS;
  const CUresult result = launch();
  if (raises_function) api.cuFuncSetAttribute(function, kLimit, limit);
  if (raises_kernel) api.cuKernelSetAttribute(kLimit, of_kernel, kernel, device);
  return result;
}

CUkernel OriginalKernel::library_kernel() const {
  if (identity_->is_kernel) return reinterpret_cast<CUkernel>(handle_);
  CUlibrary library = identity_->module ? identity_->module->library() : nullptr;
  CUkernel kernel = nullptr;
  return library &&
                 context_->api.cuLibraryGetKernel(&kernel, library, identity_->name.c_str()) == CUDA_SUCCESS
             ? kernel
             : nullptr;
}

bool OriginalKernel::accepts(const Launch& launch) {
  if (attributes_.at(services_.attribute_version.current()) && is_within_limits(launch)) return true;
  // A limit may also have been raised through a call that has no hook.
  if (const auto read = read_attributes(); !read) {
    log_debug("{}: {}", identity_->name, read.error().message);
    return false;
  }
  return is_within_limits(launch);
}

Result<std::uint32_t> OriginalKernel::resident_blocks(const Launch& launch) {
  const std::pair key(static_cast<std::uint32_t>(launch.threads_per_block()), launch.dynamic_shared_bytes);
  const auto& shapes = resident_blocks_.at_or_empty(occupancy_version());
  if (const auto known = shapes.find(key); known != shapes.end()) return known->second;
  const driver::Driver& api = context_->api;
  int blocks = 0;
  const auto asked = api.check(api.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                                   &blocks, attributes().function, static_cast<int>(key.first), key.second),
                               "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  if (!asked) return tl::unexpected(asked.error());
  if (shapes.size() >= kMostRememberedShapes) occupancy_version_.advance();
  return resident_blocks_.at_or_empty(occupancy_version())[key] =
             static_cast<std::uint32_t>(blocks) * context_->limits.multiprocessors;
}

Result<void> OriginalKernel::read_attributes() {
  const Version version = services_.attribute_version.current();
  const driver::Driver& api = context_->api;
  Attributes fresh = {.function = handle_};
  Result<void> read;
  if (identity_->is_kernel) {
    read = api.check(api.cuKernelGetFunction(&fresh.function, reinterpret_cast<CUkernel>(handle_)),
                     "cuKernelGetFunction");
  }
  const auto ask = [&](CUfunction_attribute attribute) {
    int value = 0;
    if (read)
      read = api.check(api.cuFuncGetAttribute(&value, attribute, fresh.function), "cuFuncGetAttribute");
    return static_cast<std::uint32_t>(value);
  };
  // An older driver or device may not know some attributes, which then get a default.
  const auto ask_or = [&](CUfunction_attribute attribute, int otherwise) {
    int value = 0;
    return read && api.cuFuncGetAttribute(&value, attribute, fresh.function) == CUDA_SUCCESS ? value
                                                                                             : otherwise;
  };
  fresh.registers = ask(CU_FUNC_ATTRIBUTE_NUM_REGS);
  fresh.local_bytes = ask(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  fresh.max_threads = ask(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  fresh.max_dynamic_shared_bytes = ask(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  if (context_->target.sm >= 90) {
    fresh.required_cluster = {
        static_cast<std::uint32_t>(ask_or(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 0)),
        static_cast<std::uint32_t>(ask_or(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, 0)),
        static_cast<std::uint32_t>(ask_or(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, 0))};
    fresh.needs_clusters =
        fresh.required_cluster[0] > 0 || ask_or(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET, 0) > 0;
    fresh.hints.allows_large_clusters = ask_or(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0);
    fresh.hints.cluster_policy = ask_or(CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 0);
  }
  fresh.hints.carveout =
      ask_or(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_DEFAULT);
  Registry& registry = services_.registry;
  fresh.hints.config = registry.cache_config(fresh.function)
                           .value_or(registry.cache_config(handle_).value_or(CU_FUNC_CACHE_PREFER_NONE));
  if (!read) return read;

  context_->stack.on_kernel(fresh.local_bytes);
  const Attributes* earlier = attributes_.last();
  if (!earlier && debug_log_enabled()) {
    log_debug(
        "{}: the original has {} registers, {} local and {} shared bytes, up to {} threads, carve-out {}; "
        "sm_{} from compute_{}",
        identity_->name, fresh.registers, fresh.local_bytes, ask_or(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, -1),
        fresh.max_threads, fresh.hints.carveout, ask_or(CU_FUNC_ATTRIBUTE_BINARY_VERSION, -1),
        ask_or(CU_FUNC_ATTRIBUTE_PTX_VERSION, -1));
  }
  if (earlier && (fresh.hints != earlier->hints || fresh.function != earlier->function))
    occupancy_version_.advance();
  attributes_.store(version, fresh);
  return {};
}

bool OriginalKernel::is_within_limits(const Launch& launch) const {
  const DeviceLimits& limits = context_->limits;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] == 0 || launch.grid[axis] > limits.grid[axis]) return false;
    if (launch.block[axis] == 0 || launch.block[axis] > limits.block[axis]) return false;
  }
  return launch.threads_per_block() <= attributes().max_threads &&
         launch.dynamic_shared_bytes <= attributes().max_dynamic_shared_bytes;
}

bool OriginalKernel::blocks_fit_together(const Launch& launch) {
  if (!launch.cooperative) return true;
  const auto resident = resident_blocks(launch);
  return !resident || launch.block_count() <= *resident;
}

}  // namespace longhaul::runtime
