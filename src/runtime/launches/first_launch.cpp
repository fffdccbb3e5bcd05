#include "runtime/launches/first_launch.h"

#include <atomic>
#include <cstddef>
#include <optional>
#include <utility>

#include "runtime/launches/launcher.h"

namespace longhaul::runtime {
namespace {

// Younger waiters are held, so that they cannot keep the companion from being loaded. They are let in after
// this long, since an older waiter may be waiting for them.
constexpr Duration kLongestHold = kWaiterPatience / 2;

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

  CUresult issue(DeviceStream& stream) override {
    if (sliced_) return sliced_->issue(stream);
    Route route = Launcher::route_again(*kernel_, launch_.shape(), terms_);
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
    // A backlog of unsliced launches that is shrinking will end by itself.
    const TimePoint now = steady_now();
    if (const std::size_t backlog = services_.timer.outstanding(); !since_ || backlog < least_backlog_) {
      least_backlog_ = backlog;
      since_ = now;
      holds_back_until_ = now + kLongestHold;
    }
    return now - *since_ >= kWaiterPatience;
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
  std::size_t least_backlog_ = 0;
  std::atomic<TimePoint> holds_back_until_ = steady_now() + kLongestHold;
};

}  // namespace

std::unique_ptr<Operation> first_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                        Route route, const LaunchTerms& terms, SavedLaunch launch) {
  return std::make_unique<FirstLaunch>(services, std::move(kernel), std::move(route), terms,
                                       std::move(launch));
}

}  // namespace longhaul::runtime
