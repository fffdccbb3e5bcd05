#include "runtime/waiters/value_wait.h"

#include <atomic>

namespace longhaul::runtime {
namespace {

template <class Word>
std::uint64_t load_word(const void* address) {
  const Word word = *static_cast<const volatile Word*>(address);
  std::atomic_thread_fence(std::memory_order_acquire);
  return word;
}

// Returns the host's address of pinned memory, or null for memory of any other kind.
void* host_address_of(const driver::Driver& api, CUdeviceptr address) {
  unsigned type = 0;
  void* host = nullptr;
  if (api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) != CUDA_SUCCESS ||
      type != CU_MEMORYTYPE_HOST ||
      api.cuPointerGetAttribute(static_cast<void*>(&host), CU_POINTER_ATTRIBUTE_HOST_POINTER, address) !=
          CUDA_SUCCESS)
    return nullptr;
  return host;
}

}  // namespace

std::optional<ValueWait> ValueWait::of(const CUstreamBatchMemOpParams& operation) {
  const bool is_wide = operation.operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;
  if (!is_wide && operation.operation != CU_STREAM_MEM_OP_WAIT_VALUE_32) return std::nullopt;
  const auto& wait = operation.waitValue;
  return ValueWait{wait.address, is_wide ? wait.value64 : wait.value, wait.flags, is_wide};
}

bool ValueWait::is_met_by(std::uint64_t word) const {
  // With the words in the upper bits, the comparison wraps around as the device's does for either width.
  const int shift = is_wide ? 0 : 32;
  switch (flags & ~unsigned{CU_STREAM_WAIT_VALUE_FLUSH}) {
    case CU_STREAM_WAIT_VALUE_GEQ:
      return static_cast<std::int64_t>((word - value) << shift) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
      return word == value;
    case CU_STREAM_WAIT_VALUE_AND:
      return (word & value) != 0;
    default:
      return ~(word | value) << shift != 0;
  }
}

WordReader::~WordReader() {
  if (word_) workspace_->draining = true;  // The read may still write to the workspace.
}

Result<void> WordReader::start(const ValueWait& wait, CUstream stream) {
  const driver::Driver& api = context_->api;
  if (!workspace_) {
    auto lease = context_->workspaces.acquire(0);
    if (!lease) return tl::unexpected(lease.error());
    workspace_ = std::move(*lease);
  }
  word_ = host_address_of(api, wait.address);
  Result<void> started;
  if (!word_) {
    word_ = workspace_->staging;
    const std::size_t bytes = wait.is_wide ? sizeof(std::uint64_t) : sizeof(std::uint32_t);
    started = api.check(api.cuMemcpyDtoHAsync_v2(word_, wait.address, bytes, stream), "cuMemcpyDtoHAsync");
  }
  return started ? api.check(api.cuEventRecord(workspace_->ended.get(), stream), "cuEventRecord") : started;
}

Result<std::optional<std::uint64_t>> WordReader::poll(const ValueWait& wait, CUstream stream) {
  if (!context_) return fail("the context has no workspaces");
  const driver::Driver& api = context_->api;
  if (const auto started = word_ ? Result<void>() : start(wait, stream); !started)
    return tl::unexpected(started.error());
  const CUresult state = api.cuEventQuery(workspace_->ended.get());
  if (state == CUDA_ERROR_NOT_READY) return std::nullopt;
  const void* word = std::exchange(word_, nullptr);
  return api.check(state, "cuEventQuery").map([&] {
    return std::optional(wait.is_wide ? load_word<std::uint64_t>(word) : load_word<std::uint32_t>(word));
  });
}

}  // namespace longhaul::runtime
