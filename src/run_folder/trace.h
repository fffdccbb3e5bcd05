// The slices behind `--trace`. Each process appends them to mapped files, so they outlive a crash.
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

// Of a whole run. It bounds the files at 48 MB, and the JSON at what a browser opens.
constexpr std::uint64_t kMostTracedSlices = 1'000'000;

struct TracedSlice {
  // What became of the job. Cancelled marks a moment, not a slice.
  enum class Outcome : std::uint8_t { None, Suspended, Finished, Cancelled, Faulted, NotSliced };

  std::uint64_t job = 0;
  std::uint64_t name = 0;
  TimePoint start;
  Duration time{};
  std::uint32_t suspensions = 0;
  std::uint32_t blocks = 0;
  std::int32_t process = 0;
  Outcome outcome = Outcome::None;
};

// Any thread may use it.
class TraceWriter {
 public:
  TraceWriter(std::string folder, RunPage& run);

  // `symbol` stays at its address for as long as the writer lives.
  void add(const std::string& symbol, TracedSlice slice);

  // The ends of chained launches are seen late and together. This guesses the start of one: as soon as it was
  // queued and the one before had ended, but not after `latest`.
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
  std::vector<TracedSlice> slices;  // Of all processes, in no order.
  std::map<std::uint64_t, std::string> symbols;
};

Result<TraceContents> read_trace(const std::string& folder);

}  // namespace longhaul::run_folder
