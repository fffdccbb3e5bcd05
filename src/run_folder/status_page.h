// The memory that a run's processes share with `longhaul run`, `status`, `pause` and `cancel`. A run's folder
// holds these files:
//
//   run          The RunPage, which `longhaul run` keeps open.
//   boards/*     A StatusPage for each process that uses CUDA, which that process keeps open.
//   ledger/*     Each kernel's statistics (run_stats.h).
//   trace/*      The slices for --trace (trace.h).
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/duration.h"

namespace longhaul::run_folder {

constexpr const char* kRunPageFile = "run";
constexpr const char* kStatusFolder = "boards";
constexpr const char* kStatsFolder = "ledger";
constexpr const char* kTraceFolder = "trace";

// Changes with the layout of anything below.
constexpr std::uint64_t kPageVersion = 0x6c68'626f'6172'0001;

// Longer text is cut, and ends in "...".
template <std::size_t kBytes>
class FixedText {
 public:
  void set(std::string_view text) {
    size_ = static_cast<std::uint32_t>(text.copy(bytes_.data(), kBytes));
    if (text.size() > kBytes) std::fill_n(bytes_.end() - 3, 3, '.');
  }
  std::string get() const { return {bytes_.data(), std::min<std::size_t>(size_, kBytes)}; }

 private:
  std::uint32_t size_ = 0;
  std::array<char, kBytes> bytes_{};
};

// Describes a kernel that is taking long.
struct JobStatus {
  enum class State : std::uint8_t { Starting, Running, Paused };
  enum class Trend : std::uint8_t { Unknown, Advancing, Unchanged, Changing };

  struct Place {
    FixedText<200> function;
    FixedText<200> file;  // Empty without line info.
    std::uint32_t line = 0;
    std::uint32_t ptx_line = 0;
    double share = 0;

    // "in solve(float*) at solver.cu:12"
    std::string describe() const;
  };

  // Without the time spent paused.
  Duration elapsed(TimePoint now) const { return (state == State::Paused ? paused_at : now) - since; }

  std::uint64_t id = 0;  // Unique in the run, and rising.
  bool sliced = true;
  State state = State::Starting;
  Trend trend = Trend::Unknown;
  bool may_end_sooner = false;
  TimePoint since;  // Moves on by the length of each pause.
  TimePoint paused_at;
  std::uint64_t slices = 0;
  std::optional<double> fraction;
  std::optional<double> total_seconds;  // The estimate for the whole job.
  FixedText<600> name;
  FixedText<600> explanation;   // Why it is not sliced, and the cure.
  std::array<Place, 4> places;  // The largest share first. Unused ones have none.
};

// "12.3%". It never rounds up to 100%, nor down to 0%.
std::string format_percentage(double fraction);

struct RunPage {
  std::uint64_t version = kPageVersion;
  std::atomic<bool> paused = false;
  std::atomic<std::uint64_t> last_id = 0;
  std::atomic<std::uint64_t> traced_slices = 0;
  FixedText<1000> command;
};

// Only the process that owns the page posts statuses to it. Readers never make that process wait.
class StatusPage {
 public:
  static constexpr std::size_t kSlots = 64;

  // Empty when all are taken.
  std::optional<std::size_t> claim();
  void post(std::size_t slot, const JobStatus& status);
  void release(std::size_t slot);

  // Oldest first.
  std::vector<JobStatus> statuses() const;

  std::uint64_t version = kPageVersion;
  // Requests. The first cancels the jobs launched before it changed. The second is the newest id at a SIGINT
  // that `run` saw.
  std::atomic<std::uint32_t> cancel_requests = 0;
  std::atomic<std::uint64_t> interrupted_through = 0;
  // Answers. A job is busy from before its first slice to its end, but for while it is paused.
  std::atomic<std::uint32_t> busy_jobs = 0;
  std::atomic<std::uint32_t> cancelled_jobs = 0;

 private:
  // The writer fills the copy that is not current, so even one that is stopped halfway hides nothing.
  struct Slot {
    std::atomic<std::uint64_t> edition = 0;
    std::array<JobStatus, 2> copies;
  };

  std::atomic<std::uint64_t> claimed_ = 0;
  std::atomic<std::uint64_t> posted_ = 0;
  std::array<Slot, kSlots> slots_;
};

}  // namespace longhaul::run_folder
