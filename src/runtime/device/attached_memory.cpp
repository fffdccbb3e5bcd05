#include "runtime/device/attached_memory.h"

#include <algorithm>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

bool has_concurrent_access(const driver::Driver& api) {
  CUdevice device = 0;
  int value = 0;
  return api.cuCtxGetDevice(&device) == CUDA_SUCCESS &&
         api.cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device) ==
             CUDA_SUCCESS &&
         value != 0;
}

}  // namespace

// Returns the id of the allocation that holds the address, or zero if none does.
unsigned long long AttachedMemory::allocation_at(CUdeviceptr address) const {
  unsigned long long id = 0;
  return api_.cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) == CUDA_SUCCESS ? id : 0;
}

CUresult AttachedMemory::attach(const Stream& owner, CUstream in, CUdeviceptr address, std::size_t bytes,
                                unsigned flags) {
  follow(owner, in);
  const CUresult result = api_.cuStreamAttachMemAsync(in, address, bytes, flags);
  if (result != CUDA_SUCCESS || has_concurrent_access(api_)) return result;
  const std::lock_guard lock(mutex_);
  for (auto& entry : holdings_) entry.second.allocations.erase(address);
  if (flags == CU_MEM_ATTACH_SINGLE) {
    Holding& holding = holdings_.try_emplace(key_of(owner), Holding{.place = in}).first->second;
    holding.allocations[address] = allocation_at(address);
    // Memory that is attached during a loan joins the rest.
    if (holding.place != in) api_.cuStreamAttachMemAsync(holding.place, address, bytes, flags);
  }
  drop_empty();
  return result;
}

void AttachedMemory::move(const Stream& owner, CUstream to, bool lends) {
  const std::lock_guard lock(mutex_);
  const auto found = holdings_.find(key_of(owner));
  if (found == holdings_.end() || (found->second.is_lent && !lends)) return;
  found->second.is_lent = lends;
  reattach(found->second, to);
}

void AttachedMemory::take_back(const Stream& owner) {
  const std::lock_guard lock(mutex_);
  const auto found = holdings_.find(key_of(owner));
  if (found == holdings_.end()) return;
  found->second.is_lent = false;
  // Only its own thread can name a per-thread default stream, so that one's memory waits for its next call.
  if (owner.handle != CU_STREAM_PER_THREAD) reattach(found->second, owner.handle);
}

void AttachedMemory::reattach(Holding& holding, CUstream to) {
  if (holding.place == to) return;
  drop_freed(holding);
  for (const auto& entry : holding.allocations) {
    const CUresult result = api_.cuStreamAttachMemAsync(to, entry.first, 0, CU_MEM_ATTACH_SINGLE);
    if (result != CUDA_SUCCESS)
      log_warning("managed memory at {:#x} stays attached to another stream: {}", entry.first,
                  api_.describe(result));
  }
  holding.place = to;
}

void AttachedMemory::drop_freed(Holding& holding) const {
  std::erase_if(holding.allocations,
                [&](const auto& entry) { return allocation_at(entry.first) != entry.second; });
}

void AttachedMemory::drop_empty() {
  std::erase_if(holdings_, [](const auto& entry) { return entry.second.allocations.empty(); });
  has_any_ = !holdings_.empty();
}

bool AttachedMemory::is_free_for(const Stream& owner, CUstream stream) {
  if (!has_any_) return true;
  const std::lock_guard lock(mutex_);
  for (auto& entry : holdings_) {
    if (entry.second.place == stream) drop_freed(entry.second);
  }
  drop_empty();
  return std::ranges::none_of(holdings_, [&](const auto& entry) {
    return entry.second.place == stream && entry.first != key_of(owner);
  });
}

// Destroying a stream ends the attachments to it, so the memory must be there.
void AttachedMemory::release(const Stream& owner) {
  const std::lock_guard lock(mutex_);
  if (auto taken = holdings_.extract(key_of(owner))) reattach(taken.mapped(), owner.handle);
  drop_empty();
}

void AttachedMemory::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(holdings_, [&](const auto& entry) { return std::get<CUcontext>(entry.first) == context; });
  drop_empty();
}

}  // namespace longhaul::runtime
