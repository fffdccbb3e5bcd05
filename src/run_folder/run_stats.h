// The counts behind the report. Each process keeps each of its rows in a mapped file in the run's folder, so
// they outlive a crash and cost no system call to update.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "slicing/job_observer.h"
#include "slicing/reasons.h"

namespace longhaul::run_folder {

struct Counts {
  std::uint64_t launches = 0;
  std::uint64_t slices = 0;
  std::uint64_t suspensions = 0;
  std::uint64_t longest_ns = 0;
  std::uint64_t total_ns = 0;
  std::uint64_t untimed = 0;   // Launches that the two times leave out.
  std::uint64_t overruns = 0;  // Slices that outlasted their length by more than a quarter plus 1 ms.
  std::uint64_t overrun_state_bytes = 0;  // The most that one of those moved.

  // These are for `longhaul check`.
  std::uint64_t longest_launch_ns = 0;  // With all of its slices.
  std::uint64_t event_ns = 0;           // As `total_ns`, but with chained launches timed by events too.
  std::uint64_t graph_ns = 0;           // Of whole graphs that begin with this kernel, and have others.

  // Adds another row's counts to these.
  void merge(const Counts& other);
};

// Something that ended a kernel early.
struct Incident {
  std::string symbol;
  int error = 0;  // The driver's, for a fault. Zero for a cancel.
  bool sliced = true;
  std::optional<Duration> launch_time;  // Of the slice or unsliced launch that faulted.
  std::uint64_t later_suspects = 0;     // Launches after it that the fault may belong to instead.
};

// One kernel's launches in one process: those that were sliced, or those that passed through for one reason.
// Any thread may add to it.
class KernelStats : public slicing::JobObserver {
 public:
  KernelStats(class RunStats& run_stats, std::string symbol, std::optional<slicing::Refusal> refusal,
              Counts* counts)
      : run_stats_(run_stats), symbol_(std::move(symbol)), refusal_(std::move(refusal)), counts_(counts) {}

  const std::string& symbol() const { return symbol_; }
  const std::optional<slicing::Refusal>& refusal() const { return refusal_; }
  // "it is launched in clusters. To fix: launch it without clusters", for a row that has a refusal.
  std::string explanation() const;

  void count_launch();
  // One that ran as it was, and so is its own only slice.
  void count_whole_launch();
  // For a launch that passed through: how long it ran, if that is known.
  void count_time(std::optional<Duration> time);
  // For a chained launch that had events around it.
  void count_chained_time(std::optional<Duration> time);
  // For a graph of several kernels that was launched whole, of which this is the first.
  void count_graph_time(Duration time);

  // For the row of sliced launches: one that was left as it was, being thought short, outlasted a slice.
  void distrust_bound() { is_bound_trusted_.store(false, std::memory_order_relaxed); }
  bool is_bound_trusted() const { return is_bound_trusted_.load(std::memory_order_relaxed); }

  void on_slice(const slicing::SliceEnded& slice) override;
  void on_abandoned(const Error& cause) override;
  void on_cancelled();
  // The device failed with the driver's `error` while this kernel was in flight. Only the first is kept.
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
  // With an empty folder the counts stay in memory.
  explicit RunStats(std::string folder) : folder_(std::move(folder)) {}

  // The row lives as long as this object. `why` is null for sliced launches.
  KernelStats& row(const std::string& symbol, const slicing::Reason* why);

  // Keeps the run from exiting 0, whatever the program makes of the error that it was given.
  void mark_failed() const;
  void record(const Incident& incident) const;

 private:
  Counts* place_counts(const std::string& symbol, const slicing::Reason& why);

  std::string folder_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, KernelStats> rows_;
  std::deque<Counts> unshared_;
};

struct StatsRow {
  std::string symbol;
  std::optional<slicing::Refusal> refusal;
  Counts counts;
};

struct StatsContents {
  std::vector<StatsRow> rows;       // Of all processes, oldest first.
  std::vector<Incident> incidents;  // Likewise.
  bool failed = false;
};

Result<StatsContents> read_stats(const std::string& folder);

}  // namespace longhaul::run_folder
