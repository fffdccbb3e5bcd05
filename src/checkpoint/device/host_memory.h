// Tracks pinned host memory, and finds pointers to host memory in what the program sends to the device. A
// checkpoint does not hold host memory, so a kernel that uses any is not covered.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "base/hash.h"
#include "checkpoint/device/heap.h"

namespace longhaul::checkpoint {

class HostMemory {
 public:
  // Records a pinned region. `on_device` is the address at which kernels see it.
  void add(const void* start, CUdeviceptr on_device, std::uint64_t bytes);
  void remove(const void* start);

  // Returns whether `word` points to memory outside the heap: pinned or other host memory, or the driver's
  // own.
  bool is_foreign_pointer(std::uint64_t word) const;

  enum class Pointer : std::uint8_t { None, Suspect, ToPinned };
  // Searches `bytes`, which are part of a copy to the device. In a small copy, a pointer to pinned memory
  // gives ToPinned, and any other foreign pointer gives Suspect. In a large copy, only pinned memory is
  // looked for. A match there may be chance, so it gives Suspect, and that region is *watched* from then on.
  Pointer find_pointer_in(std::string_view bytes, std::uint64_t whole_copy_bytes);
  // Returns a hash of the contents of the watched regions, which shows whether a kernel has written to them.
  ContentHash watched_digest() const;

 private:
  struct Pinned {
    std::string_view contents;
    bool watched = false;
  };
  using Regions = std::map<CUdeviceptr, Pinned>;

  template <class Map>
  static auto find_in(Map& regions, std::uint64_t word);

  Regions regions_;
};

}  // namespace longhaul::checkpoint
