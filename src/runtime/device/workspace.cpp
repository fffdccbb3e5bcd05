#include "runtime/device/workspace.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "runtime/device/wait_policy.h"
#include "slicing/slice_plan.h"

namespace longhaul::runtime {
namespace {

constexpr std::size_t kStatusRoom = (1 + Workspace::kSideStreams) * slicing::kStatusBytes;

}  // namespace

Result<void> Workspace::create(const driver::Driver& api) {
  constexpr std::size_t kPinnedBytes = kStatusRoom + kStagingBytes + Chain::kBytes;
  Result<void> made;
  if (!pinned) made = api.check(pinned.create(api, api.cuMemHostAlloc, kPinnedBytes, 0U), "cuMemHostAlloc");
  if (made && !stream) made = api.check(create_nonblocking_stream(api, stream), "cuStreamCreate");
  if (made && !begun) made = api.check(create_event(api, begun, CU_EVENT_DEFAULT), "cuEventCreate");
  if (made && !ended) made = api.check(create_event(api, ended, CU_EVENT_DEFAULT), "cuEventCreate");
  if (!made) return made;
  status = static_cast<std::byte*>(pinned.get());
  staging = status + kStatusRoom;
  return chain.create(api, staging + kStagingBytes);
}

void Workspace::disown() {
  stream.disown();
  begun.disown();
  ended.disown();
  pinned.disown();
  chain.disown();
  for (OwnedStream& side : side_streams) side.disown();
}

Result<void> Workspace::finish(const driver::Driver& api) const {
  const CUresult result = api.cuEventRecord(ended.get(), stream.get());
  if (result != CUDA_SUCCESS) return api.check(result, "cuEventRecord");
  return api.check(spin_until_ready([&] { return api.cuEventQuery(ended.get()); }), "cuEventQuery");
}

Result<void> Workspace::read(const driver::Driver& api, CUdeviceptr from, std::span<std::byte> to) const {
  for (std::size_t done = 0; done < to.size(); done += kStagingBytes) {
    const std::size_t bytes = std::min(kStagingBytes, to.size() - done);
    auto copied =
        api.check(api.cuMemcpyDtoHAsync_v2(staging, from + done, bytes, stream.get()), "cuMemcpyDtoHAsync");
    if (copied) copied = finish(api);
    if (!copied) return copied;
    std::memcpy(to.data() + done, staging, bytes);
  }
  return {};
}

Result<void> Workspace::write(const driver::Driver& api, CUdeviceptr to,
                              std::span<const std::byte> from) const {
  for (std::size_t done = 0; done < from.size(); done += kStagingBytes) {
    const std::size_t bytes = std::min(kStagingBytes, from.size() - done);
    std::memcpy(staging, from.data() + done, bytes);
    auto copied =
        api.check(api.cuMemcpyHtoDAsync_v2(to + done, staging, bytes, stream.get()), "cuMemcpyHtoDAsync");
    if (copied) copied = finish(api);
    if (!copied) return copied;
  }
  return {};
}

WorkspacePool::~WorkspacePool() {
  for (const auto& workspace : workspaces_) workspace->disown();
  for (const auto& workspace : incomplete_) workspace->disown();
}

void WorkspacePool::GiveBack::operator()(Workspace* workspace) const {
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.push_back(workspace);
}

Result<WorkspacePool::Lease> WorkspacePool::acquire(std::size_t arena_bytes) {
  Result<Lease> workspace = take_idle(arena_bytes);
  if (!*workspace) workspace = create();
  if (!workspace || (*workspace)->arena_bytes >= arena_bytes) return workspace;
  if (const auto grown = grow(**workspace, arena_bytes); !grown) return tl::unexpected(grown.error());
  return workspace;
}

// Takes the smallest idle workspace that is large enough, or else the largest.
WorkspacePool::Lease WorkspacePool::take_idle(std::size_t arena_bytes) {
  const std::lock_guard lock(mutex_);
  for (Workspace* workspace : idle_) {
    if (workspace->draining)
      workspace->draining = api_.cuEventQuery(workspace->ended.get()) == CUDA_ERROR_NOT_READY;
  }
  const auto best = std::ranges::min_element(idle_, {}, [&](const Workspace* workspace) {
    const bool too_small = workspace->arena_bytes < arena_bytes;
    return std::tuple(workspace->draining, too_small,
                      too_small ? arena_bytes - workspace->arena_bytes : workspace->arena_bytes);
  });
  if (best == idle_.end() || (*best)->draining) return Lease(nullptr, {this});
  Lease lease(*best, {this});
  idle_.erase(best);
  return lease;
}

std::unique_ptr<Workspace> WorkspacePool::take_incomplete_or_new() {
  const std::lock_guard lock(mutex_);
  if (incomplete_.empty()) return std::make_unique<Workspace>(api_);
  std::unique_ptr<Workspace> workspace = std::move(incomplete_.back());
  incomplete_.pop_back();
  return workspace;
}

Result<WorkspacePool::Lease> WorkspacePool::create() {
  std::unique_ptr<Workspace> workspace = take_incomplete_or_new();
  const Result<void> made = workspace->create(api_);

  const std::lock_guard lock(mutex_);
  if (!made) {
    incomplete_.push_back(std::move(workspace));
    return tl::unexpected(made.error());
  }
  workspaces_.push_back(std::move(workspace));
  idle_.reserve(workspaces_.size());  // Giving a workspace back must not throw.
  return Lease(workspaces_.back().get(), {this});
}

Result<void> WorkspacePool::grow(Workspace& workspace, std::size_t arena_bytes) {
  CUresult result = workspace.memory.grow(arena_bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && release_idle_arenas())
    result = workspace.memory.grow(arena_bytes);
  workspace.arena = workspace.memory.address();
  workspace.arena_bytes = workspace.memory.bytes();
  if (result != CUDA_SUCCESS)
    return fail("allocating {} bytes failed with {}", arena_bytes, api_.describe(result));
  log_debug("allocated an arena of {} bytes at {:#x}", workspace.arena_bytes, workspace.arena);
  return {};
}

bool WorkspacePool::release_idle_arenas() {
  std::vector<Lease> unused;
  {
    const std::lock_guard lock(mutex_);
    unused.reserve(idle_.size());
    for (Workspace* workspace : idle_) {
      if (!workspace->draining) unused.push_back(Lease(workspace, {this}));
    }
    std::erase_if(idle_, [](const Workspace* workspace) { return !workspace->draining; });
  }
  bool released = false;
  for (const Lease& workspace : unused) {
    released = workspace->memory.unmap() || released;
    workspace->arena = workspace->memory.address();
    workspace->arena_bytes = workspace->memory.bytes();
  }
  return released;
}

}  // namespace longhaul::runtime
