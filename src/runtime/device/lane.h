// What the jobs of one stream need on the device, and a context's pool of it. It all lasts as long as the
// context, since freeing memory waits for the whole device.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/result.h"
#include "runtime/device/arena_memory.h"
#include "runtime/device/chain.h"

namespace longhaul::runtime {

struct Lane {
  static constexpr std::size_t kStagingBytes = 64 << 10;

  explicit Lane(const driver::Driver& api) : memory(api) {}

  CUstream stream = nullptr;  // For read() and write(). The program's legacy stream does not hold it up.
  CUevent begun = nullptr;
  CUevent ended = nullptr;
  std::byte* status = nullptr;   // Pinned, slicing::kStatusBytes long.
  std::byte* staging = nullptr;  // Pinned, kStagingBytes long.
  ArenaMemory memory;
  CUdeviceptr arena = 0;
  std::size_t arena_bytes = 0;
  Chain chain;
  bool draining = false;  // Not to be used until `ended` has passed.

  // Keeps it from other use until what is now in `user` has ended.
  void drain(const driver::Driver& api, CUstream user) {
    draining = api.cuEventRecord(ended, user) == CUDA_SUCCESS;
  }

  // These wait by polling, since a synchronize would print the program's device output early.
  Result<void> finish(const driver::Driver& api) const;
  Result<void> read(const driver::Driver& api, CUdeviceptr from, std::span<std::byte> to) const;
  Result<void> write(const driver::Driver& api, CUdeviceptr to, std::span<const std::byte> from) const;
};

class LanePool {
 public:
  struct GiveBack {
    LanePool* pool;
    void operator()(Lane* lane) const;
  };
  using Lease = std::unique_ptr<Lane, GiveBack>;

  explicit LanePool(const driver::Driver& api) : api_(api) {}

  // The context must be current. The pool outlives the lease.
  Result<Lease> acquire(std::size_t arena_bytes);

 private:
  Lease take_idle(std::size_t arena_bytes);
  Result<Lease> create();
  Result<void> grow(Lane& lane, std::size_t arena_bytes);
  void release_idle_arenas();

  const driver::Driver& api_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<Lane*> idle_;
};

}  // namespace longhaul::runtime
