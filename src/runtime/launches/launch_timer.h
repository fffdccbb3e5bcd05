// Times the launches that are not sliced, and warns once about each kernel that outlasts a slice, while it
// runs.
//
// Two events cost more than a short launch. So unless a report needs their times, launches that follow each
// other on a stream, and that are expected to be brief, share one pair of events as a *group*.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "run_folder/run_stats.h"
#include "runtime/device/event_pool.h"
#include "runtime/device/stream.h"
#include "runtime/jobs/run_control.h"
#include "runtime/launches/duration_history.h"
#include "runtime/launches/queue_bound.h"

namespace longhaul::runtime {

// Any thread may use it.
class LaunchTimer {
 public:
  // A graph's kernels are timed together.
  using Kernels = std::vector<run_folder::KernelStats*>;

  // `wake` asks for collect() to be called.
  LaunchTimer(const driver::Driver& api, RunControl& control, const run_folder::Settings& settings,
              Clock clock, std::function<void()> wake)
      : api_(api),
        control_(control),
        patience_(settings.slicing.patience()),
        slice_(patience_.value_or(run_folder::kDefaultSlice)),
        times_all_(settings.reports),
        clock_(clock),
        wake_(std::move(wake)),
        bound_(QueueBound::if_needed(api, settings, clock)),
        events_(api),
        history_(slice_) {}

  // Where the driver batches launches, a launch should be held while this returns false. No other thread may
  // be adding work to the stream.
  bool has_room(const Stream& stream) { return !bound_ || bound_->has_room(stream); }
  // This is for a launch that cannot be held. It waits for QueueBound::kPatience at most.
  void wait_for_room(const Stream& stream);

  // Makes a launch, and counts it if it succeeds.
  CUresult run(Kernels kernels, const Stream& stream, const std::function<CUresult()>& launch);
  // Does the same for one kernel, which may join a group. The caller must hold a DirectCall for the stream.
  CUresult run(run_folder::KernelStats& kernel, std::uint64_t blocks, const Stream& stream,
               const std::function<CUresult()>& launch);
  // Makes a launch that will most likely fail. `row` is called only if it succeeds, so that a failed one
  // leaves no row in the report.
  CUresult run_suspect(const Stream& stream, const std::function<CUresult()>& launch,
                       const std::function<run_folder::KernelStats*()>& row);
  // Puts events around a chained launch, so that its time compares with that of an unsliced one. `launch`
  // returns whether it launched.
  void time_chained(run_folder::KernelStats& kernel, const Stream& stream,
                    const std::function<bool()>& launch);

  // Call this before any other call that adds work to a stream, waits for one, captures it or destroys it.
  void end_group() {
    if (has_group_.load(std::memory_order_acquire)) end_open_group();
  }
  // Call this in its place before work that takes microseconds and never blocks the host. Such work may join
  // the group.
  void before_brief_work(const Stream& stream);

  // Counts the launches that have ended. Returns false if none is left to wait for.
  bool collect();

  // Keeps other threads off the events, for as long as a context may be going away.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> pause() { return std::unique_lock(collecting_); }
  void forget(CUcontext context);

 private:
  struct Timing {
    CUevent begun() const { return events[0].get(); }
    CUevent ended() const { return events[1].get(); }

    CUcontext context = nullptr;
    unsigned flags = CU_EVENT_DEFAULT;
    std::array<OwnedEvent, 2> events;
  };
  struct Watched {
    Timing timing;
    Kernels kernels;
    std::uint64_t blocks = 0;  // It is zero unless the launch's time should be remembered.
    bool is_group = false;
    bool is_chained = false;  // Its job counts and reports it, and only its time is wanted.
    std::optional<TimePoint> seen_running;
    std::unique_ptr<Listing> listing;  // It is set once the launch has outlasted a slice.
  };
  using Queue = std::deque<Watched>;
  struct Group {
    Stream stream;
    Timing timing;
    Kernels kernels;
    int launches = 0;
    Duration expected{};

    bool has_room_on(const Stream& other) const;
  };

  bool join_group(run_folder::KernelStats& kernel, std::uint64_t blocks, const Stream& stream);
  void end_open_group();
  void close_group();
  void remember(const Watched& launch, Duration time);

  std::optional<Timing> begin(const Stream& stream, unsigned flags = CU_EVENT_DEFAULT);
  void end(std::optional<Timing> timing, const Stream& stream, Watched launch);
  bool collect(Watched& launch, std::size_t later_launches);
  static void count_times(const Watched& launch, std::optional<Duration> time);
  void warn(const Watched& launch);
  void recycle(Timing& timing) { events_.give_back(timing.context, timing.flags, timing.events); }

  const driver::Driver& api_;
  RunControl& control_;
  std::optional<Duration> patience_;
  Duration slice_;
  bool times_all_;
  Clock clock_;
  std::function<void()> wake_;
  std::unique_ptr<QueueBound> bound_;
  EventPool events_;
  std::atomic<std::size_t> outstanding_ = 0;

  // The three locks are taken in the order in which they stand here.
  std::recursive_mutex collecting_;
  // Launches end in order within a stream, so only the first of each queue is polled.
  std::map<std::tuple<CUcontext, CUstream, std::uint64_t>, Queue> queues_;
  std::set<std::string> warned_;

  std::mutex grouping_;
  DurationHistory history_;
  std::optional<Group> group_;
  std::atomic<bool> has_group_ = false;

  std::mutex arriving_;  // It is never held across a driver call.
  std::vector<std::pair<Stream, Watched>> arrivals_;
};

}  // namespace longhaul::runtime
