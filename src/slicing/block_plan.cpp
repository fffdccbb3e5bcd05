#include "slicing/block_plan.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "slicing/protocol.h"

namespace longhaul::slicing {
namespace {

// At 4 ns each, turning away one block for each of these periods costs a slow GPU 3% of a slice.
constexpr Duration kTimeForSpareBlock{128};
constexpr std::uint64_t kLeastSpareWaves = 8;
constexpr std::uint64_t kFirstBoxSpares = 4;  // The first box is this many times the spare blocks.
constexpr double kFastestGrowth = 16;
constexpr Duration kLongestStep = std::chrono::microseconds(100);
constexpr int kLeastStepsInSlice = 8;

// Returns the number of blocks in one step along the axis: a block, a row or a plane.
std::uint64_t stride_of(const Dimensions& size, std::size_t axis) {
  return std::uint64_t{axis > 0 ? size[0] : 1} * (axis > 1 ? size[1] : 1);
}

std::size_t highest_axis_within(const Dimensions& size, std::uint64_t largest_stride) {
  std::size_t axis = 2;
  while (axis > 0 && stride_of(size, axis) > largest_stride) --axis;
  return axis;
}

protocol::Status gate_status(BlockPlan::Status bytes) {
  protocol::Status status = {};
  std::memcpy(&status, bytes.data(), sizeof status);
  return status;
}

std::uint32_t admitted_keys(const GateParameters& gate, const protocol::Status& status) {
  return std::max(gate.sure, status.later_work_indices & protocol::kWorkIndexMask);
}

}  // namespace

std::uint64_t GridShape::sure_blocks(Duration length) const {
  const std::int64_t waves = wave_time ? length / std::max(*wave_time, Duration(1)) : 0;
  return std::max<std::uint64_t>(waves, 1) * resident_blocks;
}

std::uint64_t GridShape::spare_blocks(Duration length) const {
  return std::max<std::uint64_t>(length / kTimeForSpareBlock, kLeastSpareWaves * resident_blocks);
}

std::optional<UngatedBoxes> GridShape::ungated_boxes(Duration length) const {
  const std::uint64_t most = std::min(kUngatedMargin * sure_blocks(length), kMostGatedBlocks / 4);
  if (!wave_time || wave_time > length || volume_of(cluster) > 1 || most < 2 * spare_blocks(length) ||
      volume_of(grid) <= std::max(kFirstBoxSpares * spare_blocks(length), 2 * sure_blocks(length)))
    return std::nullopt;
  UngatedBoxes boxes = {
      .axis = highest_axis_within(grid, most), .most_blocks = most, .form = {.has_gate = false}};
  // A box along an axis of size 1 would be the whole grid.
  while (boxes.axis > 0 && grid[boxes.axis] == 1) --boxes.axis;
  for (std::size_t axis = boxes.axis; axis < 3; ++axis)
    boxes.form.remapped_axes |= grid[axis] > 1 ? 1U << axis : 0;
  return boxes;
}

void BlockSlice::join(PreviousSlice& previous) {
  gate.previous_status = previous.status;
  gate.previous_work_indices = previous.later_work_indices;
  previous = {gate.status, gate.count > gate.sure ? gate.count : 0};
}

BlockPlan::BlockPlan(const GridShape& shape)
    : shape_(shape),
      cluster_blocks_(volume_of(shape.cluster)),
      total_(volume_of(shape.grid) / cluster_blocks_),
      wave_(std::max<std::uint64_t>(shape.resident_blocks / cluster_blocks_, 1)) {
  for (std::size_t axis = 0; axis < 3; ++axis) size_[axis] = shape.grid[axis] / shape.cluster[axis];
}

// Returns how many clusters would take this long. It is 0 before the first slice.
std::uint64_t BlockPlan::at_last_pace(Duration length) const {
  const double growth =
      std::min(in_seconds(length) / in_seconds(std::max(last_time_, Duration(1))), kFastestGrowth);
  return static_cast<std::uint64_t>(static_cast<double>(last_count_) * growth);
}

// Returns how many clusters a gated box should offer, so that the slice ends at about its length. They are
// whole waves.
std::uint64_t BlockPlan::wanted_clusters(Duration length) const {
  const std::uint64_t spare = shape_.spare_blocks(length) / cluster_blocks_;
  const std::uint64_t wanted =
      last_count_ == 0 ? kFirstBoxSpares * spare : std::max(spare, at_last_pace(length));
  return round_up(std::clamp<std::uint64_t>(wanted, 1, kMostGatedBlocks / 2 / cluster_blocks_), wave_);
}

BlockPlan::Box BlockPlan::next_box(Duration length) const {
  if (!shape_.is_remapped) return {.size = size_, .first = done_, .count = total_ - done_};
  std::uint64_t count = wanted_clusters(length);
  if (const auto& ungated = shape_.ungated) {
    const std::uint64_t unit = stride_of(size_, ungated->axis);
    const std::uint64_t units = std::min(at_last_pace(length / 2), ungated->most_blocks) / unit;
    if (done_ % unit == 0 && units > 0) {
      Box box = box_along(ungated->axis, units * unit);
      box.has_gate = false;
      return box;
    }
    // A gated box then ends where one without the gate can start.
    count = round_up(done_ + std::min(count, shape_.spare_blocks(length)), unit) - done_;
  }
  return box_along(highest_axis_within(size_, shape_.spare_blocks(length) / cluster_blocks_), count);
}

// Returns the box for the next `count` clusters, or for as many as are left along that axis.
BlockPlan::Box BlockPlan::box_along(std::size_t along, std::uint64_t count) const {
  const std::uint64_t unit = stride_of(size_, along);
  Box box = {.size = size_, .first = done_ % unit};
  for (std::size_t axis = along; axis < 3; ++axis) {
    box.origin[axis] = static_cast<std::uint32_t>(done_ / stride_of(size_, axis) % size_[axis]);
    box.size[axis] = 1;
  }
  box.count = std::min(((size_[along] - box.origin[along]) * unit) - box.first, count);
  box.size[along] = static_cast<std::uint32_t>(round_up(box.first + box.count, unit) / unit);
  return box;
}

BlockSlice BlockPlan::next(Duration length, std::uint64_t status) const {
  length = std::min(length, kLongestSlice);
  const Box box = next_box(length);
  const std::uint64_t sure = shape_.sure_blocks(length) / std::max(shape_.resident_blocks, 1U) * wave_;
  BlockSlice slice = {.gate = {.block = shape_.block,
                               .grid = shape_.grid,
                               .aligned_grid = shape_.grid,
                               .status = status,
                               .width = box.size[0],
                               .height = box.size[1],
                               .first = static_cast<std::uint32_t>(box.first),
                               .count = static_cast<std::uint32_t>(box.count),
                               .sure = static_cast<std::uint32_t>(std::min(std::max(sure, wave_), box.count)),
                               .wave = static_cast<std::uint32_t>(wave_),
                               .time_limit = static_cast<std::uint32_t>(length.count()),
                               .step_time = static_cast<std::uint32_t>(
                                   std::min(kLongestStep, length / kLeastStepsInSlice).count())}};
  slice.has_gate = box.has_gate;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::uint32_t cluster = shape_.cluster[axis];
    slice.grid[axis] = box.size[axis] * cluster;
    slice.gate.origin[axis] = box.origin[axis] * cluster;
    slice.gate.reciprocals[axis] =
        static_cast<std::uint32_t>(round_up(std::uint64_t{1} << 31, cluster) / cluster);
  }
  return slice;
}

