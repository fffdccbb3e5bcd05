#include "runtime/slicers/slice_runner.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace longhaul::runtime {

void SliceRunner::begin(DeviceStream& stream, Slicer::FirstSlice first, Duration expected_time) {
  stream_ = &stream;
  how_ = first;
  expected_time_ = expected_time;
  is_first_ = true;
  number_in_chain_.reset();
  late_error_ = {};
  is_draining_ = false;
}

Result<void> SliceRunner::launch(CUdeviceptr status, const Step& prepare, const Step& launch) {
  const bool first = std::exchange(is_first_, false);
  number_in_chain_.reset();
  stream_->set_chained(false);
  stream_->gather_memory();  // The job may have moved to a stand-in stream since its last slice.

  Result<void> launched = first ? mirror_constants() : Result<void>();
  if (launched) launched = prepare();
  if (launched) launched = api_.check(api_.cuEventRecord(workspace().begun.get(), stream()), "cuEventRecord");
  if (launched) launched = launch();

  if (launched) {
    if (status != 0)
      late_error_ =
          api_.check(api_.cuMemcpyDtoHAsync_v2(workspace().status, status, slicing::kStatusBytes, stream()),
                     "cuMemcpyDtoHAsync");
    if (late_error_)
      late_error_ = api_.check(api_.cuEventRecord(workspace().ended.get(), stream()), "cuEventRecord");
    if (context_.batches) api_.cuStreamQuery(stream());
  } else if (first) {
    workspace().drain(api_, stream());  // The stream may still hold a write to the workspace.
    return launched;
  } else {
    late_error_ = launched;  // poll() works out whether a kernel's fault caused this.
  }
  return {};
}

Result<void> SliceRunner::launch_in_chain(const ChainedStep& launch) {
  is_first_ = false;
  Chain& chain = workspace().chain;
  slicing::PreviousSlice previous = chain.previous_slice();
  auto launched = mirror_constants();
  if (launched) launched = api_.check(chain.before_launch(stream()), "cuMemsetD8Async");
  if (launched) launched = launch(chain.next_cell(), previous);
  if (!launched) {
    workspace().drain(api_, stream());  // The stream may still hold a write to the ring.
    return launched;
  }
  number_in_chain_ = chain.after_launch(stream(), previous, expected_time_);
  if (context_.batches) api_.cuStreamQuery(stream());
  stream_->set_chained(true);
  return {};
}

Result<void> SliceRunner::mirror_constants() const {
  for (const ConstantCopy& copy : constants_) {
    const CUresult result = api_.cuMemcpyDtoDAsync_v2(copy.to, copy.from, copy.bytes, stream());
    if (result != CUDA_SUCCESS) return api_.check(result, "cuMemcpyDtoDAsync");
  }
  return {};
}

Slicer::Progress SliceRunner::poll(const Absorb& absorb) {
  if (number_in_chain_) return poll_chain(*number_in_chain_, absorb);
  if (!late_error_)
    return is_slice_running() ? Slicer::Progress{} : failure(CUDA_ERROR_UNKNOWN, late_error_.error());
  Workspace& space = workspace();
  const CUresult result = api_.cuEventQuery(space.ended.get());
  if (result == CUDA_ERROR_NOT_READY) return {};
  if (result != CUDA_SUCCESS) return failure(result, api_.check(result, "cuEventQuery").error());
  space.chain.settle();  // This slice came after every chained launch, so those have ended too.

  float milliseconds = 0;
  if (api_.cuEventElapsedTime(&milliseconds, space.begun.get(), space.ended.get()) != CUDA_SUCCESS)
    milliseconds = 0;
  return absorb(
      Status(space.status, slicing::kStatusBytes),
      std::chrono::duration_cast<Duration>(std::chrono::duration<double, std::milli>(milliseconds)));
}

Slicer::Progress SliceRunner::poll_chain(std::uint64_t number, const Absorb& absorb) const {
  Chain& chain = workspace().chain;
  const CUresult result = chain.poll(number);
  if (result == CUDA_ERROR_NOT_READY) return {};
  if (result != CUDA_SUCCESS) {
    Slicer::Progress failed = failure(result, api_.check(result, "reading the status of a slice").error());
    failed.later_suspects = chain.launches_after(number);
    return failed;
  }
  const auto status = slicing::ChainedStatus::read(chain.status(number));
  Duration time = status.time;
  if (!times_chained_slice() && chain.is_known(number + 1)) {
    // This slice did not time itself. It had ended when the next one began, which bounds its time.
    if (const auto next = slicing::ChainedStatus::read(chain.status(number + 1)); !next.skipped)
      time = Duration(next.began - status.began);
  }
  return absorb(chain.status(number), std::max(time, Slicer::kUntimed));
}

// A job must not end while its slice runs, since its workspace and its code may then be released.
bool SliceRunner::is_slice_running() {
  if (!std::exchange(is_draining_, true)) workspace().drain(api_, stream());
  return workspace().draining && api_.cuEventQuery(workspace().ended.get()) == CUDA_ERROR_NOT_READY;
}

Slicer::Progress SliceRunner::failure(CUresult result, Error cause) const {
  using Kind = Slicer::Progress::Kind;
  const CUresult fault = fault_in(api_, context_.handle);
  log_debug("{}: {}", kernel_, cause.message);
  return {.kind = fault != CUDA_SUCCESS ? Kind::Faulted : Kind::Failed,
          .cause = std::move(cause),
          .error = static_cast<int>(fault != CUDA_SUCCESS ? fault : result)};
}

}  // namespace longhaul::runtime
