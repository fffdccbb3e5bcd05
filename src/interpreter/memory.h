#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/result.h"

namespace longhaul::interpreter {

// A device address is the host address of the same byte.
using Address = std::uint64_t;

inline std::byte* host_pointer(Address address) { return reinterpret_cast<std::byte*>(address); }
inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

enum class RegionKind : std::uint8_t {
  Allocation,  // From allocate().
  Host,        // From register_host().
  Variable,    // A module's `.global` variable.
  Constants,   // All of a module's `.const` variables. Kernels cannot write it.
  Heap,        // From a kernel's `malloc`.
};

struct Region {
  Address base = 0;
  std::uint64_t bytes = 0;
  RegionKind kind = RegionKind::Allocation;
  std::shared_ptr<void> storage;    // Keeps the bytes valid after a free. Null for RegionKind::Host.
  std::uint64_t mirror_offset = 0;  // The device adds this to an address, to reach a second mapping of it.

  bool contains(Address address, std::uint64_t length) const {
    return address - base <= bytes && length <= bytes - (address - base);
  }
};

// The memory that kernels may touch. Safe to use from any thread, also while kernels run.
class Memory {
 public:
  static constexpr std::uint64_t kAlignment = 512;
  // The error of an allocation that finds no room starts with this.
  static constexpr const char* kCannotAllocate = "cannot allocate";

  explicit Memory(std::uint64_t capacity) : capacity_(capacity) {}

  // Holds poison, not zeros. An unused gap follows it, so that an overrun faults.
  Result<Address> allocate(std::uint64_t bytes, RegionKind kind = RegionKind::Allocation,
                           std::uint64_t alignment = kAlignment);
  // Adds an allocation whose storage the caller has made. It must not overlap a region.
  Result<Address> adopt(const Region& region);
  // Fails unless a region of that kind starts at `base`.
  Result<void> free(Address base, RegionKind kind = RegionKind::Allocation);

  // Lets kernels use memory that the caller owns. Fails if it overlaps a region.
  Result<void> register_host(void* start, std::uint64_t bytes);
  Result<void> unregister_host(void* start) { return free(address_of(start), RegionKind::Host); }

  // The region that holds all of the `bytes` bytes at `address`.
  std::optional<Region> find(Address address, std::uint64_t bytes = 1) const;

  std::uint64_t capacity() const { return capacity_; }
  std::uint64_t used() const;

  // What kernels may hold from `malloc` at one time: 8 MiB unless set.
  void set_heap_limit(std::uint64_t bytes);

  // Changes whenever a region goes away.
  std::uint64_t generation() const { return generation_.load(std::memory_order_acquire); }

 private:
  std::uint64_t capacity_;
  mutable std::mutex mutex_;
  std::map<Address, Region> regions_;
  std::uint64_t used_ = 0;
  std::uint64_t heap_used_ = 0;
  std::uint64_t heap_limit_ = std::uint64_t{8} << 20;
  std::atomic<std::uint64_t> generation_ = 0;
};

}  // namespace longhaul::interpreter
