#include "runtime/device/lane.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "slicing/slice_plan.h"

namespace longhaul::runtime {
namespace {

constexpr std::size_t kStatusRoom = 256;
static_assert(kStatusRoom >= slicing::kStatusBytes);

}  // namespace

Result<void> Lane::finish(const driver::Driver& api) const {
  CUresult result = api.cuEventRecord(ended, stream);
  if (result != CUDA_SUCCESS) return api.check(result, "cuEventRecord");
  while ((result = api.cuEventQuery(ended)) == CUDA_ERROR_NOT_READY) std::this_thread::yield();
  return api.check(result, "cuEventQuery");
}

Result<void> Lane::read(const driver::Driver& api, CUdeviceptr from, std::span<std::byte> to) const {
  for (std::size_t done = 0; done < to.size(); done += kStagingBytes) {
    const std::size_t bytes = std::min(kStagingBytes, to.size() - done);
    auto copied =
        api.check(api.cuMemcpyDtoHAsync_v2(staging, from + done, bytes, stream), "cuMemcpyDtoHAsync");
    if (copied) copied = finish(api);
    if (!copied) return copied;
    std::memcpy(to.data() + done, staging, bytes);
  }
  return {};
}

Result<void> Lane::write(const driver::Driver& api, CUdeviceptr to, std::span<const std::byte> from) const {
  for (std::size_t done = 0; done < from.size(); done += kStagingBytes) {
    const std::size_t bytes = std::min(kStagingBytes, from.size() - done);
    std::memcpy(staging, from.data() + done, bytes);
    auto copied = api.check(api.cuMemcpyHtoDAsync_v2(to + done, staging, bytes, stream), "cuMemcpyHtoDAsync");
    if (copied) copied = finish(api);
    if (!copied) return copied;
  }
  return {};
}

void LanePool::GiveBack::operator()(Lane* lane) const {
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.push_back(lane);
}

Result<LanePool::Lease> LanePool::acquire(std::size_t arena_bytes) {
  Result<Lease> lane = take_idle(arena_bytes);
  if (!*lane) lane = create();
  if (!lane || (*lane)->arena_bytes >= arena_bytes) return lane;
  if (const auto grown = grow(**lane, arena_bytes); !grown) return tl::unexpected(grown.error());
  return lane;
}

// The smallest that is large enough, or else the largest.
LanePool::Lease LanePool::take_idle(std::size_t arena_bytes) {
  const std::lock_guard lock(mutex_);
  for (Lane* lane : idle_) {
    if (lane->draining) lane->draining = api_.cuEventQuery(lane->ended) == CUDA_ERROR_NOT_READY;
  }
  const auto best = std::ranges::min_element(idle_, {}, [&](const Lane* lane) {
    const bool too_small = lane->arena_bytes < arena_bytes;
    return std::tuple(lane->draining, too_small,
                      too_small ? arena_bytes - lane->arena_bytes : lane->arena_bytes);
  });
  if (best == idle_.end() || (*best)->draining) return Lease(nullptr, {this});
  Lease lease(*best, {this});
  idle_.erase(best);
  return lease;
}

Result<LanePool::Lease> LanePool::create() {
  auto lane = std::make_unique<Lane>(api_);
  void* pinned = nullptr;
  auto made = api_.check(api_.cuMemHostAlloc(&pinned, kStatusRoom + Lane::kStagingBytes + Chain::kBytes, 0),
                         "cuMemHostAlloc");
  if (made) made = api_.check(api_.cuStreamCreate(&lane->stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  if (made) made = api_.check(api_.cuEventCreate(&lane->begun, CU_EVENT_DEFAULT), "cuEventCreate");
  if (made) made = api_.check(api_.cuEventCreate(&lane->ended, CU_EVENT_DEFAULT), "cuEventCreate");
  if (made) {
    lane->status = static_cast<std::byte*>(pinned);
    lane->staging = lane->status + kStatusRoom;
    made = lane->chain.create(api_, lane->staging + Lane::kStagingBytes);
  }
  if (!made) return tl::unexpected(made.error());

  const std::lock_guard lock(mutex_);
  lanes_.push_back(std::move(lane));
  idle_.reserve(lanes_.size());  // Giving a lane back must not throw.
  return Lease(lanes_.back().get(), {this});
}

Result<void> LanePool::grow(Lane& lane, std::size_t arena_bytes) {
  CUresult result = lane.memory.grow(arena_bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    release_idle_arenas();
    result = lane.memory.release();
    if (result == CUDA_SUCCESS) result = lane.memory.grow(arena_bytes);
  }
  lane.arena = lane.memory.address();
  lane.arena_bytes = lane.memory.bytes();
  if (result != CUDA_SUCCESS)
    return fail("allocating {} bytes failed with {}", arena_bytes, api_.describe(result));
  log_debug("allocated an arena of {} bytes at {:#x}", lane.arena_bytes, lane.arena);
  return {};
}

void LanePool::release_idle_arenas() {
  std::vector<Lease> unused;
  {
    const std::lock_guard lock(mutex_);
    unused.reserve(idle_.size());
    for (Lane* lane : idle_) {
      if (!lane->draining) unused.push_back(Lease(lane, {this}));
    }
    std::erase_if(idle_, [](const Lane* lane) { return !lane->draining; });
  }
  for (const Lease& lane : unused) {
    lane->memory.release();
    lane->arena = lane->memory.address();
    lane->arena_bytes = lane->memory.bytes();
  }
}

}  // namespace longhaul::runtime
