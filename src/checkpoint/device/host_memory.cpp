#include "checkpoint/device/host_memory.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "platform/address_space.h"
#include "platform/own_memory.h"
#include "platform/threads.h"

namespace longhaul::checkpoint {
namespace {

// Linux puts stacks, heaps and mappings in this range. A lower value is more likely a count than a pointer.
constexpr Span kHostAddresses = {std::uint64_t{1} << 44, (std::uint64_t{1} << 48) - (std::uint64_t{1} << 44)};

}  // namespace

template <class Map>
auto HostMemory::find_in(Map& regions, std::uint64_t word) {
  const auto after = regions.upper_bound(word);
  if (after == regions.begin()) return regions.end();
  const auto found = std::prev(after);
  return word - found->first < found->second.contents.size() ? found : regions.end();
}

void HostMemory::open(const driver::Driver& api, bool reaches_pageable) {
  api_ = &api;
  reaches_pageable_ = reaches_pageable;
}

void HostMemory::add(void* start, CUdeviceptr on_device, std::uint64_t bytes, bool is_managed) {
  regions_[on_device] = {{static_cast<char*>(start), bytes}, is_managed};
}

bool HostMemory::has_region_at(CUdeviceptr address) const {
  return find_in(regions_, address) != regions_.end();
}

std::optional<SharedMemory::Region> HostMemory::share(CUdeviceptr address) {
  const auto found = find_in(regions_, address);
  if (found == regions_.end()) return std::nullopt;
  Pinned& region = found->second;
  region.is_shared = true;
  return SharedMemory::Region{
      region.contents.data(), {found->first, region.contents.size()}, region.is_managed};
}

bool HostMemory::has_pointer_to_region(std::string_view bytes) const {
  if (regions_.empty()) return false;
  const Span sought = extent();
  std::uint64_t word = 0;
  for (std::size_t at = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, &bytes[at], sizeof word);
    if (sought.contains(word) && has_region_at(word)) return true;
  }
  return false;
}

// A program may pass an array's end, or a base that lies before it so that its indices can start above zero.
bool HostMemory::is_near_region(std::uint64_t word) const {
  const auto after = regions_.upper_bound(word);
  if (after != regions_.end() && after->first - word <= after->second.contents.size()) return true;
  return after != regions_.begin() &&
         word - std::prev(after)->first == std::prev(after)->second.contents.size();
}

Span HostMemory::extent() const {
  const auto& [last, region] = *regions_.rbegin();
  return {regions_.begin()->first, last + region.contents.size() - regions_.begin()->first};
}

void HostMemory::remove(const void* start) {
  std::erase_if(regions_, [&](const auto& region) { return region.second.contents.data() == start; });
}

HostMemory::Pointer HostMemory::classify(std::uint64_t word) const {
  if (Heap::kAddresses.contains(word)) return Pointer::None;
  if (has_region_at(word)) return Pointer::ToPinned;
  if (!kHostAddresses.contains(word)) return Pointer::None;
  if (is_near_region(word)) return Pointer::Suspect;
  if (!platform::is_address_in_use(word)) return Pointer::None;
  unsigned type = 0;
  api_->cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, word);
  if (type != 0 || !platform::read_own_memory(word, 1)) return Pointer::Suspect;
  return platform::is_on_own_stack(word) ? Pointer::ToStack : Pointer::ToPageable;
}

HostMemory::Pointer HostMemory::find_pointer_in(std::string_view bytes, std::uint64_t whole_copy_bytes) {
  const bool is_small = whole_copy_bytes <= kLargestDescriptor;
  if (regions_.empty() && !is_small) return Pointer::None;
  const Span sought = is_small ? Span{0, ~std::uint64_t{0}} : extent();
  Pointer pointer = Pointer::None;
  std::uint64_t word = 0;
  for (std::size_t at = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, &bytes[at], sizeof word);
    if (!sought.contains(word)) continue;
    if (const auto found = find_in(regions_, word); found != regions_.end()) {
      if (is_small) return Pointer::ToPinned;
      found->second.watched = true;
      pointer = Pointer::Suspect;
    } else if (is_small) {
      pointer = std::max(pointer, classify(word));
    }
  }
  return pointer;
}

ContentHash HostMemory::watched_digest() const {
  ContentHash digest;
  for (const auto& [address, region] : regions_) {
    if (region.watched && !region.is_shared)
      digest = hash_parts({digest.hex(), {region.contents.data(), region.contents.size()}});
  }
  return digest;
}

}  // namespace longhaul::checkpoint
