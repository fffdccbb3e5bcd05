#include "runtime/device/arena_memory.h"

#include <algorithm>
#include <utility>

namespace longhaul::runtime {
namespace {

constexpr std::size_t kSmallestRange = 512 << 20;
constexpr std::size_t kLargestStep = 32 << 20;

std::size_t whole_pages(std::size_t bytes, std::size_t page) { return (bytes + page - 1) / page * page; }

}  // namespace

ArenaMemory::~ArenaMemory() { free_range(); }

CUdeviceptr ArenaMemory::address() const {
  if (pieces_.empty()) return 0;
  return pieces_.back().is_mapped ? range_ : pieces_.back().address;
}

std::size_t ArenaMemory::bytes() const {
  return pieces_.empty() ? 0 : pieces_.back().address + pieces_.back().bytes - address();
}

std::size_t ArenaMemory::mapped_bytes() const {
  return !pieces_.empty() && pieces_.back().is_mapped ? bytes() : 0;
}

CUresult ArenaMemory::grow(std::size_t wanted) {
  if (wanted > range_bytes_) free_range();
  if (!range_) reserve_range(wanted);
  pieces_.reserve(pieces_.size() + 1);
  if (!range_ || wanted > range_bytes_) return allocate(wanted);
  const CUresult result = map_more(wanted);
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY) return result;
  free_range();
  return allocate(wanted);
}

void ArenaMemory::free_range() {
  unmap();
  if (range_ && mapped_bytes() == 0) api_.cuMemAddressFree(std::exchange(range_, 0), range_bytes_);
}

void ArenaMemory::reserve_range(std::size_t wanted) {
  CUdevice device = 0;
  int can_map = 0;

  if (api_.cuCtxGetDevice(&device) != CUDA_SUCCESS ||
      api_.cuDeviceGetAttribute(&can_map, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device) !=
          CUDA_SUCCESS ||
      can_map == 0)
    return;
  kind_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  kind_.location.id = device;
  if (api_.cuMemGetAllocationGranularity(&page_bytes_, &kind_, CU_MEM_ALLOC_GRANULARITY_MINIMUM) !=
      CUDA_SUCCESS)
    return;
  range_bytes_ = whole_pages(std::max(2 * wanted, kSmallestRange), page_bytes_);
  if (api_.cuMemAddressReserve(&range_, range_bytes_, 0, 0, 0) != CUDA_SUCCESS) range_ = 0;
}

CUresult ArenaMemory::map_more(std::size_t wanted) {
  const Piece piece = {range_ + mapped_bytes(), whole_pages(wanted, page_bytes_) - mapped_bytes(), true};
  CUmemGenericAllocationHandle memory = 0;
  CUresult result = api_.cuMemCreate(&memory, piece.bytes, &kind_, 0);
  if (result != CUDA_SUCCESS) return result;
  result = api_.cuMemMap(piece.address, piece.bytes, 0, memory, 0);
  api_.cuMemRelease(memory);  // The driver keeps the memory until it is unmapped.
  if (result != CUDA_SUCCESS) return result;
  const CUmemAccessDesc access = {kind_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  result = api_.cuMemSetAccess(piece.address, piece.bytes, &access, 1);
  if (result == CUDA_SUCCESS) {
    pieces_.push_back(piece);
  } else {
    api_.cuMemUnmap(piece.address, piece.bytes);
  }
  return result;
}

// Replaces the arena with a new allocation. The old one is kept, so the size grows by at least a doubling or
// kLargestStep, which keeps the number of old ones small.
CUresult ArenaMemory::allocate(std::size_t wanted) {
  Piece piece = {0, std::max({wanted, std::min(2 * bytes(), bytes() + kLargestStep), kSmallestBytes})};
  const CUresult result = api_.cuMemAlloc_v2(&piece.address, piece.bytes);
  if (result == CUDA_SUCCESS) pieces_.push_back(piece);
  return result;
}

bool ArenaMemory::unmap() {
  const std::size_t before = pieces_.size();
  while (mapped_bytes() > 0 && api_.cuMemUnmap(pieces_.back().address, pieces_.back().bytes) == CUDA_SUCCESS)
    pieces_.pop_back();
  return pieces_.size() < before;
}

}  // namespace longhaul::runtime
