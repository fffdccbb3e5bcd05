// The record of slices from which `--trace` is written. Each process appends its slices to mapped files, so
// they outlive a crash.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/result.h"
#include "run_folder/status_page.h"

namespace longhaul::run_folder {

// A whole run traces at most this many slices. That limits the files to 48 MB, and the JSON to what a browser
// can open.
constexpr std::uint64_t kMostTracedSlices = 1'000'000;

struct TracedSlice {
  // Says how the slice ended. A Cancelled entry is only the moment of the cancel, and None is an unused
  // entry.
  enum class Outcome : std::uint8_t { None, Suspended, Finished, Cancelled, Faulted, NotSliced };

  std::uint64_t job = 0;
  std::uint64_t name = 0;  // This is a key of TraceContents::symbols.
  TimePoint start;
  Duration time{};
  std::uint32_t suspensions = 0;
  std::uint32_t blocks = 0;
  std::int32_t process = 0;
  Outcome outcome = Outcome::None;
};

// Writes one process's slices. Any thread may use it.
class TraceWriter {
 public:
  TraceWriter(std::string folder, RunPage& run);

  // `symbol` must stay at its address for as long as the writer lives.
  void add(const std::string& symbol, TracedSlice slice);

  // Returns an estimate of when a chained launch started, since the host sees such launches end late and
  // together. It is the time when the launch was queued and the one before had ended, but no later than
  // `latest`.
  TimePoint place_in_chain(TimePoint queued, TimePoint latest, Duration time);

 private:
  Result<void> append(const std::string& symbol, TracedSlice& slice);

  std::string folder_;
  RunPage& run_;
  int process_;
  std::mutex mutex_;
  std::unordered_map<const std::string*, std::uint64_t> names_;
  std::span<TracedSlice> room_;
  TimePoint chain_end_;
  bool failed_ = false;
};

struct TraceContents {
  std::vector<TracedSlice> slices;  // The slices are those of all processes, in no order.
  std::map<std::uint64_t, std::string> symbols;
};

Result<TraceContents> read_trace(const std::string& folder);

}  // namespace longhaul::run_folder
