// The `blocks` method. Each slice is a launch of the gated copy, which runs the next blocks of the grid until
// its time is up. slicing::BlockPlan says what to launch, and this class makes the driver's calls.
//
// A slice that is overdue is watched. Either one of its blocks is long, or it waits for a later block, which
// natively would be running beside it. So if the slice has not ended after a second, the next is launched
// beside it, in a side stream. Slices that overlap count as one, which ends when none of them is running.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "runtime/kernels/saved_launch.h"
#include "runtime/slicers/blocks/gated_copies.h"
#include "runtime/slicers/blocks/status_probe.h"

namespace longhaul::runtime {

class BlockSlicer : public Slicer {
 public:
  struct Terms {
    // `on_long_block` is called for each slice in which a block has run for longer than this, and a margin.
    std::optional<Duration> patience;
    std::function<void()> on_long_block;
    // The gate cannot time its slice, so a job whose time must be known stays out of chains.
    bool needs_times = false;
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
    std::size_t place;                  // It chooses the slice's cells, on the device and on the host.
    std::optional<std::size_t> stream;  // This is its side stream. The job's own stream has none.
    StatusProbe probe;
    TimePoint launched;
    TimePoint next_probe;
    std::optional<TimePoint> seen_started;
    bool is_counted = false;  // The plan has absorbed it.
    bool is_named = false;
    bool has_ended = false;
  };

  Result<void> launch(slicing::BlockSlice& slice, CUstream stream);
  CUstream stream_of(const Running& running) const;
  bool is_chained(const Running& running) const;
  Result<void> clear_status(const slicing::BlockSlice& slice, CUstream stream) const;
  void add_running(const slicing::BlockSlice& slice, std::size_t place, std::optional<std::size_t> stream);
  Progress poll_side_stream(Running& running);
  Progress absorb(Running& running, SliceRunner::Status status, Duration time);
  void watch(Running& running, TimePoint now);
  void launch_beside(const StatusProbe::Reading& reading);
  void learn_from_end(const Running& older, TimePoint now);
  SideStreams taken_streams() const;
  std::byte* mirror(std::size_t place, bool of_probe) const;
  Duration overdue_after() const;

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
  bool must_report_cut_ =
      false;  // The slice is chained, and was cut. So the launches behind it skipped themselves.
};

}  // namespace longhaul::runtime
