// Tracks pinned and managed memory, and finds pointers to memory outside the heap in what the program sends
// to the device. A checkpoint holds none of that memory. A kernel may use it only as shared_memory.h allows.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "base/hash.h"
#include "checkpoint/device/shared_memory.h"

namespace longhaul::checkpoint {

class HostMemory {
 public:
  // A copy of more bytes than this is *large*.
  static constexpr std::size_t kLargestDescriptor = 4096;

  // `reaches_pageable` says that kernels can use any of the host's memory, as HMM allows.
  void open(const driver::Driver& api, bool reaches_pageable);
  bool reaches_pageable() const { return reaches_pageable_; }

  // Records a pinned or managed region. `on_device` is the address at which kernels see it.
  void add(void* start, CUdeviceptr on_device, std::uint64_t bytes, bool is_managed = false);
  void remove(const void* start);
  bool has_region_at(CUdeviceptr address) const;
  // Returns the region that holds `address`, if one does, and stops watching it.
  std::optional<SharedMemory::Region> share(CUdeviceptr address);
  bool has_pointer_to_region(std::string_view bytes) const;

  // Says what a word points to outside the heap. Later values are worse.
  enum class Pointer : std::uint8_t {
    None,
    ToStack,     // It is the calling thread's stack.
    ToPageable,  // It is any other ordinary memory of the host.
    Suspect,     // It is the driver's own memory, or may lead to pinned memory.
    ToPinned,    // Managed memory counts as pinned.
  };
  Pointer classify(std::uint64_t word) const;

  // Searches `bytes`, which are part of a copy to the device, for the worst pointer. In a large copy, only
  // pinned memory is looked for. A match there may be chance, so it gives Suspect, and that region is
  // *watched* from then on.
  Pointer find_pointer_in(std::string_view bytes, std::uint64_t whole_copy_bytes);
  // Returns a hash of the contents of the watched regions, which shows whether a kernel has written to them.
  ContentHash watched_digest() const;

 private:
  struct Pinned {
    std::span<char> contents;
    bool is_managed = false;
    bool is_shared = false;
    bool watched = false;
  };
  using Regions = std::map<CUdeviceptr, Pinned>;

  template <class Map>
  static auto find_in(Map& regions, std::uint64_t word);
  // Returns the addresses from the first region to the last. There must be one.
  Span extent() const;
  bool is_near_region(std::uint64_t word) const;

  const driver::Driver* api_ = nullptr;
  bool reaches_pageable_ = false;
  Regions regions_;
};

}  // namespace longhaul::checkpoint
