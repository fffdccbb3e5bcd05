// A scripted device and clock for jobs.
#pragma once

#include <cstring>
#include <deque>
#include <string>
#include <vector>

#include "runtime/jobs/supervision.h"
#include "slicing/protocol.h"

namespace longhaul::runtime {

using namespace std::chrono_literals;
using Progress = SliceRunner::Progress;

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
struct Scripted : JobObserver {
  explicit Scripted(Settings chosen = {}) : settings(std::move(chosen)) {}

  struct Runner : SliceRunner {
    explicit Runner(Scripted& owner) : device(owner) {}
    Result<std::uint32_t> start(slicing::SlicePlan& plan, Duration length) override {
      if (++device.launches > device.launches_allowed) return fail("no launch");
      return plan.next(0x1000, length).blocks;
    }
    Result<void> read(std::uint64_t, std::span<std::byte>) override { return fail("no arena"); }
    Progress poll() override {
      if (device.script.empty()) return {};
      Progress next = device.script.front();
      device.script.pop_front();
      return next;
    }
    Scripted& device;
  };

  void on_slice(const SliceEnded& slice) override { slices.push_back(slice); }
  void on_abandoned(const Error& error) override { cause = error.message; }

  std::unique_ptr<Job> job() {
    const slicing::SlicePlan plan(manifest, {.block = {32, 1, 1}}, {});
    return std::make_unique<Job>(plan, std::make_unique<Runner>(*this), 8ms, *this,
                                 watches.emplace_back(supervision, ledger.row("k", nullptr)), scripted_clock);
  }

  Settings settings;
  Ledger ledger{""};
  Supervision supervision{settings, scripted_clock};
  std::deque<JobWatch> watches;
  slicing::Manifest manifest = {.kernel = "k", .safepoints = {{}}, .thread_bytes = 16};
  std::deque<Progress> script;
  bool chain_is_open = true;
  int launches = 0;
  int launches_allowed = 100;
  std::vector<SliceEnded> slices;
  std::string cause;
};

}  // namespace longhaul::runtime
