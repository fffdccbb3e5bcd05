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

// Returns how many clusters a box should offer, so that the slice ends at about its length. They are whole
// waves.
std::uint64_t BlockPlan::wanted_clusters(Duration length) const {
  const std::uint64_t spare = shape_.spare_blocks(length) / cluster_blocks_;
  std::uint64_t wanted = kFirstBoxSpares * spare;
  if (last_count_ > 0) {
    const double growth =
        std::min(in_seconds(length) / in_seconds(std::max(last_time_, Duration(1))), kFastestGrowth);
    wanted = std::max(spare, static_cast<std::uint64_t>(static_cast<double>(last_count_) * growth));
  }
  return round_up(std::clamp<std::uint64_t>(wanted, 1, kMostGatedBlocks / 2 / cluster_blocks_), wave_);
}

// A box consists of whole planes if those are small, else of whole rows of one plane, else of part of one
// row.
BlockPlan::Box BlockPlan::next_box(Duration length) const {
  if (!shape_.is_remapped) return {.size = size_, .first = done_, .count = total_ - done_};
  const std::array<std::uint64_t, 3> strides = {1, size_[0], std::uint64_t{size_[0]} * size_[1]};
  const std::uint64_t spare = std::max<std::uint64_t>(shape_.spare_blocks(length) / cluster_blocks_, 1);
  std::size_t along = 2;
  while (strides[along] > spare) --along;

  Box box = {.size = size_, .first = done_ % strides[along]};
  for (std::size_t axis = along; axis < 3; ++axis) {
    box.origin[axis] = static_cast<std::uint32_t>(done_ / strides[axis] % size_[axis]);
    box.size[axis] = 1;
  }
  const std::uint64_t left = ((size_[along] - box.origin[along]) * strides[along]) - box.first;
  box.count = std::min(left, wanted_clusters(length));
  box.size[along] =
      static_cast<std::uint32_t>(round_up(box.first + box.count, strides[along]) / strides[along]);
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
  if (!is_settled(slice, bytes) || status.slots != 0 || admitted_keys(slice.gate, status) > slice.gate.count)
    return fail(
        "its gate did not run, or its state was overwritten; check the kernel for writes out of bounds");
  last_count_ = admitted_keys(slice.gate, status);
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
