#include "runtime/launches/admission.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/log.h"
#include "platform/interrupt_deferral.h"
#include "platform/timer.h"
#include "runtime/waiters/waiters.h"

namespace longhaul::runtime {
namespace {

// A waiting thread looks at the requests this often. A shorter rest is put off, since a sleep would
// overshoot.
constexpr Duration kAdmissionNap = std::chrono::milliseconds(1);
// Under --duty, the unfinished launches should take about this long, and be at most this many.
constexpr Duration kBacklogTime = std::chrono::milliseconds(10);
constexpr std::size_t kLargestBacklog = 64;

}  // namespace

// One thread's wait in one launch. Once it has slept, it notices interrupts as a long job does.
class Admission::Wait {
 public:
  Wait(const Admission& admission, std::uint32_t requests)
      : admission_(admission), control_(admission.control_), requests_(requests) {}
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() {
    if (listens_) control_.interrupts().stop_listening();
  }

  // Sleeps briefly, and returns what has cancelled the launch, if anything has.
  std::optional<Canceller> nap(Duration length = kAdmissionNap) {
    listen();
    platform::sleep_precisely(length);
    if (control_.interrupts().cancel_job(control_.page(), interrupts_, 0, "the wait for the GPU"))
      return Canceller::Interrupt;
    return admission_.canceller(requests_);
  }

  void listen() {
    if (control_.relays_interrupts() && !std::exchange(listens_, true)) control_.interrupts().listen();
  }

 private:
  const Admission& admission_;
  RunControl& control_;
  std::uint32_t requests_;
  std::uint32_t interrupts_ = platform::Interrupts::count();
  bool listens_ = false;
};

std::optional<Canceller> Admission::canceller(std::uint32_t requests) const {
  if (const auto who = control_.canceller(requests)) return who;
  return control_.page().refuses_next_launch ? std::optional(control_.requester()) : std::nullopt;
}

CUresult Admission::decide(CUcontext context, bool waits) {
  const std::uint32_t requests = control_.page().cancel_requests;
  std::optional<Canceller> who = canceller(requests);
  if (!who && waits && control_.holds_launches()) who = hold(requests);
  if (!who) return CUDA_SUCCESS;

  errors_.set_lost(context, Author::current());
  const bool is_stopped = control_.run().stop != run_folder::RunPage::Stop::None;
  if (const auto words = outside_canceller(*who);
      words && !(is_stopped && has_told_of_stop_.exchange(true))) {
    run_stats_.mark_failed();
    log_error("{} refused {}. The program gets CUDA error {}", *words,
              is_stopped ? "this launch and all later ones" : "a launch", kCancelledError);
  }
  control_.count_refusal(*who);
  return static_cast<CUresult>(kCancelledError);
}

std::optional<Canceller> Admission::hold(std::uint32_t requests) {
  // The launches of an open group could not be seen to end.
  timer_.end_group();
  Wait wait(*this, requests);
  std::optional<Canceller> who = control_.duty() < 1 ? await_backlog(wait) : std::nullopt;
  // The end of the rest is read once, because other threads' work may move it for ever.
  if (const TimePoint end = control_.owed_until(); end > control_.now() + kAdmissionNap) {
    while (!who && control_.duty() < 1 && !control_.is_paused() && control_.now() < end) who = wait.nap();
  }
  if (who || !control_.is_paused()) return who;
  wait.listen();
  ++control_.page().held_launches;
  while (!who && control_.is_paused()) who = wait.nap();
  --control_.page().held_launches;
  // `longhaul cancel` makes its request, and then ends the pause.
  return who ? who : canceller(requests);
}

// A launch counts for --duty only when it has ended, so the host must not get far ahead of the GPU. If the
// backlog stands still it may be waiting for this launch, and from then on it may be twice as long.
std::optional<Canceller> Admission::await_backlog(Wait& wait) {
  const TimePoint began = control_.now();
  while (!control_.is_paused()) {
    const auto fitting = static_cast<std::size_t>(kBacklogTime / std::max(timer_.last_time(), Duration(1)));
    const std::size_t most = std::max<std::size_t>(least_backlog_, std::min(fitting, kLargestBacklog));
    if (timer_.outstanding() < most) break;
    {
      const platform::InterruptDeferral deferral;
      timer_.collect();
    }
    const Duration waited = control_.now() - began;
    if (waited > kWaiterPatience) {
      least_backlog_ = 2 * std::max(most, timer_.outstanding());
      break;
    }
    if (waited < kAdmissionNap) {
      std::this_thread::yield();
    } else if (const auto who = wait.nap(std::min(waited / 8, kAdmissionNap))) {
      return who;
    }
  }
  return std::nullopt;
}

}  // namespace longhaul::runtime