bool BlockPlan::covers_the_rest(Duration length) const {
  return next_box(std::min(length, kLongestSlice)).count == total_ - done_;
}

bool BlockPlan::has_started(const BlockSlice& slice, Status status) {
  return gate_status(status).start != 0 &&
         std::memcmp(&status[kSerialOffset], &slice.gate.serial, sizeof slice.gate.serial) == 0;
}

bool BlockPlan::is_settled(const BlockSlice& slice, Status bytes) {
  const protocol::Status status = gate_status(bytes);
  return has_started(slice, bytes) && ((status.later_work_indices & protocol::kClosed) != 0 ||
                                       admitted_keys(slice.gate, status) == slice.gate.count);
}

Result<void> BlockPlan::absorb(const BlockSlice& slice, Status bytes, Duration time) {
  const protocol::Status status = gate_status(bytes);
  if (slice.has_gate && (!is_settled(slice, bytes) || status.slots != 0 ||
                         admitted_keys(slice.gate, status) > slice.gate.count))
    return fail(
        "its gate did not run, or its state was overwritten; check the kernel for writes out of bounds");
  last_count_ = slice.has_gate ? admitted_keys(slice.gate, status) : slice.gate.count;
  last_time_ = time;
  done_ += last_count_;
  return {};
}

BlockSlice BlockPlan::rest_of(BlockSlice slice) {
  slice.gate.previous_status = slice.gate.status;
  slice.gate.previous_work_indices = kRunTheRest;
  done_ += slice.gate.count;
  return slice;
}

BlockSlice BlockPlan::next_without_limit(std::uint64_t status) {
  BlockSlice slice = next(kLongestSlice, status);
  slice.gate.sure = slice.gate.count;
  done_ += slice.gate.count;
  return slice;
}

}  // namespace longhaul::slicing
