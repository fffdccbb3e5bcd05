// Host memory that kernels can reach. A checkpoint does not hold it, so no kernel may be given any.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "base/hash.h"
#include "checkpoint/heap.h"

namespace longhaul::checkpoint {

class HostMemory {
 public:
  // `on_device` is where kernels see it.
  void add(const void* start, CUdeviceptr on_device, std::uint64_t bytes);
  void remove(const void* start);

  // Whether a kernel's argument points outside the heap: to pinned or other host memory, or to the driver's.
  bool is_foreign_pointer(std::uint64_t word) const;

  // For data on its way to the device. In much data some word may look like a pointer to pinned memory by
  // chance, so there it is only suspect, and that memory is watched. Only little data is searched for others.
  enum class Pointer : std::uint8_t { None, Suspect, ToPinned };
  Pointer find_pointer_in(std::string_view bytes, std::uint64_t whole_copy_bytes);
  // Of the contents of all that is watched.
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
