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
#include "run_folder/slicing_method.h"

namespace longhaul::run_folder {

constexpr const char* kRunPageFile = "run";
constexpr const char* kStatusFolder = "boards";
constexpr const char* kStatsFolder = "ledger";
constexpr const char* kTraceFolder = "trace";

// Change this whenever the layout of a type below changes.
constexpr std::uint64_t kPageVersion = 0x6c68'626f'6172'0005;

// A string of fixed capacity, which can lie in shared memory. Longer text is cut, and ends in "...".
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

// Describes a long-running launch, for the progress line and `longhaul status`.
struct JobStatus {
  enum class State : std::uint8_t { Starting, Running, Paused };
  // Advancing means that the fraction done is rising. Unchanged means that the saved state repeats. Changing
  // means that the state changes, but no end can be estimated.
  enum class Trend : std::uint8_t { Unknown, Advancing, Unchanged, Changing };

  // A place in the kernel's code where threads are suspended.
  struct Place {
    FixedText<200> function;
    FixedText<200> file;  // It is empty if the kernel has no line info.
    std::uint32_t line = 0;
    std::uint32_t ptx_line = 0;
    double share = 0;  // This fraction of the threads is at the place.

    // Returns text such as "in solve(float*) at solver.cu:12".
    std::string describe() const;
  };

  // Returns how long the launch has run, not counting pauses.
  Duration elapsed(TimePoint now) const { return (state == State::Paused ? paused_at : now) - since; }

  std::uint64_t id = 0;                 // Ids are unique in the run, and later ones are larger.
  std::optional<SlicingMethod> method;  // It is empty if the launch is not sliced.
  State state = State::Starting;
  Trend trend = Trend::Unknown;
  bool may_end_sooner = false;  // The estimated time is only an upper bound.
  TimePoint since;              // This is when the launch began, moved later by the length of each pause.
  TimePoint paused_at;
  std::uint64_t slices = 0;
  std::optional<double> fraction;
  std::optional<double> total_seconds;  // This is the estimated time of the whole job.
  FixedText<600> name;
  FixedText<600> explanation;   // This says why the launch is not sliced, and gives the cure.
  std::array<Place, 4> places;  // The largest share comes first. An unused place has a share of 0.
};

// Returns text such as "12.3%". It never rounds up to 100%, nor down to 0%.
std::string format_percentage(double fraction);

// Holds what all processes of a run share. Whatever decides the exit code lies here and in no other file,
// because this page outlasts a run folder that is full or has been removed.
struct RunPage {
  enum class Stop : std::uint8_t { None, Cancel, TimeLimit };
  // The run's totals at one moment, from which its recent rates are worked out.
  struct Totals {
    std::atomic<TimePoint> at;
    std::atomic<std::uint64_t> launches = 0;
    std::atomic<std::uint64_t> busy_ns = 0;
  };

  std::uint64_t version = kPageVersion;
  TimePoint started;
  // `longhaul cancel` never stops an interactive run, such as a notebook's.
  std::atomic<bool> is_interactive = false;
  bool is_unsupervised = false;  // There is no `longhaul run`: the process has made the run itself.
  std::atomic<bool> paused = false;
  std::atomic<Stop> stop = Stop::None;  // Once this is set, every job is cancelled and every launch refused.
  std::atomic<bool> ignores_stop = false;  // A process has gone on launching long after its first refusal.
  std::atomic<TimePoint> last_save;        // It is zero until a checkpoint has been written.
  std::atomic<std::uint64_t> busy_ns = 0;  // The processes have had kernels on the GPU for this long.
  // Whoever reads the run's progress keeps these about a second apart, with the older first.
  std::array<Totals, 2> recent;
  std::atomic<std::uint64_t> last_id = 0;
  std::atomic<std::uint64_t> traced_slices = 0;
  std::atomic<std::uint64_t> stats_rows = 0;  // This many rows were made, whether or not they are in files.
  std::atomic<bool> failed = false;           // Some work was lost, so the run must not exit 0.
  std::atomic<int> device_error = 0;          // This is the first lasting error that the device gave.
  FixedText<1000> command;
};

// `longhaul resume` cannot find a run whose folder has been removed, so its pause would last for ever.
void resume_if_out_of_reach(RunPage& run, const std::string& folder);

// Only the process that owns the page posts statuses to it. Readers never make that process wait.
class StatusPage {
 public:
  static constexpr std::size_t kSlots = 64;

  // Takes a free slot for one job's status, and returns its index. Returns nothing if all are taken.
  std::optional<std::size_t> claim();
  void post(std::size_t slot, const JobStatus& status);
  void release(std::size_t slot);

  // Asks the owner to cancel the jobs that it has, or else to refuse its next launch.
  void cancel_jobs_or_next_launch() {
    refuses_next_launch = true;
    ++cancel_requests;
  }

  // Returns the posted statuses, oldest first.
  std::vector<JobStatus> statuses() const;

  std::uint64_t version = kPageVersion;
  // Other processes write these four. Incrementing `cancel_requests` cancels the jobs that were launched
  // before. `refuses_next_launch` is for a cancel that may find no job, and the owner clears it once it has
  // cancelled anything. `interrupted_through` is the newest id at the time when `longhaul run` last saw a
  // SIGINT, and `interrupted_twice_through` is the same for the SIGINT before that.
  std::atomic<std::uint32_t> cancel_requests = 0;
  std::atomic<bool> refuses_next_launch = false;
  std::atomic<std::uint64_t> interrupted_through = 0;
  std::atomic<std::uint64_t> interrupted_twice_through = 0;
  // The owner writes these four in answer. A job is busy from before its first slice to its end, except while
  // it is paused.
  std::atomic<std::uint32_t> busy_jobs = 0;
  std::atomic<std::uint32_t> cancelled_jobs = 0;  // This counts refused launches too.
  std::atomic<std::uint32_t> held_launches = 0;   // This many threads are waiting in a launch for `resume`.
  // This many launches that are not jobs, or groups of them, have not been seen to end.
  std::atomic<std::size_t> timed_launches = 0;

 private:
  // The writer fills the copy that is not current, and then increments `edition`. So a reader finds a whole
  // status even if the writer is stopped halfway.
  struct Slot {
    std::atomic<std::uint64_t> edition = 0;
    std::array<JobStatus, 2> copies;
  };

  std::atomic<std::uint64_t> claimed_ = 0;
  std::atomic<std::uint64_t> posted_ = 0;
  std::array<Slot, kSlots> slots_;
};

}  // namespace longhaul::run_folder
