// A workspace is what the jobs of one stream need on the device. Each context has a pool of them. They last
// as long as the context, since freeing memory waits for the whole device. Only their arenas can be given
// back.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/result.h"
#include "runtime/device/arena_memory.h"
#include "runtime/device/chain.h"
#include "runtime/device/owned.h"

namespace longhaul::runtime {

struct Workspace {
  static constexpr std::size_t kStagingBytes = 64 << 10;
  static constexpr std::size_t kSideStreams = 8;

  explicit Workspace(const driver::Driver& api) : memory(api) {}

  // Creates the handles below, or those that an earlier call failed to. It does not allocate the arena.
  Result<void> create(const driver::Driver& api);
  // Gives up those handles without destroying them.
  void disown();

  OwnedStream stream;  // read() and write() copy in this non-blocking stream.
  OwnedEvent begun;    // `begun` and `ended` are recorded around a slice, to time it.
  OwnedEvent ended;
  PinnedMemory pinned;           // It holds `status`, `staging` and the chain's mirror.
  std::byte* status = nullptr;   // The statuses of the side streams follow this one.
  std::byte* staging = nullptr;  // It is kStagingBytes long.
  ArenaMemory memory;
  CUdeviceptr arena = 0;
  std::size_t arena_bytes = 0;
  Chain chain;
  // These two belong to slicers/blocks/side_streams.h.
  std::array<OwnedStream, kSideStreams> side_streams;
  std::array<bool, kSideStreams> is_copying{};
  bool draining = false;  // No other stream may use the workspace until `ended` has completed.

  // Keeps the workspace from other use until the work that is now in `user` has ended.
  void drain(const driver::Driver& api, CUstream user) {
    draining = api.cuEventRecord(ended.get(), user) == CUDA_SUCCESS;
  }

  // finish() waits for the work in `stream`. read() and write() copy through `staging`, and wait for the
  // copy. They all poll, because a synchronising call would flush the program's device printf output early.
  Result<void> finish(const driver::Driver& api) const;
  Result<void> read(const driver::Driver& api, CUdeviceptr from, std::span<std::byte> to) const;
  Result<void> write(const driver::Driver& api, CUdeviceptr to, std::span<const std::byte> from) const;
};

class WorkspacePool {
 public:
  struct GiveBack {
    WorkspacePool* pool;
    void operator()(Workspace* workspace) const;
  };
  using Lease = std::unique_ptr<Workspace, GiveBack>;

  explicit WorkspacePool(const driver::Driver& api) : api_(api) {}
  WorkspacePool(const WorkspacePool&) = delete;
  WorkspacePool& operator=(const WorkspacePool&) = delete;
  // The pool is destroyed after its context, so it leaves the workspaces' handles to the driver.
  ~WorkspacePool();

  // Lends a workspace whose arena has at least `arena_bytes`. The context must be current, and the pool must
  // outlive the lease.
  Result<Lease> acquire(std::size_t arena_bytes);
  // Gives back the arenas that no job is using, without waiting. Returns false if there was none to give.
  bool release_idle_arenas();

 private:
  Lease take_idle(std::size_t arena_bytes);
  std::unique_ptr<Workspace> take_incomplete_or_new();
  Result<Lease> create();
  Result<void> grow(Workspace& workspace, std::size_t arena_bytes);

  const driver::Driver& api_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  std::vector<Workspace*> idle_;
  // Creating these failed halfway. They are kept for the next attempt, because freeing their memory would
  // wait for the whole device.
  std::vector<std::unique_ptr<Workspace>> incomplete_;
};

}  // namespace longhaul::runtime
