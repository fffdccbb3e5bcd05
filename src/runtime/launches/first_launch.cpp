#include "runtime/launches/first_launch.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "runtime/launches/launcher.h"
#include "runtime/launches/method_choice.h"

namespace longhaul::runtime {
namespace {

// Younger waiters are held, so that they cannot keep the companion from being loaded. They are let in after
// this long, since an older waiter may be waiting for them.
constexpr Duration kLongestHold = std::chrono::seconds(2);
constexpr Duration kLongestRenewal = std::chrono::seconds(10);

class FirstLaunch : public Operation {
 public:
  FirstLaunch(const LaunchServices& services, std::shared_ptr<Kernel> kernel, Route route,
              const LaunchTerms& terms, SavedLaunch launch)
      : services_(services),
        kernel_(std::move(kernel)),
        route_(std::move(route)),
        terms_(terms),
        launch_(std::move(launch)) {}

  std::shared_ptr<OriginalKernel> sliced_kernel() const override { return {kernel_, &kernel_->original}; }
  bool holds_back_waiters() const override { return steady_now() < holds_back_until_.load(); }
  Job* job() override { return sliced_ ? sliced_->job() : nullptr; }

  bool can_run_unsliced() override {
    return sliced_ ? sliced_->can_run_unsliced() : may_unslice(kernel_->original, terms_);
  }

  bool yields_to_stall() override {
    return sliced_ ? sliced_->yields_to_stall()
                   : should_unslice(kernel_->original, services_, Spinning::Perhaps);
  }

  CUresult issue_unsliced(DeviceStream& stream) override {
    return sliced_ ? sliced_->issue_unsliced(stream)
                   : fall_back(stream, slicing::reasons::kStalledCall.refusal());
  }

  CUresult issue(DeviceStream& stream) override {
    if (sliced_) return sliced_->issue(stream);
    Route route = choose_method_again(*kernel_, launch_.shape(), terms_, route_);
    if (route.awaits_load())
      return is_out_of_patience(stream.program_stream()) ? give_up(stream) : CUDA_ERROR_NOT_READY;
    holds_back_until_ = TimePoint();
    if (!route.is_sliced()) {
      const auto refusal = route.stats ? route.stats->refusal() : std::nullopt;
      return fall_back(
          stream, refusal.value_or(slicing::reasons::kInvalidLaunch.because("when it was issued").value()));
    }
    sliced_ = held_launch(services_, kernel_, std::move(route), terms_, launch_);
    return sliced_->issue(stream);
  }

 private:
  bool is_out_of_patience(const Stream& stream) {
    if (terms_.waiters->any_before(stream)) return false;
    if (terms_.waiters->any_given_up_in(stream.context)) return true;
    const TimePoint now = steady_now();
    if (!since_) began_ = now;
    if (has_other_work_ended(now) || !since_) {
      since_ = now;
      holds_back_until_ = now + kLongestHold;
    }
    return now - *since_ >= kWaiterPatience;
  }

  // A backlog that is shrinking will end by itself. Launches that merely keep ending may go on beside a
  // waiter that never does, so they count only for a while.
  bool has_other_work_ended(TimePoint now) {
    const std::size_t backlog = services_.timer.outstanding();
    const bool has_shrunk = backlog < std::exchange(least_backlog_, std::min(least_backlog_, backlog));
    const std::uint64_t ends = services_.timer.unsliced_ends();
    return (std::exchange(ends_, ends) != ends && now - began_ < kLongestRenewal) || has_shrunk;
  }

  CUresult give_up(const DeviceStream& stream) {
    terms_.waiters->give_up_on(stream.program_stream().context);
    return fall_back(
        stream,
        slicing::reasons::kLoadBlocked.because("some has not, and may be waiting for this launch").value());
  }

  CUresult fall_back(const DeviceStream& stream, const slicing::Refusal& refusal) {
    return services_.launcher.fall_back(kernel_->original, terms_, launch_, stream, refusal);
  }

  const LaunchServices& services_;
  std::shared_ptr<Kernel> kernel_;
  Route route_;  // `launch_` refers to its list of parameters.
  LaunchTerms terms_;
  SavedLaunch launch_;
  std::unique_ptr<Operation> sliced_;
  std::optional<TimePoint> since_;  // This is when other work was last seen to end.
  std::size_t least_backlog_ = std::numeric_limits<std::size_t>::max();
  std::uint64_t ends_ = 0;
  TimePoint began_;  // This is when the launch was first seen to have nothing before it.
  std::atomic<TimePoint> holds_back_until_ = steady_now() + kLongestHold;
};

}  // namespace

std::unique_ptr<Operation> first_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                        Route route, const LaunchTerms& terms, SavedLaunch launch) {
  return std::make_unique<FirstLaunch>(services, std::move(kernel), std::move(route), terms,
                                       std::move(launch));
}

}  // namespace longhaul::runtime
