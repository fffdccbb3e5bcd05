// The device memory behind a workspace's arena. Freeing an allocation waits for the whole device, but
// unmapping does not. So if the device supports virtual memory management, the arena is made of pieces that
// are mapped into a reserved range of addresses. It then grows in place, and can be given back. Otherwise a
// larger arena is allocated when one is needed, and all are kept as long as the context.
#pragma once

#include <cstddef>
#include <vector>

#include "driver/driver.h"

namespace longhaul::runtime {

class ArenaMemory {
 public:
  static constexpr std::size_t kSmallestBytes = 1 << 20;

  explicit ArenaMemory(const driver::Driver& api) : api_(api) {}
  ArenaMemory(const ArenaMemory&) = delete;
  ArenaMemory& operator=(const ArenaMemory&) = delete;
  // This runs after the context is destroyed. The driver has then freed the allocations, but not the
  // mappings.
  ~ArenaMemory();

  CUdeviceptr address() const;
  std::size_t bytes() const;

  // For these two, the context must be current and no work may be using the arena.

  // Makes the arena at least `wanted` bytes long. It need not keep its contents.
  CUresult grow(std::size_t wanted);
  // Gives back the memory that is mapped. Returns false if there was none.
  bool unmap();

 private:
  struct Piece {
    CUdeviceptr address;
    std::size_t bytes;
    bool is_mapped = false;
  };

  std::size_t mapped_bytes() const;
  void free_range();
  void reserve_range(std::size_t wanted);
  CUresult map_more(std::size_t wanted);
  CUresult allocate(std::size_t wanted);

  const driver::Driver& api_;
  std::vector<Piece> pieces_;
  CUdeviceptr range_ = 0;
  std::size_t range_bytes_ = 0;
  std::size_t page_bytes_ = 0;
  CUmemAllocationProp kind_ = {};
};

}  // namespace longhaul::runtime
