// Allocates device memory at addresses that depend only on the order of allocations, so that a restarted
// program gets the same ones. The driver's own addresses differ from run to run. Any change to how the heap
// chooses an address breaks saved checkpoints.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "driver/driver.h"

namespace longhaul::checkpoint {

struct Span {
  CUdeviceptr start = 0;
  std::uint64_t bytes = 0;

  bool contains(CUdeviceptr address, std::uint64_t length = 1) const {
    return address - start <= bytes && length <= bytes - (address - start);
  }
};

// A free list that picks the best fit, and then the lowest address. It never merges two ranges across a
// multiple of `wall`.
class FreeRanges {
 public:
  explicit FreeRanges(std::uint64_t wall) : wall_(wall) {}

  // Returns zero if no free range is large enough.
  CUdeviceptr take(std::uint64_t bytes);
  void give(Span range);

 private:
  std::uint64_t wall_;
  std::map<CUdeviceptr, std::uint64_t> by_start_;
  std::set<std::pair<std::uint64_t, CUdeviceptr>> by_size_;
};

class Heap {
 public:
  // These addresses are far from where Linux, the driver and AddressSanitizer put things.
  static constexpr Span kAddresses = {0x2000'0000'0000, std::uint64_t{1} << 40};
  static constexpr std::uint64_t kAlignment = 512;

  explicit Heap(const driver::Driver& api) : api_(api) {}

  // Prepares the heap for the current context's device. The heap must be empty.
  Result<void> open();

  // A rehearsal calls this. It needs only the addresses, and must leave the memory to the real run.
  void leave_large_allocations_unmapped() { maps_large_ = false; }

  tl::expected<CUdeviceptr, CUresult> allocate(std::uint64_t bytes);
  // Returns false if no allocation starts at `start`. The device must have finished with the allocation.
  bool free(CUdeviceptr start);
  void clear();

  std::optional<Span> find(CUdeviceptr address) const;
  std::vector<Span> allocations() const;

  // Returns the memory for a job's suspended threads. It serves one job at a time, and is always at the same
  // address. A larger request may discard its contents.
  tl::expected<Span, CUresult> arena(std::uint64_t bytes);

 private:
  CUresult map(Span pages);
  void unmap(CUdeviceptr start);

  const driver::Driver& api_;
  bool reserved_ = false;
  bool maps_large_ = true;
  CUmemAllocationProp properties_ = {};
  std::map<CUdeviceptr, std::uint64_t> allocations_;
  std::map<CUdeviceptr, std::uint64_t> mappings_;
  // Small allocations share pages, which stay mapped. A large one has its own.
  std::optional<FreeRanges> small_;
  std::optional<FreeRanges> large_;
  CUdeviceptr next_small_page_ = 0;
};

}  // namespace longhaul::checkpoint
