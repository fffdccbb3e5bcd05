#include "runtime/slicers/threads/thread_slicer.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/log.h"

namespace longhaul::runtime {

Slicer::Progress absorb_status(slicing::SlicePlan& plan,
                               std::span<const std::byte, slicing::kStatusBytes> status, Duration time) {
  using Kind = Slicer::Progress::Kind;
  const std::uint64_t earlier_suspensions = plan.suspensions();
  const std::uint64_t restored_bytes = plan.saved_bytes();
  if (auto absorbed = plan.absorb(status); !absorbed)
    return {.kind = Kind::Failed, .cause = std::move(absorbed.error())};
  return {.kind = Kind::Ended,
          .time = time,
          .suspensions = plan.suspensions() - earlier_suspensions,
          .state_bytes = std::max(restored_bytes, plan.saved_bytes()),
          .is_last = plan.finished()};
}

void ThreadSlicer::begin(DeviceStream& stream, FirstSlice first, Duration expected_time) {
  stream_ = &stream;
  plan_ = unstarted_;
  how_ = first;
  expected_time_ = expected_time;
  is_first_ = true;
  own_arena_.reset();
  number_in_chain_.reset();
  late_error_ = {};
  is_draining_ = false;
}

Result<std::uint32_t> ThreadSlicer::launch_slice(Duration length) {
  const bool first = std::exchange(is_first_, false);
  if (first && how_ != FirstSlice::Alone) return launch_in_chain(length);
  number_in_chain_.reset();
  stream_->set_chained(false);
  stream_->gather_memory();  // The job may have moved to a stand-in stream since its last slice.

  Workspace& workspace = stream_->workspace();
  CUstream stream = stream_->handle();
  const slicing::SliceLaunch slice = plan_->next(arena(), length);
  Result<void> launched = first ? mirror_constants() : Result<void>();
  if (launched) launched = prepare_arena(slice);
  if (launched) launched = api_.check(api_.cuEventRecord(workspace.begun.get(), stream), "cuEventRecord");
  if (launched) launched = launch(slice);

  if (launched) {
    late_error_ =
        api_.check(api_.cuMemcpyDtoHAsync_v2(workspace.status, arena(), slicing::kStatusBytes, stream),
                   "cuMemcpyDtoHAsync");
    if (late_error_)
      late_error_ = api_.check(api_.cuEventRecord(workspace.ended.get(), stream), "cuEventRecord");
    if (context_.batches) api_.cuStreamQuery(stream);
  } else if (first) {
    workspace.drain(api_, stream);  // The stream may still hold a write to the arena.
    return tl::unexpected(launched.error());
  } else {
    late_error_ = launched;  // poll() works out whether a kernel's fault caused this.
  }
  return slice.blocks;
}

Result<std::uint32_t> ThreadSlicer::launch_in_chain(Duration length) {
  Chain& chain = stream_->workspace().chain;
  slicing::PreviousSlice previous = chain.previous_slice();
  const slicing::SliceLaunch slice =
      plan_->next_in_chain(arena(), length, chain.next_cell(), previous, how_ == FirstSlice::ChainedAndTimed);
  auto launched = mirror_constants();
  if (launched) launched = api_.check(chain.before_launch(stream_->handle()), "cuMemsetD8Async");
  if (launched) launched = launch(slice);
  if (!launched) {
    stream_->workspace().drain(api_, stream_->handle());  // The stream may still hold a write to the ring.
    return tl::unexpected(launched.error());
  }
  number_in_chain_ = chain.after_launch(stream_->handle(), previous, expected_time_);
  if (context_.batches) api_.cuStreamQuery(stream_->handle());
  stream_->set_chained(true);
  return slice.blocks;
}

Result<void> ThreadSlicer::launch_rest() {
  Result<void> launched;
  while (launched && !plan_->finished()) {
    const slicing::SliceLaunch slice = plan_->next_without_limit(arena());
    launched = prepare_arena(slice).and_then([&] { return launch(slice); });
  }
  stream_->workspace().drain(api_, stream_->handle());
  if (context_.batches) api_.cuStreamQuery(stream_->handle());
  return launched;
}

Result<void> ThreadSlicer::mirror_constants() {
  for (const ConstantCopy& copy : companion_->constants()) {
    const CUresult result = api_.cuMemcpyDtoDAsync_v2(copy.to, copy.from, copy.bytes, stream_->handle());
    if (result != CUDA_SUCCESS) return api_.check(result, "cuMemcpyDtoDAsync");
  }
  return {};
}

Result<void> ThreadSlicer::prepare_arena(const slicing::SliceLaunch& slice) {
  const Workspace& workspace = stream_->workspace();
  if (slice.upload.empty()) {
    return api_.check(api_.cuMemsetD8Async(arena(), 0, slice.zeroed_bytes, stream_->handle()),
                      "cuMemsetD8Async");
  }
  // An upload from pageable memory may wait for the stream, so a small one goes through pinned memory.
  const void* source = slice.upload.data();
  if (slice.upload.size() <= Workspace::kStagingBytes)
    source = std::memcpy(workspace.staging, source, slice.upload.size());
  return api_.check(api_.cuMemcpyHtoDAsync_v2(arena(), source, slice.upload.size(), stream_->handle()),
                    "cuMemcpyHtoDAsync");
}

Result<void> ThreadSlicer::launch(const slicing::SliceLaunch& slice) {
  auto* buffer = const_cast<std::byte*>(slice.parameters.data());  // The driver only reads it.
  const auto& parameters = companion_->manifest().parameters;
  std::vector<void*> arguments;
  arguments.reserve(parameters.size() + 1);
  for (const slicing::Parameter& parameter : parameters) arguments.push_back(buffer + parameter.offset);
  arguments.push_back(buffer + slice.added_parameter);
  const auto call = [&] {
    if (attributes_.empty()) {
      return api_.cuLaunchKernel(companion_->function(), slice.blocks, 1, 1, block_[0], block_[1], block_[2],
                                 slice.dynamic_shared_bytes, stream_->handle(), arguments.data(), nullptr);
    }
    const CUlaunchConfig config = {.gridDimX = slice.blocks,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = block_[0],
                                   .blockDimY = block_[1],
                                   .blockDimZ = block_[2],
                                   .sharedMemBytes = slice.dynamic_shared_bytes,
                                   .hStream = stream_->handle(),
                                   .attrs = attributes_.data(),
                                   .numAttrs = static_cast<unsigned>(attributes_.size())};
    return api_.cuLaunchKernelEx(&config, companion_->function(), arguments.data(), nullptr);
  };
  return api_.check(companion_->manifest().recursive ? context_.stack.as_own(call) : call(),
                    "cuLaunchKernel");
}

Slicer::Progress ThreadSlicer::poll() {
  if (number_in_chain_) return poll_chain(*number_in_chain_);
  if (!late_error_) return is_slice_running() ? Progress{} : failure(CUDA_ERROR_UNKNOWN, late_error_.error());
  Workspace& workspace = stream_->workspace();
  const CUresult result = api_.cuEventQuery(workspace.ended.get());
  if (result == CUDA_ERROR_NOT_READY) return {};
  if (result != CUDA_SUCCESS) return failure(result, api_.check(result, "cuEventQuery").error());
  workspace.chain.settle();  // This slice came after every chained launch, so those have ended too.

  float milliseconds = 0;
  if (api_.cuEventElapsedTime(&milliseconds, workspace.begun.get(), workspace.ended.get()) != CUDA_SUCCESS)
    milliseconds = 0;
  const auto time =
      std::chrono::duration_cast<Duration>(std::chrono::duration<double, std::milli>(milliseconds));
  return absorb_status(
      *plan_, std::span<const std::byte, slicing::kStatusBytes>(workspace.status, slicing::kStatusBytes),
      time);
}

Slicer::Progress ThreadSlicer::poll_chain(std::uint64_t number) {
  Chain& chain = stream_->workspace().chain;
  const CUresult result = chain.poll(number);
  if (result == CUDA_ERROR_NOT_READY) return {};
  if (result != CUDA_SUCCESS) {
    Progress failed = failure(result, api_.check(result, "reading the status of a slice").error());
    failed.later_suspects = chain.launches_after(number);
    return failed;
  }
  const auto status = slicing::ChainedStatus::read(chain.status(number));
  Duration time = status.time;
  if (how_ == FirstSlice::Chained && chain.is_known(number + 1)) {
    // This slice did not time itself. It had ended when the next one began, which bounds its time.
    if (const auto next = slicing::ChainedStatus::read(chain.status(number + 1)); !next.skipped)
      time = Duration(next.began - status.began);
  }
  return absorb_status(*plan_, chain.status(number), std::max(time, kUntimed));
}

Result<slicing::Survey> ThreadSlicer::survey() {
  return slicing::survey(*plan_, [&](std::size_t offset, std::span<std::byte> into) {
    return stream_->workspace().read(api_, arena() + offset, into);
  });
}

SlicerCode ThreadSlicer::code() const {
  const slicing::Manifest& manifest = companion_->manifest();
  return {.kernel = manifest.kernel, .text = companion_->ptx(), .manifest = slicing::to_json(manifest)};
}

// A job must not end while its slice runs, since its arena and its companion may then be released.
bool ThreadSlicer::is_slice_running() {
  Workspace& workspace = stream_->workspace();
  if (!std::exchange(is_draining_, true)) workspace.drain(api_, stream_->handle());
  return workspace.draining && api_.cuEventQuery(workspace.ended.get()) == CUDA_ERROR_NOT_READY;
}

Slicer::Progress ThreadSlicer::failure(CUresult result, Error cause) {
  const CUresult fault = fault_in(api_, context_.handle);
  log_debug("{}: {}", companion_->manifest().kernel, cause.message);
  return {.kind = fault != CUDA_SUCCESS ? Progress::Kind::Faulted : Progress::Kind::Failed,
          .cause = std::move(cause),
          .error = static_cast<int>(fault != CUDA_SUCCESS ? fault : result)};
}

}  // namespace longhaul::runtime
