#include "runtime/slicers/threads/device_runner.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/log.h"

namespace longhaul::runtime {

Result<std::uint32_t> DeviceRunner::start(slicing::SlicePlan& plan, Duration length) {
  const bool first = std::exchange(first_, false);
  if (first && how_ != First::Alone) return start_in_chain(plan, length);
  number_in_chain_.reset();
  track_.set_chained(false);

  Lane& lane = track_.lane();
  CUstream stream = track_.stream();
  const slicing::SliceLaunch slice = plan.next(lane.arena, length);
  Result<void> launched = first ? mirror_constants() : Result<void>();
  if (launched) launched = prepare_arena(slice);
  if (launched) launched = api_.check(api_.cuEventRecord(lane.begun, stream), "cuEventRecord");
  if (launched) launched = launch(slice);

  if (launched) {
    followed_ = api_.check(api_.cuMemcpyDtoHAsync_v2(lane.status, lane.arena, slicing::kStatusBytes, stream),
                           "cuMemcpyDtoHAsync");
    if (followed_) followed_ = api_.check(api_.cuEventRecord(lane.ended, stream), "cuEventRecord");
    if (context_.batches) api_.cuStreamQuery(stream);
  } else if (first) {
    lane.drain(api_, stream);  // The stream may still hold a write to the arena.
    return tl::unexpected(launched.error());
  } else {
    followed_ = launched;  // poll() tells another kernel's fault from a failure of our own.
  }
  return slice.blocks;
}

Result<std::uint32_t> DeviceRunner::start_in_chain(slicing::SlicePlan& plan, Duration length) {
  Chain& chain = track_.lane().chain;
  slicing::PreviousSlice link = chain.link();
  const slicing::SliceLaunch slice = plan.next_in_chain(track_.lane().arena, length, chain.next_cell(), link,
                                                        how_ == First::ChainedAndTimed);
  auto launched = mirror_constants();
  if (launched) launched = api_.check(chain.before_launch(track_.stream()), "cuMemsetD8Async");
  if (launched) launched = launch(slice);
  if (!launched) {
    track_.lane().drain(api_, track_.stream());  // The stream may still hold a write to the ring.
    return tl::unexpected(launched.error());
  }
  number_in_chain_ = chain.after_launch(track_.stream(), link, expected_time_);
  if (context_.batches) api_.cuStreamQuery(track_.stream());
  track_.set_chained(true);
  return slice.blocks;
}

Result<void> DeviceRunner::mirror_constants() {
  for (const ConstantCopy& copy : companion_.constants()) {
    const CUresult result = api_.cuMemcpyDtoDAsync_v2(copy.to, copy.from, copy.bytes, track_.stream());
    if (result != CUDA_SUCCESS) return api_.check(result, "cuMemcpyDtoDAsync");
  }
  return {};
}

Result<void> DeviceRunner::prepare_arena(const slicing::SliceLaunch& slice) {
  const Lane& lane = track_.lane();
  if (slice.upload.empty()) {
    return api_.check(api_.cuMemsetD8Async(lane.arena, 0, slice.zeroed_bytes, track_.stream()),
                      "cuMemsetD8Async");
  }
  // The driver stages pageable memory before it returns, but may wait for the stream to do so.
  const void* source = slice.upload.data();
  if (slice.upload.size() <= Lane::kStagingBytes)
    source = std::memcpy(lane.staging, source, slice.upload.size());
  return api_.check(api_.cuMemcpyHtoDAsync_v2(lane.arena, source, slice.upload.size(), track_.stream()),
                    "cuMemcpyHtoDAsync");
}

Result<void> DeviceRunner::launch(const slicing::SliceLaunch& slice) {
  auto* buffer = const_cast<std::byte*>(slice.parameters.data());  // The driver only reads it.
  const auto& parameters = companion_.manifest().parameters;
  std::vector<void*> arguments;
  arguments.reserve(parameters.size() + 1);
  for (const slicing::Parameter& parameter : parameters) arguments.push_back(buffer + parameter.offset);
  arguments.push_back(buffer + slice.added_parameter);
  return api_.check(
      api_.cuLaunchKernel(companion_.function(), slice.blocks, 1, 1, block_[0], block_[1], block_[2],
                          slice.dynamic_shared_bytes, track_.stream(), arguments.data(), nullptr),
      "cuLaunchKernel");
}

SliceRunner::Progress DeviceRunner::poll() {
  if (number_in_chain_) return poll_chain(*number_in_chain_);
  if (!followed_) return failure(CUDA_ERROR_UNKNOWN, followed_.error());
  Lane& lane = track_.lane();
  const CUresult result = api_.cuEventQuery(lane.ended);
  if (result == CUDA_ERROR_NOT_READY) return {};
  if (result != CUDA_SUCCESS) return failure(result, api_.check(result, "cuEventQuery").error());
  lane.chain.settle();  // The slice came after all of it.

  Progress progress = {.kind = Progress::Kind::Ended};
  std::memcpy(progress.status.data(), lane.status, progress.status.size());
  float milliseconds = 0;
  if (api_.cuEventElapsedTime(&milliseconds, lane.begun, lane.ended) == CUDA_SUCCESS) {
    progress.time =
        std::chrono::duration_cast<Duration>(std::chrono::duration<double, std::milli>(milliseconds));
  }
  return progress;
}

SliceRunner::Progress DeviceRunner::poll_chain(std::uint64_t number) {
  Chain& chain = track_.lane().chain;
  const CUresult result = chain.poll(number);
  if (result == CUDA_ERROR_NOT_READY) return {};
  if (result != CUDA_SUCCESS) {
    Progress failed = failure(result, api_.check(result, "reading the status of a slice").error());
    failed.later_suspects = chain.launches_after(number);
    return failed;
  }
  const auto status = slicing::ChainedStatus::read(chain.status(number));
  Duration time = status.time;
  if (how_ == First::Chained && chain.is_known(number + 1)) {
    // It had ended by then.
    if (const auto next = slicing::ChainedStatus::read(chain.status(number + 1)); !next.skipped)
      time = Duration(next.began - status.began);
  }
  Progress progress = {.kind = Progress::Kind::Ended, .time = std::max(time, kUntimed)};
  std::ranges::copy(chain.status(number), progress.status.begin());
  return progress;
}

Result<void> DeviceRunner::read(std::uint64_t offset, std::span<std::byte> bytes) {
  return track_.lane().read(api_, track_.lane().arena + offset, bytes);
}

SliceRunner::Progress DeviceRunner::failure(CUresult result, Error cause) {
  const CUresult fault = fault_in(api_, context_.handle);
  log_debug("{}: {}", companion_.manifest().kernel, cause.message);
  return {.kind = fault != CUDA_SUCCESS ? Progress::Kind::Faulted : Progress::Kind::Failed,
          .cause = std::move(cause),
          .error = static_cast<int>(fault != CUDA_SUCCESS ? fault : result)};
}

}  // namespace longhaul::runtime
