// The `blocks` method. Each slice is a launch of the gated copy, which runs the next blocks of the grid until
// its time is up. slicing::BlockPlan says what to launch, and this class makes the driver's calls.
//
// A slice that takes long is watched, through copies of its status. If it is overdue, either one of its
// blocks is long, or it waits for a later block, which natively would be running beside it. So if the slice
// has not ended after a second, the next is launched beside it, in a side stream. Slices that overlap count
// as one, which ends when none of them is running.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "runtime/kernels/saved_launch.h"
#include "runtime/slicers/blocks/gated_copies.h"
#include "runtime/slicers/blocks/side_streams.h"
#include "runtime/waiters/waiters.h"

namespace longhaul::runtime {

class BlockSlicer : public Slicer {
 public:
  struct Terms {
    // `on_long_block` is called for each slice in which a block has run for longer than this, and a margin.
    std::optional<Duration> patience;
    std::function<void()> on_long_block;
    // The gate cannot time its slice, so a job whose time must be known stays out of chains.
    bool needs_times = false;
    Waiters* waiters = nullptr;  // A slice that may wait counts among these while it runs.
    Clock clock = steady_now;
  };

  // `context` and `saved` must outlive the slicer.
  BlockSlicer(const Context& context, GatedLaunch launch, SavedLaunch& saved, Terms terms);

  std::size_t state_bytes() const override { return 0; }
  Duration longest_slice() const override { return slicing::kLongestSlice; }
  bool can_chain(Duration length) const override;

  void begin(DeviceStream& stream, FirstSlice first, Duration expected_time) override;
  Result<std::uint32_t> launch_slice(Duration length) override;
  Progress poll() override;
  Result<slicing::Survey> survey() override;

  bool is_stuck() const override;
  Result<void> launch_rest() override;

 private:
  struct Running {
    slicing::BlockSlice slice;
    std::size_t place;                  // It is the number of the slice's spare cell, unless it is chained.
    std::optional<std::size_t> stream;  // This is its side stream. The job's own stream has none.
    TimePoint launched;
    TimePoint next_probe;
    std::optional<TimePoint> seen_started;
    bool is_counted = false;  // The plan has absorbed it.
    bool is_probing = false;
    bool is_named = false;
  };

  Result<void> launch(slicing::BlockSlice& slice, CUstream stream);
  Result<void> launch_in_chain(slicing::BlockSlice& slice);
  Result<void> clear_status(const slicing::BlockSlice& slice, CUstream stream) const;
  void add_running(const slicing::BlockSlice& slice, std::size_t place, std::optional<std::size_t> stream);
  Progress poll(Running& running);
  Progress absorb(Running& running, SliceRunner::Status status, Duration time);
  void watch(Running& running, TimePoint now);
  std::optional<std::size_t> arrived_probe(const Running& running) const;
  void start_probe(const Running& running) const;
  void launch_beside(std::size_t stream);
  void learn_from_end(const Running& older, TimePoint now);

  SideStreams sides() const { return {api_, runner_.workspace()}; }
  bool carries_slice(std::size_t stream) const;
  CUstream stream_of(const Running& running) const;
  bool is_chained(const Running& running) const;

  const driver::Driver& api_;
  GatedLaunch gated_;
  std::uint32_t dynamic_shared_bytes_;
  std::vector<void*> arguments_;
  Terms terms_;
  SliceRunner runner_;

  // begin() sets the rest afresh.
  slicing::BlockPlan plan_;
  Duration length_{};
  std::vector<Running> running_;  // The newest is last.
  Progress outcome_;              // This is reported when all of those have ended.
  std::uint32_t launches_ = 0;
  Duration overlap_after_{};
  // A chained slice was cut, so the launches behind it have skipped themselves.
  bool must_report_cut_ = false;
  std::optional<Waiters::Issuing> waiting_;
};

}  // namespace longhaul::runtime
