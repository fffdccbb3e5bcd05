#include "runtime/device_runner.h"

#include <cstring>
#include <utility>
#include <vector>

#include "base/log.h"

namespace longhaul::runtime {

DeviceRunner::DeviceRunner(std::shared_ptr<Context> context, std::shared_ptr<const Companion> companion,
                           LanePool::Lease lane, const std::array<std::uint32_t, 3>& block,
                           CUstream first_stream)
    : context_(std::move(context)),
      companion_(std::move(companion)),
      lane_(std::move(lane)),
      api_(context_->api),
      block_(block),
      first_stream_(first_stream) {}

Result<void> DeviceRunner::start(const rewrite::SliceLaunch& slice) {
  const driver::ContextScope scope(api_, context_->handle);
  CUstream stream = first_stream_ ? first_stream_ : lane_->stream;
  auto launched = api_.check(scope.status(), "cuCtxPushCurrent");
  if (launched) launched = prepare_arena(slice, stream);
  if (launched) launched = api_.check(api_.cuEventRecord(lane_->begun, stream), "cuEventRecord");
  if (launched) launched = launch(slice, stream);

  if (launched) {
    followed_ =
        api_.check(api_.cuMemcpyDtoHAsync_v2(lane_->status, lane_->arena, rewrite::kStatusBytes, stream),
                   "cuMemcpyDtoHAsync");
    if (followed_) followed_ = api_.check(api_.cuEventRecord(lane_->ended, stream), "cuEventRecord");
  } else if (first_stream_) {
    // The program's stream may still hold a write to the arena.
    lane_->draining = api_.cuEventRecord(lane_->ended, stream) == CUDA_SUCCESS;
    return launched;
  } else {
    followed_ = launched;  // poll() tells another kernel's fault from a failure of our own.
  }
  first_stream_ = nullptr;
  return {};
}

Result<void> DeviceRunner::prepare_arena(const rewrite::SliceLaunch& slice, CUstream stream) {
  if (first_stream_) {
    for (const ConstantCopy& copy : companion_->constants()) {
      const CUresult result = api_.cuMemcpyDtoDAsync_v2(copy.to, copy.from, copy.bytes, stream);
      if (result != CUDA_SUCCESS) return api_.check(result, "cuMemcpyDtoDAsync");
    }
  }
  if (slice.upload.empty()) {
    if (slice.zeroed_bytes == 0) return {};
    return api_.check(api_.cuMemsetD8Async(lane_->arena, 0, slice.zeroed_bytes, stream), "cuMemsetD8Async");
  }
  // The driver stages pageable memory before it returns, but may wait for the stream to do so.
  const void* source = slice.upload.data();
  if (slice.upload.size() <= Lane::kStagingBytes)
    source = std::memcpy(lane_->staging, source, slice.upload.size());
  return api_.check(api_.cuMemcpyHtoDAsync_v2(lane_->arena, source, slice.upload.size(), stream),
                    "cuMemcpyHtoDAsync");
}

Result<void> DeviceRunner::launch(const rewrite::SliceLaunch& slice, CUstream stream) {
  auto* buffer = const_cast<std::byte*>(slice.parameters.data());  // The driver only reads it.
  const auto& parameters = companion_->manifest().parameters;
  std::vector<void*> arguments;
  arguments.reserve(parameters.size() + 1);
  for (const rewrite::Parameter& parameter : parameters) arguments.push_back(buffer + parameter.offset);
  arguments.push_back(buffer + slice.added_parameter);
  return api_.check(
      api_.cuLaunchKernel(companion_->function(), slice.blocks, 1, 1, block_[0], block_[1], block_[2],
                          slice.dynamic_shared_bytes, stream, arguments.data(), nullptr),
      "cuLaunchKernel");
}

SliceRunner::Progress DeviceRunner::poll() {
  const driver::ContextScope scope(api_, context_->handle);
  if (!followed_) return failure(followed_.error());
  const CUresult result = api_.cuEventQuery(lane_->ended);
  if (result == CUDA_ERROR_NOT_READY) return {};
  if (result != CUDA_SUCCESS) return failure(api_.check(result, "cuEventQuery").error());

  Progress progress = {.kind = Progress::Kind::Ended};
  std::memcpy(progress.status.data(), lane_->status, progress.status.size());
  float milliseconds = 0;
  if (api_.cuEventElapsedTime(&milliseconds, lane_->begun, lane_->ended) == CUDA_SUCCESS) {
    progress.time =
        std::chrono::duration_cast<Duration>(std::chrono::duration<double, std::milli>(milliseconds));
  }
  return progress;
}

SliceRunner::Progress DeviceRunner::failure(Error cause) {
  const bool faulted = context_->has_faulted();
  log_debug("{}: {}", companion_->manifest().kernel, cause.message);
  return {.kind = faulted ? Progress::Kind::Faulted : Progress::Kind::Failed, .cause = std::move(cause)};
}

}  // namespace longhaul::runtime
