// The device memory behind a workspace's arena. Freeing memory waits for the whole device, so an arena that
// is too small cannot simply be freed and replaced. If the device supports virtual memory management, the
// arena grows in place: more pieces are mapped into a reserved range of addresses. Otherwise, or once that
// range is full, a larger arena is allocated and the old one is kept.
#pragma once

#include <cstddef>
#include <vector>

#include "driver/driver.h"

namespace longhaul::runtime {

class ArenaMemory {
 public:
  explicit ArenaMemory(const driver::Driver& api) : api_(api) {}
  ArenaMemory(const ArenaMemory&) = delete;
  ArenaMemory& operator=(const ArenaMemory&) = delete;
  // This runs after the context is destroyed. The driver has then freed the allocations, but not the
  // mappings.
  ~ArenaMemory();

  CUdeviceptr address() const;
  std::size_t bytes() const;

  // grow() makes the arena at least `wanted` bytes long, and need not keep its contents. release() frees all
  // of its memory. The context must be current for both.
  CUresult grow(std::size_t wanted);
  CUresult release();

 private:
  struct Piece {
    CUdeviceptr address;
    std::size_t bytes;
    bool is_mapped = false;
  };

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
