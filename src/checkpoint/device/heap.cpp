#include "checkpoint/device/heap.h"

#include <iterator>

namespace longhaul::checkpoint {
namespace {

constexpr std::uint64_t kHeapPage = 2 << 20;
constexpr std::uint64_t kLargestSmall = kHeapPage / 2;

constexpr std::uint64_t kAreaBytes = std::uint64_t{64} << 30;
constexpr Span kSmallArea = {Heap::kAddresses.start, kAreaBytes};
constexpr Span kArenaArea = {Heap::kAddresses.start + kAreaBytes, kAreaBytes};
constexpr Span kLargeArea = {kArenaArea.start + kAreaBytes, Heap::kAddresses.bytes - (2 * kAreaBytes)};

std::uint64_t room_for(std::uint64_t bytes) {
  const std::uint64_t unit = bytes > kLargestSmall ? kHeapPage : Heap::kAlignment;
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

CUdeviceptr FreeRanges::take(std::uint64_t bytes) {
  const auto best = by_size_.lower_bound({bytes, 0});
  if (best == by_size_.end()) return 0;
  const auto [size, start] = *best;
  by_size_.erase(best);
  by_start_.erase(start);
  if (size > bytes) give({start + bytes, size - bytes});
  return start;
}

void FreeRanges::give(Span range) {
  const auto absorb = [&](auto neighbour) {
    range = {std::min(range.start, neighbour->first), range.bytes + neighbour->second};
    by_size_.erase({neighbour->second, neighbour->first});
    by_start_.erase(neighbour);
  };
  const CUdeviceptr end = range.start + range.bytes;
  if (const auto after = by_start_.find(end); after != by_start_.end() && end % wall_ != 0) absorb(after);
  if (auto before = by_start_.lower_bound(range.start); before != by_start_.begin()) {
    --before;
    if (before->first + before->second == range.start && range.start % wall_ != 0) absorb(before);
  }
  by_start_[range.start] = range.bytes;
  by_size_.emplace(range.bytes, range.start);
}

Result<void> Heap::open() {
  properties_ = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
  std::size_t granularity = 0;
  auto opened = api_.check(api_.cuCtxGetDevice(&properties_.location.id), "cuCtxGetDevice");
  if (opened) {
    opened = api_.check(
        api_.cuMemGetAllocationGranularity(&granularity, &properties_, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "cuMemGetAllocationGranularity");
  }
  if (!opened) return opened;
  if (granularity == 0 || kHeapPage % granularity != 0) return fail("its pages have {} bytes", granularity);
  if (!reserved_) {
    CUdeviceptr start = 0;
    opened = api_.check(api_.cuMemAddressReserve(&start, kAddresses.bytes, 0, kAddresses.start, 0),
                        "cuMemAddressReserve");
    if (!opened) return opened;
    if (start != kAddresses.start) {
      api_.cuMemAddressFree(start, kAddresses.bytes);
      return fail("the driver gave the address {:#x} in place of {:#x}", start, kAddresses.start);
    }
    reserved_ = true;
  }
  small_.emplace(kHeapPage);
  large_.emplace(kAddresses.bytes).give(kLargeArea);
  next_small_page_ = kSmallArea.start;
  return {};
}

tl::expected<CUdeviceptr, CUresult> Heap::allocate(std::uint64_t bytes) {
  if (bytes > kLargeArea.bytes) return tl::unexpected(CUDA_ERROR_OUT_OF_MEMORY);
  const std::uint64_t room = room_for(bytes);
  CUdeviceptr start = (bytes > kLargestSmall ? large_ : small_)->take(room);
  if (bytes > kLargestSmall) {
    if (!start) return tl::unexpected(CUDA_ERROR_OUT_OF_MEMORY);
    if (const CUresult result = maps_large_ ? map({start, room}) : CUDA_SUCCESS; result != CUDA_SUCCESS) {
      large_->give({start, room});
      return tl::unexpected(result);
    }
  } else if (!start) {
    if (!kSmallArea.contains(next_small_page_)) return tl::unexpected(CUDA_ERROR_OUT_OF_MEMORY);
    const Span page = {next_small_page_, kHeapPage};
    if (const CUresult result = map(page); result != CUDA_SUCCESS) return tl::unexpected(result);
    next_small_page_ += kHeapPage;
    small_->give(page);
    start = small_->take(room);
  }
  allocations_[start] = bytes;
  return start;
}

bool Heap::free(CUdeviceptr start) {
  const auto found = allocations_.find(start);
  if (found == allocations_.end()) return false;
  const bool is_large = found->second > kLargestSmall;
  if (is_large && maps_large_) unmap(start);
  (is_large ? large_ : small_)->give({start, room_for(found->second)});
  allocations_.erase(found);
  return true;
}

void Heap::clear() {
  while (!mappings_.empty()) unmap(mappings_.begin()->first);
  allocations_.clear();
}

std::optional<Span> Heap::find(CUdeviceptr address) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return std::nullopt;
  const Span allocation = {std::prev(after)->first, std::prev(after)->second};
  return allocation.contains(address) ? std::optional(allocation) : std::nullopt;
}

std::vector<Span> Heap::allocations() const {
  std::vector<Span> spans;
  spans.reserve(allocations_.size());
  for (const auto& [start, bytes] : allocations_) spans.push_back({start, bytes});
  return spans;
}

tl::expected<Span, CUresult> Heap::arena(std::uint64_t bytes) {
  if (bytes > kArenaArea.bytes) return tl::unexpected(CUDA_ERROR_OUT_OF_MEMORY);
  const auto mapped = mappings_.find(kArenaArea.start);
  if (mapped == mappings_.end() || mapped->second < bytes) {
    if (mapped != mappings_.end()) unmap(kArenaArea.start);
    const CUresult result = map({kArenaArea.start, room_for(std::max(bytes, kHeapPage))});
    if (result != CUDA_SUCCESS) return tl::unexpected(result);
  }
  return Span{kArenaArea.start, bytes};
}

CUresult Heap::map(Span pages) {
  CUmemGenericAllocationHandle handle = 0;
  CUresult result = api_.cuMemCreate(&handle, pages.bytes, &properties_, 0);
  if (result != CUDA_SUCCESS) return result;
  result = api_.cuMemMap(pages.start, pages.bytes, 0, handle, 0);
  api_.cuMemRelease(handle);  // The memory stays allocated for as long as it is mapped.
  if (result != CUDA_SUCCESS) return result;
  mappings_[pages.start] = pages.bytes;
  const CUmemAccessDesc access = {properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  result = api_.cuMemSetAccess(pages.start, pages.bytes, &access, 1);
  if (result != CUDA_SUCCESS) unmap(pages.start);
  return result;
}

void Heap::unmap(CUdeviceptr start) { api_.cuMemUnmap(start, mappings_.extract(start).mapped()); }

}  // namespace longhaul::checkpoint
