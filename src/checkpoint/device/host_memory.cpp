#include "checkpoint/device/host_memory.h"

#include <cstring>
#include <iterator>

#include "platform/address_space.h"

namespace longhaul::checkpoint {
namespace {

// Linux puts stacks, heaps and mappings in this range. A lower value is more likely a count than a pointer.
constexpr Span kHostAddresses = {std::uint64_t{1} << 44, (std::uint64_t{1} << 48) - (std::uint64_t{1} << 44)};

constexpr std::size_t kLargestDescriptor = 4096;

}  // namespace

template <class Map>
auto HostMemory::find_in(Map& regions, std::uint64_t word) {
  const auto after = regions.upper_bound(word);
  if (after == regions.begin()) return regions.end();
  const auto found = std::prev(after);
  return word - found->first < found->second.contents.size() ? found : regions.end();
}

void HostMemory::add(const void* start, CUdeviceptr on_device, std::uint64_t bytes) {
  regions_[on_device] = {{static_cast<const char*>(start), bytes}};
}

void HostMemory::remove(const void* start) {
  std::erase_if(regions_, [&](const auto& region) { return region.second.contents.data() == start; });
}

bool HostMemory::is_foreign_pointer(std::uint64_t word) const {
  if (Heap::kAddresses.contains(word)) return false;
  return find_in(regions_, word) != regions_.end() ||
         (kHostAddresses.contains(word) && platform::is_address_in_use(word));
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
    } else if (is_small && pointer == Pointer::None && is_foreign_pointer(word)) {
      pointer = Pointer::Suspect;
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
