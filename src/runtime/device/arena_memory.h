// The device memory behind a workspace's arena. Freeing memory waits for the whole device, so an arena that
// is too small cannot simply be replaced. Where the driver can, it is mapped piece by piece into a range of
// addresses, and nothing is wasted. Elsewhere, and beyond that range, the outgrown ones are kept.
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
  // After the context has gone, which takes allocations with it but not mappings.
  ~ArenaMemory();

  CUdeviceptr address() const;
  std::size_t bytes() const;

  // To at least `wanted`, with any contents. The context must be current for these.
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
