// Device memory at addresses that depend only on the order of allocations, so that a restarted program gets
// the same ones. The driver's own differ from run to run. Changing how it chooses makes old checkpoints
// useless.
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

// Best fit, then lowest address. No range reaches across a multiple of `wall`.
class FreeRanges {
 public:
  explicit FreeRanges(std::uint64_t wall) : wall_(wall) {}

  // Zero if none is large enough.
  CUdeviceptr take(std::uint64_t bytes);
  void give(Span range);

 private:
  std::uint64_t wall_;
  std::map<CUdeviceptr, std::uint64_t> by_start_;
  std::set<std::pair<std::uint64_t, CUdeviceptr>> by_size_;
};

class Heap {
 public:
  // Far from where Linux, the driver and AddressSanitizer put things.
  static constexpr Span kAddresses = {0x2000'0000'0000, std::uint64_t{1} << 40};
  static constexpr std::uint64_t kAlignment = 512;

  explicit Heap(const driver::Driver& api) : api_(api) {}

  // For the current context's device. It must be empty.
  Result<void> open();

  tl::expected<CUdeviceptr, CUresult> allocate(std::uint64_t bytes);
  // False unless an allocation starts there. Nothing may be using it.
  bool free(CUdeviceptr start);
  void clear();

  std::optional<Span> find(CUdeviceptr address) const;
  std::vector<Span> allocations() const;

  // For one job at a time, and always at the same address. Its contents do not survive a larger request.
  tl::expected<Span, CUresult> arena(std::uint64_t bytes);

 private:
  CUresult map(Span pages);
  void unmap(CUdeviceptr start);

  const driver::Driver& api_;
  bool reserved_ = false;
  CUmemAllocationProp properties_ = {};
  std::map<CUdeviceptr, std::uint64_t> allocations_;
  std::map<CUdeviceptr, std::uint64_t> mappings_;
  // Small allocations share pages, which stay mapped. A large one has its own.
  std::optional<FreeRanges> small_;
  std::optional<FreeRanges> large_;
  CUdeviceptr next_small_page_ = 0;
};

}  // namespace longhaul::checkpoint
