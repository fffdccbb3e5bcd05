// The statistics from which the report is made. A row holds one kernel's counts in one process. Rows lie in
// mapped files in the run folder, so they outlive a crash and are updated without a system call.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "run_folder/own_page.h"
#include "run_folder/slicing_method.h"
#include "slicing/job_observer.h"
#include "slicing/reasons.h"

namespace longhaul::run_folder {

struct Counts {
  std::uint64_t launches = 0;
  std::uint64_t thread_jobs = 0;  // These two count the launches that ran as jobs of each method.
  std::uint64_t block_jobs = 0;
  std::uint64_t slices = 0;
  std::uint64_t suspensions = 0;
  std::uint64_t longest_ns = 0;
  std::uint64_t total_ns = 0;
  std::uint64_t untimed = 0;  // This many launches are missing from `longest_ns` and `total_ns`.
  std::uint64_t timed = 0;    // This many slices or launches of the original have added to `total_ns`.
  // This many slices outlasted the slice length by more than a quarter plus 1 ms.
  std::uint64_t overruns = 0;
  std::uint64_t overrun_state_bytes = 0;  // This is the most saved state that one of those slices moved.
  std::uint64_t long_blocks = 0;          // In this many slices a single block outlasted the slice length.

  // The rest are for `longhaul check`.
  std::uint64_t longest_launch_ns = 0;  // A launch's time is the sum of all its slices.
  std::uint64_t event_ns = 0;  // This is like `total_ns`, but chained launches are timed by events too.
  // This is the time of unsliced graphs of several kernels that begin with this one.
  std::uint64_t graph_ns = 0;

  // Adds another row's counts to these.
  void merge(const Counts& other);
};

// Describes a fault or a cancel that ended a kernel early.
struct Incident {
  std::string symbol;
  int error = 0;  // This is the driver's error for a fault, and zero for a cancel.
  bool sliced = true;
  std::optional<Duration> launch_time;  // The slice or unsliced launch that faulted ran for this long.
  std::uint64_t later_suspects = 0;     // This many later launches may have caused the fault instead.
};

// Counts one kernel's launches in one process: either those that were sliced, or those that ran unsliced for
// one reason. Any thread may add to it.
class KernelStats : public slicing::JobObserver {
 public:
  KernelStats(class RunStats& run_stats, std::string symbol, std::optional<slicing::Refusal> refusal,
              Counts* counts)
      : run_stats_(run_stats), symbol_(std::move(symbol)), refusal_(std::move(refusal)), counts_(counts) {}

  const std::string& symbol() const { return symbol_; }
  const std::optional<slicing::Refusal>& refusal() const { return refusal_; }
  // Returns the refusal as text, such as "it is launched in clusters. To fix: launch it without clusters".
  // The text is empty if the row has no refusal.
  std::string explanation() const;

  // Counts a launch that runs as a job.
  void count_launch(SlicingMethod method);
  // Counts a slice in which a single block outlasted the slice length. Call on_slice() for it too.
  void count_long_block();
  // Counts a launch of the original, which also counts as one slice.
  void count_whole_launch();
  // Adds the time of a launch of the original, or counts the launch as untimed.
  void count_time(std::optional<Duration> time);
  // Adds the time that events measured around a chained launch, or counts the launch as untimed.
  void count_chained_time(std::optional<Duration> time);
  // Adds the time of an unsliced graph of several kernels, of which this is the first.
  void count_graph_time(Duration time);

  // Call this on the row of sliced launches if a launch that ran whole, because it seemed short, outlasted a
  // slice.
  void distrust_bound() { is_bound_trusted_.store(false, std::memory_order_relaxed); }
  bool is_bound_trusted() const { return is_bound_trusted_.load(std::memory_order_relaxed); }

  void on_slice(const slicing::SliceEnded& slice) override;
  void on_abandoned(const Error& cause) override;
  void on_cancelled();
  // Records that the device failed with the driver's `error` while this kernel was in flight. Only the
  // kernel's first fault is recorded. The run then does not exit 0.
  void on_fault(int error, std::optional<Duration> launch_time, std::uint64_t later_suspects);

 private:
  void count_slice_time(Duration time);

  RunStats& run_stats_;
  std::string symbol_;
  std::optional<slicing::Refusal> refusal_;
  Counts* counts_;
  std::atomic<bool> faulted_ = false;
  std::atomic<bool> is_bound_trusted_ = true;
};

class RunStats {
 public:
  // If `folder` is the empty string, the counts stay in this process's memory.
  explicit RunStats(std::string folder) : folder_(std::move(folder)) {}

  // Returns the kernel's row for the reason `why`, which is null for sliced launches. The row lives as long
  // as this object.
  KernelStats& row(const std::string& symbol, const slicing::Reason* why);

  // Keeps `longhaul run` from exiting 0, even if the program ignores the error that it was given.
  void mark_failed() const;
  void record(const Incident& incident) const;

 private:
  Counts* place_counts(const std::string& symbol, const slicing::Reason& why);
  bool make_room(std::size_t bytes);

  std::string folder_;
  RunPage& run_ = own_run_page();
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, KernelStats> rows_;
  std::span<char> room_;         // This is the unused end of the newest file.
  std::size_t file_bytes_ = 0;   // This is the size of that file.
  std::deque<Counts> unshared_;  // These are the counts of the rows that have no file.
};

struct StatsRow {
  // Returns "threads" if any launch was cut that way, or else "blocks" if any was cut that way, or else
  // "whole" if every launch was provably short. Otherwise the text is empty.
  std::string_view method() const;

  std::string symbol;
  std::optional<slicing::Refusal> refusal;
  Counts counts;
};

struct StatsContents {
  std::vector<StatsRow> rows;       // The rows are those of all processes, oldest first.
  std::vector<Incident> incidents;  // These are in the same order.
};

Result<StatsContents> read_stats(const std::string& folder);

}  // namespace longhaul::run_folder
