// The held launch of a kernel or a graph that is not sliced, which the LaunchTimer puts events around.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "runtime/ordering/operation.h"
#include "runtime/timing/launch_timer.h"

namespace longhaul::runtime {

class TimedWork : public Operation {
 public:
  // `timer` must outlive the operation. `blocks` is given for a single kernel, which may then join a group.
  TimedWork(LaunchTimer& timer, LaunchTimer::Kernels kernels, std::uint64_t blocks = 0)
      : timer_(timer), kernels_(std::move(kernels)), blocks_(blocks) {}

  bool may_join_group() const override { return blocks_ > 0; }

  Work work() const override { return Work::Waiter; }

  // A graph may block its hardware queue until it ends, so one with an unsliced kernel counts as filling.
  Filling filling() override {
    const auto is_unsliced = [](const run_folder::KernelStats* each) { return each->refusal().has_value(); };
    return std::ranges::any_of(kernels_, is_unsliced) ? Filling::Fills : Filling::LeavesRoom;
  }

  CUresult issue(DeviceStream& stream) final {
    if (!timer_.may_issue(stream.destination())) return CUDA_ERROR_NOT_READY;
    const auto original = [&] { return launch(stream.handle()); };
    return blocks_ > 0 ? timer_.run(*kernels_.front(), blocks_, stream.destination(), original)
                       : timer_.run(kernels_, stream.destination(), original);
  }

  CUresult issue_bare(DeviceStream& stream) final {
    if (!timer_.may_issue(stream.destination())) return CUDA_ERROR_NOT_READY;
    return timer_.run_open(kernels_, stream.destination(), [&] { return launch(stream.handle()); }, open_);
  }

  void follow_up(DeviceStream& stream) final { timer_.close(open_, stream.destination()); }

 private:
  virtual CUresult launch(CUstream stream) = 0;

  LaunchTimer& timer_;
  LaunchTimer::Kernels kernels_;
  std::uint64_t blocks_;
  LaunchTimer::Open open_;
};

}  // namespace longhaul::runtime
