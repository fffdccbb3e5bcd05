// One call of longhaul_range_run, apart from the types of the functor and its values.
#pragma once

#include <atomic>
#include <exception>

#include "longhaul/detail/range_fold.hpp"
#include "longhaul/range_options.hpp"

namespace longhaul::detail {

inline RangeProgress progress_of(const longhaul_range_progress& given) {
  RangeProgress progress;
  progress.total = from_c(given.total);
  progress.done = from_c(given.done);
  progress.resumed = from_c(given.resumed);
  progress.saved = from_c(given.saved);
  progress.elapsed = Seconds(given.elapsed_seconds);
  if (given.remaining_seconds >= 0) progress.remaining = Seconds(given.remaining_seconds);
  progress.at_least = given.at_least != 0;
  progress.indices_per_second = given.indices_per_second;
  progress.workers = given.workers;
  progress.unsliced_workers = given.unsliced_workers;
  progress.chunks = given.chunks;
  progress.slices = given.slices;
  progress.samples = given.samples;
  return progress;
}

class RangeCall {
 public:
  explicit RangeCall(const RangeOptions& options) : options_(options) {}

  const RangeOptions& options() const { return options_; }

  // For a callback of the C API, on any thread. Keeps the first exception for run().
  template <class Action>
  int32_t guard(const Action& action) noexcept {
    try {
      action();
      return 0;
    } catch (...) {
      if (!has_thrown_.exchange(true)) thrown_ = std::current_exception();
      return 1;
    }
  }

  void run(const longhaul_range_task& task, int32_t where, int32_t device, void* value) {
    constexpr Seconds kCentury(100 * 365.25 * 24 * 3600);
    auto given = sized<longhaul_range_options>();
    given.where = where;
    given.device = device;
    given.threads = options_.threads;
    given.check = options_.check ? 1 : 0;
    given.trust_name = options_.trust_name ? 1 : 0;
    given.slice_ns = static_cast<std::uint64_t>(options_.slice.count());
    given.longest_seconds =
        options_.longest.value_or(task.kind == LONGHAUL_TASK_FIND ? Seconds(0) : kCentury).count();
    given.checkpoint = options_.checkpoint.empty() ? nullptr : options_.checkpoint.c_str();
    given.name = options_.name.c_str();
    given.save_seconds = options_.save_period.count();
    given.cluster = options_.cluster;
    given.progress_seconds = options_.progress_period.count();
    given.user = this;
    if (options_.stop) given.should_stop = should_stop;
    if (options_.on_progress) given.on_progress = on_progress;
    if (options_.on_warning) given.on_warning = on_warning;

    auto progress = sized<longhaul_range_progress>();
    const longhaul_status status = longhaul_range_run(&task, &given, value, &progress);
    if (thrown_) std::rethrow_exception(thrown_);
    if (status == LONGHAUL_ERROR_INTERRUPTED || status == LONGHAUL_ERROR_HOPELESS)
      throw RangeStopped(status, longhaul_last_error(), progress_of(progress));
    check(status);
  }

 private:
  static int32_t should_stop(void* user) { return *static_cast<RangeCall*>(user)->options_.stop ? 1 : 0; }

  static int32_t on_progress(const longhaul_range_progress* progress, void* user) {
    RangeCall& call = *static_cast<RangeCall*>(user);
    return call.guard([&] { call.options_.on_progress(progress_of(*progress)); });
  }

  static int32_t on_warning(const char* line, void* user) {
    RangeCall& call = *static_cast<RangeCall*>(user);
    return call.guard([&] { call.options_.on_warning(line); });
  }

  const RangeOptions& options_;
  std::atomic<bool> has_thrown_{false};
  std::exception_ptr thrown_;
};

}  // namespace longhaul::detail
