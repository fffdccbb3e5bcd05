#include "runtime/timing/launch_timer.h"

#include <algorithm>
#include <utility>

#include "base/demangle.h"
#include "base/log.h"
#include "run_folder/own_page.h"
#include "runtime/device/wait_policy.h"

namespace longhaul::runtime {
namespace {

// Launches beyond this many are not timed. It is far more than the driver's launch queue holds.
constexpr std::size_t kMostWatchedLaunches = 1 << 14;
constexpr std::size_t kMostNamesInWarning = 4;
// A group holds at most this many launches, which together should take at most half a slice.
constexpr int kLargestGroup = 256;

// Returns whether the launch ran whole because it is provably short.
bool is_short(const run_folder::KernelStats* kernel) { return !kernel->refusal(); }

// Returns whether a query failed because a reset, which no hook saw, destroyed the event.
bool shows_reset(CUresult state) {
  return state == CUDA_ERROR_CONTEXT_IS_DESTROYED || state == CUDA_ERROR_INVALID_CONTEXT ||
         state == CUDA_ERROR_INVALID_HANDLE;
}

// Returns whether an event's query will tell how the launch before it ended, given the result of its record.
// A kernel may fault before the event is recorded, and the query then gives that fault.
bool can_be_queried(CUresult recorded) {
  return recorded == CUDA_SUCCESS || run_folder::is_lasting_error(static_cast<int>(recorded));
}

// Returns the kernel to blame if these took long together: the first that is not provably short, if any.
run_folder::KernelStats& likeliest_long(const LaunchTimer::Kernels& kernels) {
  const auto found = std::ranges::find_if_not(kernels, is_short);
  return *(found == kernels.end() ? kernels.front() : *found);
}

}  // namespace

void LaunchTimer::wait_for_room(const Stream& stream) {
  spin_until([&] { return has_room(stream); }, Pace(api_));
}

// A launch allocates if the driver must load the kernel, or grow the context's local memory.
CUresult LaunchTimer::with_room(const std::function<CUresult()>& launch) const {
  const CUresult result = launch();
  return result == CUDA_ERROR_OUT_OF_MEMORY && make_room_ && make_room_() ? launch() : result;
}

CUresult LaunchTimer::run(Kernels kernels, const Stream& stream, const std::function<CUresult()>& launch) {
  if (kernels.empty()) return with_room(launch);
  auto timing = begin(stream);
  const CUresult result = with_room(launch);
  if (result != CUDA_SUCCESS) kernels.clear();
  for (run_folder::KernelStats* kernel : kernels) kernel->count_whole_launch();
  end(std::move(timing), stream, {.kernels = std::move(kernels)});
  if (bound_) bound_->after_launch(stream, false);
  return result;
}

CUresult LaunchTimer::run(run_folder::KernelStats& kernel, std::uint64_t blocks, const Stream& stream,
                          const std::function<CUresult()>& launch) {
  const bool is_timed = !join_group(kernel, blocks, stream);
  auto timing = is_timed ? begin(stream) : std::nullopt;
  const CUresult result = with_room(launch);
  if (result == CUDA_SUCCESS) kernel.count_whole_launch();
  if (is_timed)
    end(std::move(timing), stream,
        {.kernels = result == CUDA_SUCCESS ? Kernels{&kernel} : Kernels(), .blocks = blocks});
  if (bound_) bound_->after_launch(stream, !is_timed);
  return result;
}

CUresult LaunchTimer::run_open(Kernels kernels, const Stream& stream, const std::function<CUresult()>& launch,
                               Open& open) {
  auto timing = begin(stream);
  const CUresult result = with_room(launch);
  if (result != CUDA_SUCCESS) kernels.clear();
  for (run_folder::KernelStats* kernel : kernels) kernel->count_whole_launch();
  if (timing && !kernels.empty()) open = std::make_shared<std::atomic<CUevent>>(timing->ended());
  end(std::move(timing), stream, {.kernels = std::move(kernels), .open = open});
  return result;
}

void LaunchTimer::close(const Open& open, const Stream& stream) {
  if (open) {
    api_.cuEventRecord(*open, stream.handle);
    *open = nullptr;
  }
  if (bound_) bound_->after_launch(stream, false);
}

CUresult LaunchTimer::run_suspect(const Stream& stream, const std::function<CUresult()>& launch,
                                  const std::function<run_folder::KernelStats*()>& row) {
  auto timing = begin(stream);
  const CUresult result = with_room(launch);
  Kernels kernels;
  if (result == CUDA_SUCCESS) kernels.emplace_back(row())->count_whole_launch();
  end(std::move(timing), stream, {.kernels = std::move(kernels)});
  if (bound_) bound_->after_launch(stream, false);
  return result;
}

void LaunchTimer::time_chained(run_folder::KernelStats& kernel, const Stream& stream,
                               const std::function<bool()>& launch) {
  auto timing = begin(stream);
  end(std::move(timing), stream, {.kernels = launch() ? Kernels{&kernel} : Kernels(), .is_chained = true});
}

void LaunchTimer::count_times(const Watched& launch, std::optional<Duration> time) {
  const Kernels& kernels = launch.kernels;
  for (run_folder::KernelStats* kernel : kernels) {
    if (launch.is_chained) kernel->count_chained_time(time);
    if (!launch.is_chained) kernel->count_time(kernels.size() == 1 ? time : std::nullopt);
  }
  if (time && kernels.size() > 1 && !launch.is_group) kernels.front()->count_graph_time(*time);
}

bool LaunchTimer::Group::has_room_on(const Stream& other) const {
  return launches < kLargestGroup && stream.handle == other.handle && stream.context == other.context;
}

bool LaunchTimer::join_group(run_folder::KernelStats& kernel, std::uint64_t blocks, const Stream& stream) {
  if (times_all_ || control_.duty() < 1) return false;
  const std::lock_guard lock(grouping_);
  std::optional<Duration> expected;
  // The per-thread stream has no groups, because the thread that ends a group must be able to name its
  // stream.
  if (stream.handle != CU_STREAM_PER_THREAD) expected = history_.time_if_brief(kernel, blocks);
  if (group_ && (!expected || !group_->has_room_on(stream) || group_->expected + *expected > slice_ / 2))
    close_group();
  if (!expected) return false;
  if (!group_) {
    auto timing = begin(stream, CU_EVENT_DISABLE_TIMING);
    if (!timing) return false;
    group_ = Group{stream, std::move(*timing)};
    has_group_ = true;
  }
  ++group_->launches;
  group_->expected += *expected;
  if (std::ranges::find(group_->kernels, &kernel) == group_->kernels.end())
    group_->kernels.push_back(&kernel);
  return true;
}

void LaunchTimer::before_brief_work(const Stream& stream) {
  const std::lock_guard lock(grouping_);
  if (group_ && !group_->has_room_on(stream)) close_group();
  if (group_) ++group_->launches;
}

void LaunchTimer::end_open_group() {
  const std::lock_guard lock(grouping_);
  if (group_) close_group();
}

void LaunchTimer::close_group() {
  const driver::ContextScope scope(api_, group_->stream.context);
  end(std::move(group_->timing), group_->stream,
      {.kernels = std::move(group_->kernels), .is_group = true, .grouped_launches = group_->launches});
  group_.reset();
  has_group_ = false;
}

void LaunchTimer::remember(const Watched& launch, Duration time) {
  const std::lock_guard lock(grouping_);
  for (const run_folder::KernelStats* kernel : launch.kernels)
    history_.remember(*kernel, launch.blocks, time);
}

std::optional<LaunchTimer::Timing> LaunchTimer::begin(const Stream& stream, unsigned flags) {
  if (outstanding_ >= kMostWatchedLaunches) return std::nullopt;
  Timing timing = {.context = stream.context, .flags = flags};
  const driver::ContextScope scope(api_, stream.context);
  if (events_.take(stream.context, flags, timing.events) != CUDA_SUCCESS) return std::nullopt;
  if (api_.cuEventRecord(timing.begun(), stream.handle) == CUDA_SUCCESS) return timing;
  recycle(timing);
  return std::nullopt;
}

void LaunchTimer::end(std::optional<Timing> timing, const Stream& stream, Watched launch) {
  if (timing && !launch.kernels.empty() &&
      (launch.open || can_be_queried(api_.cuEventRecord(timing->ended(), stream.handle)))) {
    launch.timing = std::move(*timing);
    if (control_.duty() < 1 && !launch.is_chained) launch.launched = clock_();
    {
      const std::lock_guard lock(arriving_);
      arrivals_.emplace_back(stream, std::move(launch));
      ++outstanding_;
    }
    wake_();
    return;
  }
  if (timing) recycle(*timing);
  count_times(launch, std::nullopt);
}

bool LaunchTimer::collect() {
  if (outstanding_ == 0) return false;
  const auto paused = pause();
  {
    const std::lock_guard lock(arriving_);
    for (auto& [stream, launch] : arrivals_) {
      queues_[{stream.context, stream.handle, stream.thread}].push_back(std::move(launch));
    }
    arrivals_.clear();
  }
  for (auto& entry : queues_) {
    for (Queue& queue = entry.second; !queue.empty() && collect(queue.front(), queue.size() - 1);
         --outstanding_)
      queue.pop_front();
  }
  std::erase_if(queues_, [](const auto& entry) { return entry.second.empty(); });
  return outstanding_ > 0;
}

bool LaunchTimer::collect(Watched& launch, std::size_t later_launches) {
  Timing& timing = launch.timing;
  const driver::ContextScope scope(api_, timing.context);
  const CUresult state =
      launch.open && *launch.open ? CUDA_ERROR_NOT_READY : api_.cuEventQuery(timing.ended());
  if (state == CUDA_ERROR_NOT_READY) {
    if (launch.is_chained) return false;
    if (!launch.seen_running && api_.cuEventQuery(timing.begun()) == CUDA_SUCCESS)
      launch.seen_running = clock_();
    if (!launch.listing && launch.seen_running && clock_() - *launch.seen_running > slice_) {
      launch.listing = control_.list_unsliced(likeliest_long(launch.kernels), *launch.seen_running);
      if (patience_) warn(launch);
      check_bounds(launch, clock_() - *launch.seen_running);
      if (launch.is_group) remember(launch, run_folder::kDefaultSlice + patience_.value_or(Duration::zero()));
    }
    return false;
  }

  std::optional<Duration> time;
  float milliseconds = 0;
  // A group's events also span the time that the host took between its launches.
  if (state == CUDA_SUCCESS && !launch.is_group &&
      api_.cuEventElapsedTime(&milliseconds, timing.begun(), timing.ended()) == CUDA_SUCCESS) {
    time = std::chrono::duration_cast<Duration>(std::chrono::duration<double, std::milli>(milliseconds));
  } else if (launch.seen_running) {
    time =
        clock_() - *launch.seen_running;  // A kernel that faults, or that a watchdog kills, records no event.
  }
  count_times(launch, time);
  if (launch.launched && time) {
    control_.count_launch_time(*launch.launched, *time);
    last_time_ = *time;
  }
  if (!std::ranges::all_of(launch.kernels, is_short)) ++unsliced_ends_;
  if (state != CUDA_SUCCESS && !shows_reset(state) && !launch.is_chained) {
    // After a fault every query fails, even for a launch that had ended well, so later launches are suspects
    // too.
    const std::size_t suspects = launch.kernels.size() - 1 + (launch.listing ? 0 : later_launches);
    likeliest_long(launch.kernels).on_fault(static_cast<int>(state), time, suspects);
  }
  if (time && launch.blocks > 0 && !times_all_) remember(launch, *time);
  if (time) check_bounds(launch, *time);
  if (patience_ && time > patience_ && !launch.is_group && !launch.is_chained) warn(launch);
  recycle(timing);
  return true;
}

// Short launches may well outlast a slice together. A group that does is timed launch by launch from then on.
void LaunchTimer::check_bounds(const Watched& launch, Duration time) const {
  const Kernels& kernels = launch.kernels;
  const auto launches = launch.is_group ? launch.grouped_launches : std::ssize(kernels);
  if (patience_ && time > *patience_ * launches && !launch.is_chained &&
      std::ranges::all_of(kernels, is_short))
    std::ranges::for_each(kernels, &run_folder::KernelStats::distrust_bound);
}

void LaunchTimer::warn(const Watched& launch) {
  const Kernels& kernels = launch.kernels;
  std::vector<const run_folder::KernelStats*> fresh;
  for (const run_folder::KernelStats* kernel : kernels) {
    // A program that only links the library has not asked for its plain launches to be sliced.
    if (const auto why = kernel->refusal(); why && why->code == slicing::codes::kOff) continue;
    if (!is_short(kernel) && !warned_.contains(kernel->symbol())) fresh.push_back(kernel);
  }
  // A warning about a group may name several kernels. Each is timed by itself afterwards, and is not marked
  // as warned of, so that the one to blame is named again.
  const bool is_certain = std::ranges::count_if(kernels, std::not_fn(is_short)) == 1;
  for (const run_folder::KernelStats* kernel : fresh) {
    if (is_certain || !launch.is_group) warned_.insert(kernel->symbol());
  }
  if (fresh.empty()) return;
  std::string names = short_name(fresh[0]->symbol());
  for (std::size_t i = 1; i < std::min(fresh.size(), kMostNamesInWarning); ++i) {
    names += ", " + short_name(fresh[i]->symbol());
  }
  if (fresh.size() > kMostNamesInWarning)
    names += fmt::format(" and {} more", fresh.size() - kMostNamesInWarning);
  const std::string patience = format_duration(patience_.value_or(Duration::zero()));
  if (is_certain) {
    log_warning("{} has run for more than {} and is not sliced: {}", names, patience,
                fresh[0]->explanation());
  } else {
    log_warning("{} {} has run for more than {}, and they are not sliced. For the first: {}",
                launch.is_group ? "one of" : "a CUDA graph with", names, patience, fresh[0]->explanation());
  }
}

void LaunchTimer::drop_group(CUcontext context) {
  const std::lock_guard lock(grouping_);
  if (!group_ || group_->stream.context != context) return;
  end(std::move(group_->timing), group_->stream, {});
  count_times({.kernels = std::move(group_->kernels), .is_group = true}, std::nullopt);
  group_.reset();
  has_group_ = false;
}

// Each event of the context goes back to the pool first, so that the pool drops it with the spare ones.
void LaunchTimer::forget(CUcontext context) {
  if (bound_) bound_->forget(context);
  const auto paused = pause();
  drop_group(context);
  const std::lock_guard lock(arriving_);
  const auto is_gone = [&](const Watched& launch) { return launch.timing.context == context; };
  const auto drop = [&](Watched& launch) {
    if (!is_gone(launch)) return;
    count_times(launch, std::nullopt);
    recycle(launch.timing);
    --outstanding_;
  };
  for (auto& arrival : arrivals_) drop(arrival.second);
  std::erase_if(arrivals_, [&](const auto& arrival) { return is_gone(arrival.second); });
  for (auto& entry : queues_) {
    std::ranges::for_each(entry.second, drop);
    std::erase_if(entry.second, is_gone);
  }
  events_.forget(context);
}

}  // namespace longhaul::runtime
