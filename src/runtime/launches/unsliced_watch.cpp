#include "runtime/launches/unsliced_watch.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/demangle.h"
#include "base/log.h"

namespace longhaul::runtime {
namespace {

// Far more than the driver's launch queue holds.
constexpr std::size_t kMostWatchedLaunches = 1 << 14;
constexpr std::size_t kMostNamesInWarning = 4;
// A kernel is brief if twice this many launches of it fit in a slice.
constexpr int kShortestFullRun = 32;
// A run of briefer ones is longer, so long as it should take half a slice at most.
constexpr int kLongestRun = 256;
// A launch also seems slow if the driver loads its code, or the host is held up between the events. So one is
// forgotten after this many brief ones.
constexpr int kBriefToForget = 32;

bool is_short(const Tally* kernel) { return !kernel->refusal(); }

Tally& likeliest_long(const UnslicedWatch::Kernels& kernels) {
  const auto found = std::ranges::find_if_not(kernels, is_short);
  return *(found == kernels.end() ? kernels.front() : *found);
}

}  // namespace

void UnslicedWatch::wait_for_room(const Stream& stream) {
  while (!has_room(stream)) std::this_thread::yield();
}

CUresult UnslicedWatch::run(Kernels kernels, const Stream& stream, const std::function<CUresult()>& launch) {
  if (kernels.empty()) return launch();
  const auto timing = begin(stream);
  const CUresult result = launch();
  if (result != CUDA_SUCCESS) kernels.clear();
  for (Tally* kernel : kernels) kernel->count_whole_launch();
  end(timing, stream, {.kernels = std::move(kernels)});
  if (bound_) bound_->after_launch(stream, false);
  return result;
}

CUresult UnslicedWatch::run(Tally& kernel, std::uint64_t blocks, const Stream& stream,
                            const std::function<CUresult()>& launch) {
  const bool is_timed = !join_run(kernel, blocks, stream);
  const auto timing = is_timed ? begin(stream) : std::nullopt;
  const CUresult result = launch();
  if (result == CUDA_SUCCESS) kernel.count_whole_launch();
  if (is_timed)
    end(timing, stream, {.kernels = result == CUDA_SUCCESS ? Kernels{&kernel} : Kernels(), .blocks = blocks});
  if (bound_) bound_->after_launch(stream, !is_timed);
  return result;
}

CUresult UnslicedWatch::run_suspect(const Stream& stream, const std::function<CUresult()>& launch,
                                    const std::function<Tally*()>& row) {
  const auto timing = begin(stream);
  const CUresult result = launch();
  Kernels kernels;
  if (result == CUDA_SUCCESS) kernels.emplace_back(row())->count_whole_launch();
  end(timing, stream, {.kernels = std::move(kernels)});
  if (bound_) bound_->after_launch(stream, false);
  return result;
}

void UnslicedWatch::time_chained(Tally& kernel, const Stream& stream, const std::function<bool()>& launch) {
  const auto timing = begin(stream);
  end(timing, stream, {.kernels = launch() ? Kernels{&kernel} : Kernels(), .is_chained = true});
}

void UnslicedWatch::count_times(const Watched& launch, std::optional<Duration> time) {
  const Kernels& kernels = launch.kernels;
  for (Tally* kernel : kernels) {
    if (launch.is_chained) kernel->count_chained_time(time);
    if (!launch.is_chained) kernel->count_time(kernels.size() == 1 ? time : std::nullopt);
  }
  if (time && kernels.size() > 1 && !launch.is_run) kernels.front()->count_graph_time(*time);
}

bool UnslicedWatch::Run::has_room_on(const Stream& other) const {
  return launches < kLongestRun && stream.handle == other.handle && stream.context == other.context;
}

bool UnslicedWatch::join_run(Tally& kernel, std::uint64_t blocks, const Stream& stream) {
  if (times_all_) return false;
  // Any thread may have to end the run, so it must be able to name the stream.
  bool is_brief = stream.handle != CU_STREAM_PER_THREAD;
  const Duration half_slice = patience_.value_or(kDefaultSlice) / 2;
  Duration expected = half_slice / kShortestFullRun;
  const std::lock_guard lock(running_);
  if (is_brief && !is_short(&kernel)) {
    const History& history = histories_[&kernel];
    is_brief = blocks <= history.most_brief && blocks < history.least_slow;
    expected = history.longest_brief;
  }
  if (run_ && (!is_brief || !run_->has_room_on(stream) || run_->expected + expected > half_slice))
    close_run();
  if (is_brief && !run_) {
    if (const auto timing = begin(stream, CU_EVENT_DISABLE_TIMING)) run_ = Run{stream, *timing};
    has_run_ = run_.has_value();
  }
  if (!run_) return false;
  ++run_->launches;
  run_->expected += expected;
  if (std::ranges::find(run_->kernels, &kernel) == run_->kernels.end()) run_->kernels.push_back(&kernel);
  return true;
}

void UnslicedWatch::before_brief_work(const Stream& stream) {
  const std::lock_guard lock(running_);
  if (run_ && !run_->has_room_on(stream)) close_run();
  if (run_) ++run_->launches;
}

void UnslicedWatch::end_open_run() {
  const std::lock_guard lock(running_);
  if (run_) close_run();
}

void UnslicedWatch::close_run() {
  const driver::ContextScope scope(api_, run_->stream.context);
  end(run_->timing, run_->stream, {.kernels = std::move(run_->kernels), .is_run = true});
  run_.reset();
  has_run_ = false;
}

void UnslicedWatch::remember(const Watched& launch, Duration time) {
  const Duration slice = patience_.value_or(kDefaultSlice);
  const std::lock_guard lock(running_);
  for (const Tally* kernel : launch.kernels) {
    History& history = histories_[kernel];
    if (time * 2 * kShortestFullRun <= slice) {
      history.most_brief = std::max(history.most_brief, launch.blocks);
      history.longest_brief = std::max(history.longest_brief, time);
      if (launch.blocks >= history.least_slow && ++history.brief_in_a_row == kBriefToForget) {
        history.least_slow = history.least_long;
        history.brief_in_a_row = 0;
      }
    } else {
      history.least_slow = std::min(history.least_slow, launch.blocks);
      if (time > slice) history.least_long = std::min(history.least_long, launch.blocks);
      history.brief_in_a_row = 0;
    }
  }
}

std::optional<UnslicedWatch::Timing> UnslicedWatch::begin(const Stream& stream, unsigned flags) {
  if (outstanding_ >= kMostWatchedLaunches) return std::nullopt;
  Timing timing = {.context = stream.context, .flags = flags};
  {
    const std::lock_guard lock(mutex_);
    if (auto& spare = spare_[{stream.context, flags}]; !spare.empty()) {
      timing = spare.back();
      spare.pop_back();
    }
  }
  const driver::ContextScope scope(api_, stream.context);
  if (!timing.begun && (api_.cuEventCreate(&timing.begun, flags) != CUDA_SUCCESS ||
                        api_.cuEventCreate(&timing.ended, flags) != CUDA_SUCCESS)) {
    return std::nullopt;
  }
  if (api_.cuEventRecord(timing.begun, stream.handle) == CUDA_SUCCESS) return timing;
  recycle(timing);
  return std::nullopt;
}

void UnslicedWatch::end(const std::optional<Timing>& timing, const Stream& stream, Watched launch) {
  if (timing && !launch.kernels.empty() && api_.cuEventRecord(timing->ended, stream.handle) == CUDA_SUCCESS) {
    launch.timing = *timing;
    {
      const std::lock_guard lock(mutex_);
      arrivals_.emplace_back(stream, std::move(launch));
      ++outstanding_;
    }
    wake_();
    return;
  }
  if (timing) recycle(*timing);
  count_times(launch, std::nullopt);
}

void UnslicedWatch::recycle(const Timing& timing) {
  const std::lock_guard lock(mutex_);
  spare_[{timing.context, timing.flags}].push_back(timing);
}

bool UnslicedWatch::collect() {
  if (outstanding_ == 0) return false;
  const auto paused = pause();
  {
    const std::lock_guard lock(mutex_);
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

bool UnslicedWatch::collect(Watched& launch, std::size_t later_launches) {
  const Timing& timing = launch.timing;
  const driver::ContextScope scope(api_, timing.context);
  const CUresult state = api_.cuEventQuery(timing.ended);
  if (state == CUDA_ERROR_NOT_READY) {
    if (launch.is_chained) return false;
    if (!launch.seen_running && api_.cuEventQuery(timing.begun) == CUDA_SUCCESS)
      launch.seen_running = clock_();
    if (!launch.listing && launch.seen_running &&
        clock_() - *launch.seen_running > patience_.value_or(kDefaultSlice)) {
      launch.listing = supervision_.list_unsliced(likeliest_long(launch.kernels), *launch.seen_running);
      if (patience_) warn(launch);
      if (launch.is_run) remember(launch, kDefaultSlice + patience_.value_or(Duration::zero()));
    }
    return false;
  }

  std::optional<Duration> time;
  float milliseconds = 0;
  // A run's events also span the time that the host took between its launches.
  if (state == CUDA_SUCCESS && !launch.is_run &&
      api_.cuEventElapsedTime(&milliseconds, timing.begun, timing.ended) == CUDA_SUCCESS) {
    time = std::chrono::duration_cast<Duration>(std::chrono::duration<double, std::milli>(milliseconds));
  } else if (launch.seen_running) {
    time =
        clock_() - *launch.seen_running;  // A kernel that faults, or that a watchdog kills, records no event.
  }
  count_times(launch, time);
  if (state != CUDA_SUCCESS && !launch.is_chained) {
    // After a fault every query fails, also that of a launch which had ended well.
    const std::size_t suspects = launch.kernels.size() - 1 + (launch.listing ? 0 : later_launches);
    likeliest_long(launch.kernels).on_fault(static_cast<int>(state), time, suspects);
  }
  if (time && launch.blocks > 0 && !times_all_) remember(launch, *time);
  if (patience_ && time > patience_ && !launch.is_run && !launch.is_chained) warn(launch);
  recycle(timing);
  return true;
}

void UnslicedWatch::warn(const Watched& launch) {
  const Kernels& kernels = launch.kernels;
  if (std::ranges::all_of(kernels, is_short)) std::ranges::for_each(kernels, &Tally::distrust_bound);
  std::vector<const Tally*> fresh;
  for (const Tally* kernel : kernels) {
    if (!is_short(kernel) && !warned_.contains(kernel->symbol())) fresh.push_back(kernel);
  }
  // After a run has named several, each is timed by itself, and the one to blame is named again.
  const bool is_certain = std::ranges::count_if(kernels, std::not_fn(is_short)) == 1;
  for (const Tally* kernel : fresh) {
    if (is_certain || !launch.is_run) warned_.insert(kernel->symbol());
  }
  if (fresh.empty()) return;
  std::string names = demangle(fresh[0]->symbol());
  for (std::size_t i = 1; i < std::min(fresh.size(), kMostNamesInWarning); ++i) {
    names += ", " + demangle(fresh[i]->symbol());
  }
  if (fresh.size() > kMostNamesInWarning)
    names += fmt::format(" and {} more", fresh.size() - kMostNamesInWarning);
  const std::string patience = format_duration(patience_.value_or(Duration::zero()));
  if (is_certain) {
    log_warning("{} has run for more than {} and is not sliced: {}", names, patience,
                fresh[0]->explanation());
  } else {
    log_warning("{} {} has run for more than {}, and they are not sliced. For the first: {}",
                launch.is_run ? "one of" : "a CUDA graph with", names, patience, fresh[0]->explanation());
  }
}

void UnslicedWatch::forget(CUcontext context) {
  if (bound_) bound_->forget(context);
  const auto paused = pause();
  const std::lock_guard lock(mutex_);
  const auto drop = [&](const Watched& launch) {
    if (launch.timing.context != context) return false;
    count_times(launch, std::nullopt);
    --outstanding_;
    return true;
  };
  std::erase_if(arrivals_, [&](const auto& arrival) { return drop(arrival.second); });
  for (auto& entry : queues_) std::erase_if(entry.second, drop);
  std::erase_if(spare_, [&](const auto& entry) { return entry.first.first == context; });
}

}  // namespace longhaul::runtime
