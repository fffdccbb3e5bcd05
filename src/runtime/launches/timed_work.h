// The held launch of a kernel or a graph that is not sliced, which the LaunchTimer puts events around.
#pragma once

#include <algorithm>
#include <utility>

#include "runtime/launches/launch_timer.h"
#include "runtime/ordering/operation.h"

namespace longhaul::runtime {

class TimedWork : public Operation {
 public:
  // `timer` must outlive the operation.
  TimedWork(LaunchTimer& timer, LaunchTimer::Kernels kernels) : timer_(timer), kernels_(std::move(kernels)) {}

  Work work() const override { return Work::Waiter; }

  // A graph may block its hardware queue until it ends, so one with an unsliced kernel counts as filling.
  Filling filling() override {
    const auto is_unsliced = [](const run_folder::KernelStats* each) { return each->refusal().has_value(); };
    return std::ranges::any_of(kernels_, is_unsliced) ? Filling::Fills : Filling::LeavesRoom;
  }

  CUresult issue(DeviceStream& stream) final {
    if (!timer_.has_room(stream.destination())) return CUDA_ERROR_NOT_READY;
    return timer_.run(kernels_, stream.destination(), [&] { return launch(stream.handle()); });
  }

  CUresult issue_bare(DeviceStream& stream) final {
    if (!timer_.has_room(stream.destination())) return CUDA_ERROR_NOT_READY;
    return timer_.run_open(kernels_, stream.destination(), [&] { return launch(stream.handle()); }, open_);
  }

  void follow_up(DeviceStream& stream) final { timer_.close(open_, stream.destination()); }

 private:
  virtual CUresult launch(CUstream stream) = 0;

  LaunchTimer& timer_;
  LaunchTimer::Kernels kernels_;
  LaunchTimer::Open open_;
};

}  // namespace longhaul::runtime
