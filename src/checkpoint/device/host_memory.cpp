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

void HostMemory::add(const void* start, CUdeviceptr on_device, std::uint64_t bytes) {
  regions_[on_device] = {{static_cast<const char*>(start), bytes}};
}

void HostMemory::remove(const void* start) {
  std::erase_if(regions_, [&](const auto& region) { return region.second.contents.data() == start; });
}

HostMemory::Pointer HostMemory::classify(std::uint64_t word) const {
  if (Heap::kAddresses.contains(word)) return Pointer::None;
  if (find_in(regions_, word) != regions_.end()) return Pointer::ToPinned;
  if (!kHostAddresses.contains(word) || !platform::is_address_in_use(word)) return Pointer::None;
  unsigned type = 0;
  api_->cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, word);
  if (type != 0 || !platform::read_own_memory(word, 1)) return Pointer::Suspect;
  return platform::is_on_own_stack(word) ? Pointer::ToStack : Pointer::ToPageable;
}

HostMemory::Pointer HostMemory::find_pointer_in(std::string_view bytes, std::uint64_t whole_copy_bytes) {
  const bool is_small = whole_copy_bytes <= kLargestDescriptor;
  if (regions_.empty() && !is_small) return Pointer::None;
  Span sought = {0, ~std::uint64_t{0}};
  if (!is_small) {
    const auto& [last, region] = *regions_.rbegin();
    sought = {regions_.begin()->first, last + region.contents.size() - regions_.begin()->first};
  }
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
    if (region.watched) digest = hash_parts({digest.hex(), region.contents});
  }
  return digest;
}

}  // namespace longhaul::checkpoint
