// What every method does around a slice. It puts the slice in the job's stream, alone or in a chain, and
// brings the slice's status and time back to the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/jobs/slicer.h"

namespace longhaul::runtime {

// Each job starts with these copies of __constant__ variables, from the original to the code that it runs.
struct ConstantCopy {
  CUdeviceptr from = 0;
  CUdeviceptr to = 0;
  std::size_t bytes = 0;
};

class SliceRunner {
 public:
  using Status = std::span<const std::byte, slicing::kStatusBytes>;
  using Step = std::function<Result<void>()>;
  // It launches a slice that reports at `status` and checks `previous`, and then makes `previous` describe
  // it.
  using ChainedStep = std::function<Result<void>(CUdeviceptr status, slicing::PreviousSlice& previous)>;
  using Absorb = std::function<Slicer::Progress(Status status, Duration time)>;

  // What the arguments refer to must outlive the runner.
  SliceRunner(const Context& context, std::string_view kernel, std::span<const ConstantCopy> constants)
      : context_(context), api_(context.api), kernel_(kernel), constants_(constants) {}

  // Takes the arguments of Slicer::begin().
  void begin(DeviceStream& stream, Slicer::FirstSlice first, Duration expected_time);
  const Stream& program_stream() const { return stream_->program_stream(); }
  CUstream stream() const { return stream_->handle(); }
  Workspace& workspace() const { return stream_->workspace(); }
  bool chains_next() const { return is_first_ && how_ != Slicer::FirstSlice::Alone; }
  bool times_chained_slice() const { return how_ == Slicer::FirstSlice::ChainedAndTimed; }

  // These two fail only if the job has launched nothing. `prepare` must clear the status, and is not timed.
  // `status` is 0 for a slice that reports nothing.
  Result<void> launch(CUdeviceptr status, const Step& prepare, const Step& launch);
  Result<void> launch_in_chain(const ChainedStep& launch);

  // Says how the slice is doing. If it has ended, the answer is that of `absorb`.
  Slicer::Progress poll(const Absorb& absorb);
  // Describes a failed call as a fault of the kernel if there is one, and otherwise as longhaul's own.
  Slicer::Progress failure(CUresult result, Error cause) const;

 private:
  Result<void> mirror_constants() const;
  Slicer::Progress poll_chain(std::uint64_t number, const Absorb& absorb) const;
  bool is_slice_running();

  const Context& context_;
  const driver::Driver& api_;
  std::string_view kernel_;
  std::span<const ConstantCopy> constants_;

  // begin() sets the rest afresh.
  DeviceStream* stream_ = nullptr;
  Slicer::FirstSlice how_ = Slicer::FirstSlice::Alone;
  Duration expected_time_{};
  bool is_first_ = true;
  std::optional<std::uint64_t> number_in_chain_;  // It is set while the running slice is chained.
  bool is_draining_ = false;                      // After `late_error_`, an event marks the end of the slice.
  Result<void> late_error_;                       // It holds an error that poll() must report.
};

}  // namespace longhaul::runtime
