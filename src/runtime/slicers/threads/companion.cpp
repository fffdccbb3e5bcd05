#include "runtime/slicers/threads/companion.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/duration.h"
#include "base/log.h"
#include "runtime/device/passing.h"

namespace longhaul::runtime {
namespace {

constexpr std::uint32_t kWarpThreads = 32;

}  // namespace

slicing::OrRefusal<std::shared_ptr<Companion>> Companion::load(const driver::Driver& api,
                                                               const ModulePtx& ptx,
                                                               const RewrittenPtx& rewritten,
                                                               bool keeps_ptx) {
  // The rewriter has written the register cap into the PTX.
  JitOptions options = ptx.jit_options();
  options.max_registers = 0;
  const auto began = std::chrono::steady_clock::now();
  auto module = jit_compile(api, rewritten.text.c_str(), options);
  if (!module)
    return reason_for(module.error().result, ptx.reason_if_rejected()).because(module.error().message);
  log_debug("{}: loaded {} bytes of rewritten PTX in {}", rewritten.manifest.kernel, rewritten.text.size(),
            format_duration(std::chrono::steady_clock::now() - began));

  auto companion = std::make_shared<Companion>(api, std::move(*module), rewritten.manifest);
  if (keeps_ptx) companion->ptx_ = rewritten.text;
  return companion;
}

slicing::OrRefusal<void> Companion::bind(Context& context, const Module& original, ModulePtx& ptx) {
  if (const CUresult read = read_attributes(); read != CUDA_SUCCESS)
    return reason_for(read, slicing::reasons::kJitFailed).because(api_.describe(read));
  auto constants = bind_companion(context, original, ptx, module_.get(), manifest_);
  if (!constants) return tl::unexpected(constants.error());
  constants_ = std::move(*constants);
  context.load_fill_kernel();
  context.stack.fit_companion(local_bytes());
  return {};
}

CUresult Companion::read_attributes() {
  CUresult read = api_.cuModuleGetFunction(&function_, module_.get(), manifest_.kernel.c_str());
  const auto ask = [&](CUfunction_attribute attribute) {
    int value = 0;
    if (read == CUDA_SUCCESS) read = api_.cuFuncGetAttribute(&value, attribute, function_);
    return value;
  };
  local_bytes_ = ask(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  max_threads_ = ask(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  settings_ = {api_, function_, ask(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)};
  if (debug_log_enabled()) {
    log_debug(
        "{}: the {}companion has {} registers, {} local and {} shared bytes, up to {} threads; {} "
        "safepoints, "
        "{} saved bytes a thread",
        manifest_.kernel, manifest_.batched ? "batched " : "", ask(CU_FUNC_ATTRIBUTE_NUM_REGS), local_bytes_,
        ask(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), max_threads_, manifest_.safepoints.size(),
        manifest_.thread_bytes);
  }
  return read;
}

slicing::OrRefusal<Occupancy> Companion::fit(std::uint32_t threads, std::uint32_t dynamic_shared_bytes,
                                             const CacheHints& hints) {
  if (std::cmp_greater(threads, max_threads_)) {
    return slicing::reasons::kBlockTooLarge.because(
        fmt::format("it takes {} threads a block, not {}", max_threads_, threads));
  }
  if (const auto allowed = settings_.allow_shared(dynamic_shared_bytes); !allowed)
    return tl::unexpected(allowed.error());

  auto asked = settings_.apply({});
  const auto blocks_of = [&](std::uint32_t size) {
    int blocks = 0;
    if (asked) {
      asked = api_.check(api_.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                             &blocks, function_, static_cast<int>(size), dynamic_shared_bytes),
                         "cuOccupancyMaxActiveBlocksPerMultiprocessor");
    }
    return static_cast<std::uint32_t>(blocks);
  };
  const Occupancy occupancy = {blocks_of(threads), blocks_of(std::min(threads, kWarpThreads))};
  if (asked) asked = settings_.apply(hints);
  if (!asked) return slicing::reasons::kDriverError.because(asked.error().message);
  if (occupancy.blocks == 0) {
    return slicing::reasons::kBlockTooLarge.because(fmt::format("not one block of {} threads fits", threads));
  }
  return occupancy;
}

void Companion::unload() {
  const auto unloaded = api_.check(module_.reset(), "cuModuleUnload");
  if (!unloaded) log_debug("{}: {}", manifest_.kernel, unloaded.error().message);
}

}  // namespace longhaul::runtime
