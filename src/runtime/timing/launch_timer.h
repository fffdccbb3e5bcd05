// Times the launches that are not sliced, by recording an event before and after each. If one outlasts a
// slice, the timer warns while it is still running, once for each kernel.
//
// Two events cost more than a short launch. So launches that follow each other on a stream, and that are
// expected to be brief, share one pair of events as a *group*. There are no groups if a report or --duty
// needs each time.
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
#include "runtime/timing/duration_history.h"
#include "runtime/timing/queue_bound.h"

namespace longhaul::runtime {

// Any thread may use it.
class LaunchTimer {
 public:
  // These are the rows of kernels that are timed together, as those of a graph are.
  using Kernels = std::vector<run_folder::KernelStats*>;

  // The timer calls `wake` when it has new events for collect() to query. If a launch runs out of memory, the
  // timer makes it again if `make_room` returns true.
  LaunchTimer(const driver::Driver& api, RunControl& control, const run_folder::Settings& settings,
              Clock clock, std::function<void()> wake, std::function<bool()> make_room = {})
      : api_(api),
        control_(control),
        patience_(settings.slicing.patience()),
        slice_(patience_.value_or(run_folder::kDefaultSlice)),
        times_all_(settings.reports),
        clock_(clock),
        wake_(std::move(wake)),
        make_room_(std::move(make_room)),
        bound_(QueueBound::if_needed(api, settings, clock)),
        events_(api),
        outstanding_(control.page().timed_launches),
        history_(slice_) {}

  // Returns false if the launch should be held, because a driver that batches launches has enough of this
  // stream's already (queue_bound.h). No other thread may be adding work to the stream.
  bool has_room(const Stream& stream) { return !bound_ || bound_->has_room(stream); }
  // Does the same for a launch that is in a queue, which also stays there during a pause.
  bool may_issue(const Stream& stream) { return !control_.is_paused() && has_room(stream); }
  // Waits until has_room(), for a launch that cannot be held. The wait lasts QueueBound::kPatience at most.
  void wait_for_room(const Stream& stream);

  // Calls `launch` between two events, and counts it in the kernels' rows if it succeeds.
  CUresult run(Kernels kernels, const Stream& stream, const std::function<CUresult()>& launch);
  // Does the same for one kernel, which may join a group. The caller must hold a DirectCall for the stream,
  // or have claimed its queue.
  CUresult run(run_folder::KernelStats& kernel, std::uint64_t blocks, const Stream& stream,
               const std::function<CUresult()>& launch);
  // Does as the first run(), but leaves the second event to close(), because an event that is behind a
  // waiter blocks its hardware queue. The launch counts as running until then.
  using Open = std::shared_ptr<std::atomic<CUevent>>;
  CUresult run_open(Kernels kernels, const Stream& stream, const std::function<CUresult()>& launch,
                    Open& open);
  void close(const Open& open, const Stream& stream);
  // Makes a launch that will most likely fail. `row` is called only if it succeeds, so that a failed one
  // leaves no row in the report.
  CUresult run_suspect(const Stream& stream, const std::function<CUresult()>& launch,
                       const std::function<run_folder::KernelStats*()>& row);
  // Puts events around a chained launch, so that its time compares with that of an unsliced one. `launch`
  // returns whether it launched.
  void time_chained(run_folder::KernelStats& kernel, const Stream& stream,
                    const std::function<bool()>& launch);

  // Ends the open group. Call this before any call but a launch that adds work to a stream, waits for one,
  // captures it or destroys it.
  void end_group() {
    if (has_group_.load(std::memory_order_acquire)) end_open_group();
  }
  // Call this instead of end_group() before work that takes microseconds and never blocks the host. Such work
  // may join the group.
  void before_brief_work(const Stream& stream);

  // Counts the launches that have ended. Returns false if none is left to wait for.
  bool collect();
  // Returns how many timed launches and groups have not been seen to end.
  std::size_t outstanding() const { return outstanding_; }
  // Returns how many of those with an unsliced kernel have been seen to end.
  std::uint64_t unsliced_ends() const { return unsliced_ends_; }
  // Under --duty, this returns the time of the launch that ended last. It is a slice until one has ended.
  Duration last_time() const { return last_time_; }

  // While the result is held, no other thread queries the events. Hold it while a context is being destroyed.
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
  // A launch, a graph or a group whose events have been recorded, and whose end has not been seen yet.
  struct Watched {
    Timing timing;
    Kernels kernels;
    std::uint64_t blocks = 0;  // It is zero unless the launch's time should be remembered.
    bool is_group = false;
    int grouped_launches = 0;
    bool is_chained = false;  // The launch's job counts and reports it, so only its time is wanted.
    Open open;  // If it is set, it holds the second event until that has been recorded, and then null.
    std::optional<TimePoint> launched;  // It is set only under --duty.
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

  CUresult with_room(const std::function<CUresult()>& launch) const;
  void drop_group(CUcontext context);
  bool join_group(run_folder::KernelStats& kernel, std::uint64_t blocks, const Stream& stream);
  void end_open_group();
  void close_group();
  void remember(const Watched& launch, Duration time);

  std::optional<Timing> begin(const Stream& stream, unsigned flags = CU_EVENT_DEFAULT);
  void end(std::optional<Timing> timing, const Stream& stream, Watched launch);
  bool collect(Watched& launch, std::size_t later_launches);
  static void count_times(const Watched& launch, std::optional<Duration> time);
  void check_bounds(const Watched& launch, Duration time) const;
  void warn(const Watched& launch);
  void recycle(Timing& timing) { events_.give_back(timing.context, timing.flags, timing.events); }

  const driver::Driver& api_;
  RunControl& control_;
  // A launch that takes longer than this gets a warning. If it is empty, none does.
  std::optional<Duration> patience_;
  Duration slice_;
  bool times_all_;
  Clock clock_;
  std::function<void()> wake_;
  std::function<bool()> make_room_;
  std::unique_ptr<QueueBound> bound_;
  EventPool events_;
  std::atomic<std::size_t>& outstanding_;  // It lies on the status page, where `longhaul pause` watches it.
  std::atomic<Duration> last_time_ = slice_;
  std::atomic<std::uint64_t> unsliced_ends_ = 0;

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
  // Launching threads add to this list, and collect() moves its entries to `queues_`.
  std::vector<std::pair<Stream, Watched>> arrivals_;
};

}  // namespace longhaul::runtime
