// A scripted device and clock for jobs.
#pragma once

#include <array>
#include <cstring>
#include <deque>
#include <string>
#include <vector>

#include "runtime/jobs/job.h"
#include "runtime/jobs/run_control.h"
#include "runtime/slicers/threads/thread_slicer.h"
#include "slicing/protocol.h"

namespace longhaul::runtime {

using namespace std::chrono_literals;

// What the device answers when it is polled.
struct Progress {
  using Kind = Slicer::Progress::Kind;

  Kind kind = Kind::Running;
  std::array<std::byte, slicing::kStatusBytes> status{};
  Duration time{};
  Error cause;
};

inline TimePoint scripted_time;
inline TimePoint scripted_clock() { return scripted_time; }

inline Progress slice_end(std::uint32_t suspended_threads, Duration time) {
  const slicing::protocol::Status status = {
      .start = 1, .slots = suspended_threads > 0 ? 1U : 0U, .rows = suspended_threads};
  Progress progress = {.kind = Progress::Kind::Ended, .time = time};
  std::memcpy(progress.status.data(), &status, sizeof status);
  return progress;
}

// The slice runs for as long as `script` is empty.
struct Scripted : slicing::JobObserver {
  explicit Scripted(run_folder::Settings chosen = {}) : settings(std::move(chosen)) {}

  struct ScriptedSlicer : Slicer {
    explicit ScriptedSlicer(Scripted& owner)
        : device(owner), plan(owner.manifest, {.block = {32, 1, 1}}, {}) {}

    Result<std::uint32_t> launch_slice(Duration length) override {
      if (++device.launches > device.launches_allowed) return fail("no launch");
      return plan.next(0x1000, length).blocks;
    }
    Slicer::Progress poll() override {
      if (device.script.empty()) return {};
      const auto next = device.script.front();
      device.script.pop_front();
      if (next.kind == Progress::Kind::Ended) return absorb_status(plan, next.status, next.time);
      return {.kind = next.kind, .cause = next.cause};
    }

    std::size_t state_bytes() const override { return plan.arena_bytes(); }
    Duration longest_slice() const override { return slicing::kLongestSlice; }
    bool can_chain(Duration length) const override { return plan.can_chain(length); }
    void begin(DeviceStream&, FirstSlice, Duration) override {}
    Result<void> launch_rest() override { return fail("no device"); }
    Result<slicing::Survey> survey() override { return fail("no arena"); }

    Scripted& device;
    slicing::SlicePlan plan;
  };

  void on_slice(const slicing::SliceEnded& slice) override { slices.push_back(slice); }
  void on_abandoned(const Error& error) override { cause = error.message; }

  std::unique_ptr<Job> job() {
    return std::make_unique<Job>(
        slicers.emplace_back(*this), 8ms, *this,
        watches.emplace_back(control, run_stats.row("k", nullptr), run_folder::SlicingMethod::Threads),
        scripted_clock);
  }

  run_folder::Settings settings;
  run_folder::RunStats run_stats{""};
  RunControl control{settings, scripted_clock};
  std::deque<JobWatch> watches;
  slicing::Manifest manifest = {.kernel = "k", .safepoints = {{}}, .thread_bytes = 16};
  std::deque<ScriptedSlicer> slicers;
  std::deque<Progress> script;
  bool chain_is_open = true;
  int launches = 0;
  int launches_allowed = 100;
  std::vector<slicing::SliceEnded> slices;
  std::string cause;
};

}  // namespace longhaul::runtime
