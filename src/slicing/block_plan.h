// Plans the slices of a job of the `blocks` method (gate.h). It makes no driver call, so that the runtime,
// the self-test and the tests on the interpreter all drive the same plan.
//
// A block that the gate turns away still costs up to 4 ns. So a slice of a remapped kernel launches only a
// *box*, which is a part of the grid that covers the blocks that it may run.
//
// The gate would double the time of the very smallest blocks. So a huge grid of a kernel that has no loop
// goes on without it, once a gated slice has measured its pace. Each such box consists of whole planes, rows
// or blocks. It should take half a slice, and is sure to end within kUngatedMargin slices.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "base/duration.h"
#include "base/result.h"
#include "slicing/gate.h"
#include "slicing/slice_plan.h"

namespace longhaul::slicing {

using Dimensions = std::array<std::uint32_t, 3>;

constexpr std::uint64_t volume_of(const Dimensions& size) {
  return std::uint64_t{size[0]} * size[1] * size[2];
}

// The default slice is this many times shorter than the watchdog's limit.
constexpr std::uint64_t kUngatedMargin = 20;

struct UngatedBoxes {
  std::size_t axis = 0;  // A box has the whole of each lower axis.
  std::uint64_t most_blocks = 0;
  CopyForm form;
};

struct GridShape {
  Dimensions grid = {1, 1, 1};
  Dimensions block = {1, 1, 1};
  Dimensions cluster = {1, 1, 1};  // It divides the grid on each axis.
  std::uint32_t resident_blocks = 1;
  // If it is set, no wave takes longer.
  std::optional<Duration> wave_time;
  // Unless the kernel is remapped, its grid must have at most kMostGatedBlocks.
  bool is_remapped = false;
  std::optional<UngatedBoxes> ungated;  // It is set if there is such a copy too.

  // Returns how many blocks need no cut within a slice of this length. That is at least one wave.
  std::uint64_t sure_blocks(Duration length) const;
  // Returns how many blocks a slice of this length may turn away at little cost.
  std::uint64_t spare_blocks(Duration length) const;
  // Returns how a remapped job could go on without the gate, if it is worth that.
  std::optional<UngatedBoxes> ungated_boxes(Duration length) const;
};

struct BlockSlice {
  // Makes the slice part of a chain. It runs only if the job before it has finished, and `previous` then
  // describes this one.
  void join(PreviousSlice& previous);

  Dimensions grid{};
  GateParameters gate{};
  bool has_gate = true;  // Otherwise the slice runs all its blocks, and leaves its status alone.
};

class BlockPlan {
 public:
  using Status = std::span<const std::byte, kStatusBytes>;

  explicit BlockPlan(const GridShape& shape);

  // Returns the next slice. It reports at the device address `status`, which must hold zeros.
  BlockSlice next(Duration length, std::uint64_t status) const;
  // Returns whether the next slice can finish the job.
  bool covers_the_rest(Duration length) const;

  // The next two take the status of a slice that may still be running.
  static bool has_started(const BlockSlice& slice, Status status);
  // Returns whether it is settled which blocks the slice runs.
  static bool is_settled(const BlockSlice& slice, Status status);
  // Counts the blocks of a slice that is settled or has ended, and that took `time`. It fails if the status
  // cannot be the gate's.
  Result<void> absorb(const BlockSlice& slice, Status status, Duration time);

  // These two end the job without the host. The first returns a launch that runs what `slice`, which has not
  // been absorbed, turns away. It must come after that slice. The second returns the next box with no time
  // limit. Both count all their blocks at once.
  BlockSlice rest_of(BlockSlice slice);
  BlockSlice next_without_limit(std::uint64_t status);

  bool finished() const { return done_ == total_; }
  double fraction() const { return static_cast<double>(done_) / static_cast<double>(total_); }
  std::uint64_t done() const { return done_; }

 private:
  // A Box is measured in clusters. The `count` clusters from its `first` on are the next to run.
  struct Box {
    Dimensions origin{};
    Dimensions size{};
    std::uint64_t first = 0;
    std::uint64_t count = 0;
    bool has_gate = true;
  };

  Box next_box(Duration length) const;
  Box box_along(std::size_t along, std::uint64_t count) const;
  std::uint64_t at_last_pace(Duration length) const;
  std::uint64_t wanted_clusters(Duration length) const;

  GridShape shape_;
  std::uint64_t cluster_blocks_;
  // The rest counts clusters.
  Dimensions size_{};
  std::uint64_t total_;
  std::uint64_t wave_;
  std::uint64_t done_ = 0;
  std::uint64_t last_count_ = 0;
  Duration last_time_{};
};

}  // namespace longhaul::slicing
