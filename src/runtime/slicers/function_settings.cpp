#include "runtime/slicers/function_settings.h"

#include "runtime/device/passing.h"

namespace longhaul::runtime {

slicing::OrRefusal<void> FunctionSettings::allow_shared(std::uint32_t dynamic_shared_bytes) {
  const int bytes = static_cast<int>(dynamic_shared_bytes);
  if (bytes <= max_dynamic_shared_bytes_) return {};
  const CUresult result =
      api_->cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  if (result != CUDA_SUCCESS) {
    return reason_for(result, slicing::reasons::kBlockTooLarge)
        .because(fmt::format("it needs {} bytes of dynamic shared memory", bytes));
  }
  max_dynamic_shared_bytes_ = bytes;
  return {};
}

Result<void> FunctionSettings::apply(const CacheHints& hints) {
  auto done = set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, hints_.carveout, hints.carveout);
  if (done)
    done = set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, hints_.allows_large_clusters,
               hints.allows_large_clusters);
  if (done)
    done = set(CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, hints_.cluster_policy,
               hints.cluster_policy);
  if (!done || hints.config == hints_.config) return done;
  return api_->check(api_->cuFuncSetCacheConfig(function_, hints.config), "cuFuncSetCacheConfig").map([&] {
    hints_.config = hints.config;
  });
}

Result<void> FunctionSettings::set(CUfunction_attribute attribute, int& current, int wanted) {
  if (wanted == current) return {};
  return api_->check(api_->cuFuncSetAttribute(function_, attribute, wanted), "cuFuncSetAttribute").map([&] {
    current = wanted;
  });
}

}  // namespace longhaul::runtime
