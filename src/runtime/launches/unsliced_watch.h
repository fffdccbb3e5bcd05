// Times the launches that pass through, and warns once about each kernel that outlasts a slice, while it
// runs.
//
// Two events cost more than a short launch. So unless a report needs their times, launches that follow each
// other on a stream, of kernels that were brief with as many blocks before, are watched as one *run*.
#pragma once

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
#include <unordered_map>
#include <vector>

#include "run_folder/ledger.h"
#include "runtime/device/batching.h"
#include "runtime/device/stream.h"
#include "runtime/jobs/supervision.h"

namespace longhaul::runtime {

// Any thread may use it.
class UnslicedWatch {
 public:
  // A graph's kernels are timed together.
  using Kernels = std::vector<Tally*>;

  struct Timing {
    CUcontext context = nullptr;
    CUevent begun = nullptr;
    CUevent ended = nullptr;
    unsigned flags = CU_EVENT_DEFAULT;
  };

  // `wake` asks for collect() to be called.
  UnslicedWatch(const driver::Driver& api, Supervision& supervision, const Settings& settings, Clock clock,
                std::function<void()> wake)
      : api_(api),
        supervision_(supervision),
        patience_(settings.slicing.patience()),
        times_all_(settings.reports),
        clock_(clock),
        wake_(std::move(wake)),
        bound_(QueueBound::if_needed(api, settings, clock)) {}

  // Where launches are batched, one should be held while this is false. The caller has the stream's turn.
  bool has_room(const Stream& stream) { return !bound_ || bound_->has_room(stream); }
  // For one that cannot be held. It waits for QueueBound::kPatience at most.
  void wait_for_room(const Stream& stream);

  // Makes a launch, and counts it if it succeeds.
  CUresult run(Kernels kernels, const Stream& stream, const std::function<CUresult()>& launch);
  // The same for one kernel, which may join a run. The caller has the stream's turn.
  CUresult run(Tally& kernel, std::uint64_t blocks, const Stream& stream,
               const std::function<CUresult()>& launch);
  // Before any other call that adds work to a stream, waits for one, captures it or destroys it.
  void end_run() {
    if (has_run_.load(std::memory_order_acquire)) end_open_run();
  }
  // In its place, before work that takes microseconds and never blocks the host. That may join a run too.
  void before_brief_work(const Stream& stream);
  // For a launch that will most likely fail, and should then leave no row in the report.
  CUresult run_suspect(const Stream& stream, const std::function<CUresult()>& launch,
                       const std::function<Tally*()>& row);

  // Puts events around a chained launch, so that its time compares with that of an unsliced one. `launch`
  // returns whether it launched.
  void time_chained(Tally& kernel, const Stream& stream, const std::function<bool()>& launch);

  // Counts the launches that have ended. False if none is left.
  bool collect();

  // Keeps other threads off the events, for as long as a context may be going away.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> pause() { return std::unique_lock(collecting_); }
  void forget(CUcontext context);

 private:
  struct Watched {
    Timing timing;
    Kernels kernels;
    std::uint64_t blocks = 0;  // If its time should be remembered.
    bool is_run = false;
    bool is_chained = false;  // Its job does all else that is done for a launch.
    std::optional<TimePoint> seen_running;
    std::unique_ptr<Listing> listing;  // Once it has outlasted a slice.
  };
  using Queue = std::deque<Watched>;
  struct History {
    std::uint64_t most_brief = 0;  // In blocks.
    std::uint64_t least_slow = ~std::uint64_t{0};
    std::uint64_t least_long = ~std::uint64_t{0};  // It outlasted a slice, which is never forgotten.
    int brief_in_a_row = 0;
    Duration longest_brief{};
  };
  struct Run {
    Stream stream;
    Timing timing;
    Kernels kernels;
    int launches = 0;
    Duration expected{};

    bool has_room_on(const Stream& other) const;
  };

  bool join_run(Tally& kernel, std::uint64_t blocks, const Stream& stream);
  void end_open_run();
  void close_run();
  void remember(const Watched& launch, Duration time);

  std::optional<Timing> begin(const Stream& stream, unsigned flags = CU_EVENT_DEFAULT);
  void end(const std::optional<Timing>& timing, const Stream& stream, Watched launch);
  bool collect(Watched& launch, std::size_t later_launches);
  static void count_times(const Watched& launch, std::optional<Duration> time);
  void warn(const Watched& launch);
  void recycle(const Timing& timing);

  const driver::Driver& api_;
  Supervision& supervision_;
  std::optional<Duration> patience_;
  bool times_all_;
  Clock clock_;
  std::function<void()> wake_;
  std::unique_ptr<QueueBound> bound_;
  std::atomic<std::size_t> outstanding_ = 0;

  // Launches end in order within a stream, so only the first of each queue is polled.
  std::recursive_mutex collecting_;
  std::map<std::tuple<CUcontext, CUstream, std::uint64_t>, Queue> queues_;
  std::set<std::string> warned_;

  std::mutex running_;  // Taken after `collecting_`, and before `mutex_`.
  std::unordered_map<const Tally*, History> histories_;
  std::optional<Run> run_;
  std::atomic<bool> has_run_ = false;

  // Taken after `collecting_`, and never held across a driver call.
  std::mutex mutex_;
  std::vector<std::pair<Stream, Watched>> arrivals_;
  std::map<std::pair<CUcontext, unsigned>, std::vector<Timing>> spare_;
};

}  // namespace longhaul::runtime
