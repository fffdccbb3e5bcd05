#include "interpreter/memory.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "interpreter/address_map.h"
#include "interpreter/random.h"

namespace longhaul::interpreter {
namespace {

constexpr std::uint64_t kGapBytes = 256;

// The rest of a larger allocation is left untouched, so that it costs the host nothing until it is used.
constexpr std::uint64_t kMostPoisonedBytes = std::uint64_t{16} << 20;

}  // namespace

Result<Address> Memory::allocate(std::uint64_t bytes, RegionKind kind, std::uint64_t alignment) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t heap_left = heap_limit_ - std::min(heap_used_, heap_limit_);
  const std::uint64_t left = std::min(capacity_ - used_, kind == RegionKind::Heap ? heap_left : capacity_);
  if (bytes > left) return fail("{} {} bytes: the CPU device has {} left", kCannotAllocate, bytes, left);

  alignment = std::max<std::uint64_t>(alignment, 16);
  const std::shared_ptr<void> storage(std::malloc(bytes + alignment + kGapBytes), std::free);
  if (!storage) return fail("{} {} bytes: the host is out of memory", kCannotAllocate, bytes);
  const Address base = align_up(address_of(storage.get()), alignment);
  Random(bytes).poison({host_pointer(base), std::min(bytes, kMostPoisonedBytes)});

  regions_[base] = {base, bytes, kind, storage};
  used_ += bytes;
  if (kind == RegionKind::Heap) heap_used_ += bytes;
  return base;
}

Result<Address> Memory::adopt(const Region& region) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t left = capacity_ - used_;
  if (region.bytes > left) return fail("cannot add {} bytes: the CPU device has {} left", region.bytes, left);
  regions_[region.base] = region;
  used_ += region.bytes;
  return region.base;
}

Result<void> Memory::free(Address base, RegionKind kind) {
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(base);
  if (found == regions_.end() || found->second.kind != kind) {
    return fail("cannot free {:#x}: no allocation of that kind starts there", base);
  }
  if (kind != RegionKind::Host) used_ -= found->second.bytes;
  if (kind == RegionKind::Heap) heap_used_ -= found->second.bytes;
  regions_.erase(found);
  generation_.fetch_add(1, std::memory_order_release);
  return {};
}

Result<void> Memory::register_host(void* start, std::uint64_t bytes) {
  const Address base = address_of(start);
  if (base == 0 || base + bytes <= base) return fail("cannot register {} bytes at {:#x}", bytes, base);
  const std::scoped_lock lock(mutex_);
  if (const auto after = regions_.lower_bound(base + bytes); after != regions_.begin()) {
    const Region& last = std::prev(after)->second;
    if (last.base >= base || last.base + last.bytes > base) {
      return fail("cannot register {} bytes at {:#x}: they overlap the memory at {:#x}", bytes, base,
                  last.base);
    }
  }
  regions_[base] = {base, bytes, RegionKind::Host, nullptr};
  return {};
}

std::optional<Region> Memory::find(Address address, std::uint64_t bytes) const {
  const std::scoped_lock lock(mutex_);
  const auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return std::nullopt;
  const Region& region = std::prev(after)->second;
  return region.contains(address, bytes) ? std::optional(region) : std::nullopt;
}

std::uint64_t Memory::used() const {
  const std::scoped_lock lock(mutex_);
  return used_;
}

void Memory::set_heap_limit(std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  heap_limit_ = bytes;
}

}  // namespace longhaul::interpreter
