// Virtual memory management, for memory that is mapped once and whole: its contents go with the mapping.
#include <map>

#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/memory.h"
#include "cpu_driver/virtual_memory.h"
#include "platform/address_space.h"

namespace longhaul::cpu_driver {
namespace {

constexpr std::size_t kMappingGranularity = 64 << 10;

bool is_granular(std::size_t bytes) { return bytes != 0 && bytes % kMappingGranularity == 0; }

void erase_range(std::map<CUdeviceptr, std::size_t>& ranges, CUdeviceptr start, std::size_t bytes) {
  const auto found = ranges.find(start);
  require(found != ranges.end() && found->second == bytes);
  ranges.erase(found);
}

}  // namespace

bool VirtualMemory::is_reserved(CUdeviceptr start, std::size_t bytes) const {
  auto found = reservations.upper_bound(start);
  if (found == reservations.begin()) return false;
  --found;
  return bytes <= found->second && start - found->first <= found->second - bytes;
}

bool VirtualMemory::is_mapped(CUdeviceptr start, std::size_t bytes) const {
  auto found = mappings.upper_bound(start);
  if (!is_reserved(start, bytes) || found == mappings.begin()) return false;
  --found;
  CUdeviceptr end = found->first;
  for (; found != mappings.end() && found->first == end; ++found) end += found->second;
  return end >= start + bytes;
}

CUresult api::cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* /*properties*/,
                                            CUmemAllocationGranularity_flags /*option*/) {
  return answer(granularity, kMappingGranularity);
}

CUresult api::cuMemAddressReserve(CUdeviceptr* start, size_t bytes, size_t alignment, CUdeviceptr wanted,
                                  unsigned long long flags) {
  VirtualMemory& memory = the_driver().virtual_memory;
  require(start != nullptr && is_granular(bytes) && flags == 0);
  if (alignment != 0) unsupported("an alignment for reserved addresses");
  *start = platform::reserve_addresses(wanted, bytes);
  require(*start != 0, CUDA_ERROR_OUT_OF_MEMORY);
  memory.reservations[*start] = bytes;
  return CUDA_SUCCESS;
}

CUresult api::cuMemAddressFree(CUdeviceptr start, size_t bytes) {
  VirtualMemory& memory = the_driver().virtual_memory;
  require(memory.mappings.lower_bound(start) == memory.mappings.lower_bound(start + bytes));
  erase_range(memory.reservations, start, bytes);
  platform::release_addresses(start, bytes);
  return CUDA_SUCCESS;
}

CUresult api::cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                          const CUmemAllocationProp* properties, unsigned long long flags) {
  require(handle != nullptr && is_granular(bytes) && properties != nullptr && flags == 0);
  require(bytes <= free_bytes(properties->location.id), CUDA_ERROR_OUT_OF_MEMORY);
  *handle = the_driver().new_id();
  the_driver().virtual_memory.handles[*handle] = bytes;
  return CUDA_SUCCESS;
}

CUresult api::cuMemRelease(CUmemGenericAllocationHandle handle) {
  require(the_driver().virtual_memory.handles.erase(handle) != 0);
  return CUDA_SUCCESS;
}

CUresult api::cuMemMap(CUdeviceptr start, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                       unsigned long long flags) {
  VirtualMemory& memory = the_driver().virtual_memory;
  const auto found = memory.handles.find(handle);
  require(found != memory.handles.end() && offset == 0 && flags == 0 && memory.is_reserved(start, bytes));
  if (found->second != bytes) unsupported("mapping memory twice, or in part");
  const auto next = memory.mappings.lower_bound(start);
  require(!memory.is_mapped(start, 1) && (next == memory.mappings.end() || next->first >= start + bytes));
  require(the_driver().device().memory().adopt({start, bytes}).has_value(), CUDA_ERROR_OUT_OF_MEMORY);
  found->second = 0;
  memory.mappings[start] = bytes;
  return platform::back_addresses(start, bytes, true) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult api::cuMemSetAccess(CUdeviceptr start, size_t bytes, const CUmemAccessDesc* access, size_t count) {
  require(access != nullptr && count == 1 && the_driver().virtual_memory.is_reserved(start, bytes));
  if (access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) unsupported("restricting access to memory");
  return CUDA_SUCCESS;
}

CUresult api::cuMemUnmap(CUdeviceptr start, size_t bytes) {
  erase_range(the_driver().virtual_memory.mappings, start, bytes);
  (void)the_driver().device().memory().free(start);
  platform::back_addresses(start, bytes, false);
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
