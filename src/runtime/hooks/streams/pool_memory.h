// Keeps the books of the program's stream-ordered allocations.
//
// A pool cannot reuse memory while the call that frees it is held. So a later allocation in the same stream
// takes that memory over, as it would from the pool, and the held call then frees nothing.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "runtime/ordering/operation.h"

namespace longhaul::runtime::hooks {

// Any thread may use it.
class PoolMemory {
 public:
  struct Allocation {
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
    CUmemoryPool pool = nullptr;  // It is null for the device's current pool.
    // The driver's number for the allocation tells it from a later one at the same address.
    unsigned long long buffer_id = 0;
    std::uint64_t choice = 0;  // This counts the changes of a current pool before the allocation.
  };

  static PoolMemory& instance();

  void note_allocation(CUdeviceptr address, std::size_t bytes, CUmemoryPool pool);
  void note_new_current_pool() { ++choices_; }
  // Takes the allocation off the books. Returns nothing if `address` is not that of one.
  std::optional<Allocation> take(CUdeviceptr address);

  // Makes the held form of cuMemFreeAsync.
  std::unique_ptr<Operation> held_free(const Allocation& allocation, const Stream& stream);
  // Returns the address of a fitting allocation whose free is held in `stream`, or zero.
  CUdeviceptr reuse(const Stream& stream, std::size_t bytes, CUmemoryPool pool);
  std::size_t held_bytes() const { return held_bytes_; }

 private:
  class HeldFree;

  std::atomic<std::uint64_t> choices_ = 0;
  std::atomic<std::size_t> held_bytes_ = 0;
  std::mutex mutex_;  // It guards the two below.
  std::unordered_map<CUdeviceptr, Allocation> allocations_;
  std::list<HeldFree*> held_;
};

}  // namespace longhaul::runtime::hooks
