#include "slicing/slice_plan.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/arithmetic.h"
#include "slicing/protocol.h"

namespace longhaul::slicing {
namespace {

using std::chrono::nanoseconds;
using namespace std::chrono_literals;

constexpr std::size_t kArenaAlignment = 256;
constexpr std::size_t kGridWorkspaceBytes = 64;

// A batch has at most kLongestBatch blocks. The grid must have at least kLeastBatchWaves batches for each
// resident block, so that the last batches end close together.
constexpr std::uint64_t kLongestBatch = 64;
constexpr std::uint64_t kLeastBatchWaves = 32;

constexpr std::uint32_t kRegistersForSlicing = 4;
constexpr std::uint64_t kLeastWavesForCopy = 4;

// Blocks that start after the slice is over only exit, but they still lengthen it. Each wave of them costs
// about kIdleWaveTime. Small blocks are limited by their atomics on the counter, and cost kIdleBlockTime
// each.
constexpr nanoseconds kIdleWaveTime = 2us;
constexpr nanoseconds kIdleBlockTime = 2ns;
constexpr nanoseconds kLeastIdleTime = 200us;
constexpr std::uint64_t kMostSpareBlocks = 1 << 18;
constexpr std::uint64_t kMostSpareWaves = 2048;

// Restoring more state than this would use up most of a short slice. The slice is therefore lengthened by the
// time that a slow GPU needs to move the excess.
constexpr std::uint64_t kLargeStateBytes = 128 << 20;
constexpr std::uint64_t kBytesPerNanosecond = 100;

// If Manifest::holds_may_block is set, one slice in kSlicesPerPatientSlice lasts at least kPatientSlice after
// the state is restored.
constexpr std::uint64_t kSlicesPerPatientSlice = 64;
constexpr nanoseconds kPatientSlice = 200us;

// All warps write their end time to one address, which costs about this much for each. So they write it only
// once the launch has run long enough to hide that cost.
constexpr std::uint64_t kStampNanosecondsPerWarp = 4;

std::uint64_t most_spare_blocks(std::uint64_t wave) {
  return std::min(kMostSpareWaves * wave, kMostSpareBlocks);
}

std::uint32_t batch_length(const JobShape& shape) {
  const std::uint64_t waves = shape.block_count() / std::max(shape.resident_blocks, 1U);
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(waves / kLeastBatchWaves, 1, kLongestBatch));
}

std::uint64_t count_tickets(std::uint64_t blocks, std::uint64_t wave, std::uint64_t batch) {
  return (blocks / (wave * batch) * wave) + std::min(wave, blocks % (wave * batch));
}

// Returns how many of the grid's blocks the first `tickets` tickets cover.
std::uint64_t count_blocks(std::uint64_t tickets, std::uint64_t blocks, std::uint64_t wave,
                           std::uint64_t batch) {
  const std::uint64_t whole = std::min(tickets / wave * wave * batch, blocks);
  const std::uint64_t group = std::min(blocks - whole, wave * batch);
  return whole + (tickets % wave * (group / wave)) + std::min(tickets % wave, group % wave);
}

// Returns how far to rotate the order of the slots. The distance is a multiple of the number of
// multiprocessors, so that over several slices each block is among the first to start on its multiprocessor.
std::uint32_t rotation(std::uint32_t slots, std::uint32_t multiprocessors) {
  const std::uint32_t rounds = slots / multiprocessors;
  return rounds < 2 ? 0 : std::max(rounds * 3 / 8, 1U) * multiprocessors;
}

std::uint32_t slot_shared_offset(const JobShape& shape) {
  return static_cast<std::uint32_t>(
      round_up(sizeof(protocol::SlotHeader) + (4ULL * shape.threads_per_block()), 16));
}

}  // namespace

SlicePlan::SlicePlan(const Manifest& manifest, const JobShape& shape, std::span<const std::byte> parameters)
    : manifest_(&manifest),
      shape_(shape),
      parameters_(parameters.begin(), parameters.end()),
      wave_(std::clamp(shape.resident_blocks, 1U, protocol::kMostRows / shape.threads_per_block())),
      batch_(manifest.batched ? batch_length(shape) : 1),
      ticket_count_(count_tickets(shape.block_count(), wave_, batch_)),
      layout_(lay_out()) {
  parameters_.resize(manifest.parameter_bytes);
}

// A grid of a quarter of a wave or more gets the arena of the largest possible grid, so that a later, larger
// launch can reuse it.
std::uint64_t SlicePlan::tickets_to_allow_for() const {
  return 4 * ticket_count_ >= wave_ ? std::numeric_limits<std::uint64_t>::max() : ticket_count_;
}

std::uint32_t SlicePlan::slot_count() const {
  if (manifest_->safepoints.empty()) return 0;
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>(std::max(wave_, shape_.lingering_blocks), tickets_to_allow_for()));
}

// Only resident threads can suspend. A wave leaves less than one block's worth of warps unused on each
// multiprocessor, so one more block for each multiprocessor bounds their number.
std::uint32_t SlicePlan::row_count() const {
  const std::uint64_t places =
      (std::uint64_t{wave_} + shape_.multiprocessors) * round_up(shape_.threads_per_block(), 32);
  return static_cast<std::uint32_t>(
      std::min({places, std::uint64_t{slot_count()} * shape_.threads_per_block(),
                std::uint64_t{protocol::kMostRows}}));
}

SlicePlan::Layout SlicePlan::lay_out() const {
  Layout layout = {};
  const std::uint32_t dynamic = manifest_->saves_dynamic_shared ? shape_.dynamic_shared_bytes : 0;
  layout.slot_bytes =
      round_up(std::uint64_t{slot_shared_offset(shape_)} + manifest_->static_shared_bytes + dynamic, 16);
  layout.slots_bytes =
      round_up((layout.slot_bytes + sizeof(protocol::BlockProgress)) * slot_count(), kArenaAlignment);
  const std::uint64_t rows = round_up(row_count(), protocol::kRowsInTile);
  layout.rows_bytes = round_up(rows * manifest_->thread_bytes, kArenaAlignment);
  const std::uint64_t spare = shape_.is_capped ? 0 : most_spare_blocks(wave_);
  const std::uint64_t records =
      slot_count() == 0 ? 0 : std::min(tickets_to_allow_for(), slot_count() + spare);

  layout.grid_workspace = kArenaAlignment / 2;
  layout.parameter_copy = kArenaAlignment;
  layout.records = round_up(layout.parameter_copy + manifest_->parameter_bytes, kArenaAlignment);
  layout.slots = round_up(layout.records + (records * sizeof(protocol::Record)), kArenaAlignment);
  layout.rows = layout.slots + (2 * layout.slots_bytes);
  layout.end = layout.rows + (2 * layout.rows_bytes);
  return layout;
}

std::size_t SlicePlan::arena_bytes() const { return layout_.end; }

std::optional<SlicePlan> SlicePlan::halved() const {
  JobShape shape = shape_;
  shape.resident_blocks = static_cast<std::uint32_t>(std::min<std::uint64_t>(wave_, shape.block_count()) / 2);
  shape.lingering_blocks = 0;
  shape.is_capped = true;
  if (shape.resident_blocks == 0 || shape.cooperative) return std::nullopt;
  return SlicePlan(*manifest_, shape, parameters_);
}

// Returns how many blocks to launch beyond the first wave, to replace those that finish during the slice.
std::uint32_t SlicePlan::spare_blocks(nanoseconds length) const {
  if (length == 0ns || shape_.is_capped) return 0;
  const nanoseconds idle = kLeastIdleTime + length / 16;
  std::uint64_t spare = std::min<std::uint64_t>(idle / kIdleWaveTime * wave_, idle / kIdleBlockTime);
  spare = std::min(spare, most_spare_blocks(wave_));
  if (slices_ > 0) spare = std::min(spare, 2 * (last_tickets_ + wave_));
  return static_cast<std::uint32_t>(spare);
}

SliceLaunch SlicePlan::next(std::uint64_t arena, nanoseconds length) {
  if (length > 0ns && saved_bytes() > kLargeStateBytes)
    length += nanoseconds((saved_bytes() - kLargeStateBytes) / kBytesPerNanosecond);
  if (manifest_->holds_may_block && (slices_ + 1) % kSlicesPerPatientSlice == 0)
    length = std::max(length, kPatientSlice + nanoseconds(saved_bytes() / kBytesPerNanosecond));
  length = std::min(length, kLongestSlice);
  const std::uint64_t unfinished = used_slots_ + (ticket_count_ - next_ticket_);
  launched_blocks_ = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(unfinished, std::max(wave_, used_slots_) + spare_blocks(length)));
  keeps_places_ = unfinished <= wave_;

  const std::size_t out = slices_ % 2;
  const std::size_t in = 1 - out;
  const auto [width, height, depth] = shape_.grid;
  const protocol::Parameters added = {
      .status = arena,
      .records = arena + layout_.records,
      .slots_in = arena + layout_.slots + (in * layout_.slots_bytes),
      .slots_out = arena + layout_.slots + (out * layout_.slots_bytes),
      .rows_in = arena + layout_.rows + (in * layout_.rows_bytes),
      .rows_out = arena + layout_.rows + (out * layout_.rows_bytes),
      .grid_workspace = shape_.cooperative ? arena + layout_.grid_workspace : 0,
      .parameter_copy = arena + layout_.parameter_copy,
      .first_ticket = next_ticket_,
      .block_count = shape_.block_count(),
      .grid = shape_.grid,
      .batch_step = {wave_ % width, wave_ / width % height, wave_ / width / height},
      .batch = batch_,
      .wave = wave_,
      .resumed = used_slots_,
      .time_limit = length == 0ns ? 0 : protocol::kStartBias + static_cast<std::uint32_t>(length.count()) - 1,
      .slot_count = slot_count(),
      .slot_bytes = static_cast<std::uint32_t>(layout_.slot_bytes),
      .slot_shared_offset = slot_shared_offset(shape_),
      .row_count = row_count(),
      .dynamic_shared_bytes = shape_.dynamic_shared_bytes,
      .keeps_places = keeps_places_ ? 1U : 0U,
      .rotation = keeps_places_ ? rotation(used_slots_, std::max(shape_.multiprocessors, 1U)) : 0,
  };

  SliceLaunch launch = {
      .blocks = launched_blocks_,
      .dynamic_shared_bytes = std::max(shape_.dynamic_shared_bytes, manifest_->least_dynamic_shared_bytes),
      .parameters = parameters_,
      .added_parameter = static_cast<std::uint32_t>(round_up(parameters_.size(), 8)),
      .zeroed_bytes = slices_ == 0 ? layout_.grid_workspace + kGridWorkspaceBytes : kStatusBytes};
  launch.parameters.resize(launch.added_parameter + sizeof added);
  std::memcpy(&launch.parameters[launch.added_parameter], &added, sizeof added);
  if (slices_ == 0 && manifest_->needs_parameter_copy) {
    launch.upload.resize(layout_.parameter_copy);
    launch.upload.insert(launch.upload.end(), parameters_.begin(), parameters_.end());
  }
  return launch;
}

SliceLaunch SlicePlan::next_without_limit(std::uint64_t arena) {
  SliceLaunch launch = next(arena, kLongestSlice);
  std::memcpy(&launch.parameters[launch.added_parameter + offsetof(protocol::Parameters, time_limit)],
              &protocol::kNoTimeLimit, sizeof protocol::kNoTimeLimit);
  last_tickets_ = launched_blocks_ - used_slots_;
  next_ticket_ += last_tickets_;
  used_slots_ = suspended_blocks_ = suspended_threads_ = 0;
  ++slices_;
  return launch;
}

bool SlicePlan::can_chain(nanoseconds length) const {
  return slices_ == 0 && !manifest_->needs_parameter_copy && !manifest_->needs_grid_workspace &&
         ticket_count_ <= std::uint64_t{wave_} + spare_blocks(length);
}

SliceLaunch SlicePlan::next_in_chain(std::uint64_t arena, nanoseconds length, std::uint64_t status,
                                     PreviousSlice& previous, bool timed) {
  SliceLaunch launch = next(arena, length);
  launch.zeroed_bytes = 0;
  protocol::Parameters added = {};
  std::memcpy(&added, &launch.parameters[launch.added_parameter], sizeof added);
  const std::uint64_t warps = launch.blocks * round_up(shape_.threads_per_block(), 32) / 32;
  added.status = status;
  added.previous_status = previous.status;
  added.previous_work_indices = previous.later_work_indices;
  if (timed)
    added.stamp_after = protocol::kStartBias + static_cast<std::uint32_t>(warps * kStampNanosecondsPerWarp);
  std::memcpy(&launch.parameters[launch.added_parameter], &added, sizeof added);
  previous = {status, launch.blocks - std::min(launch.blocks, wave_)};
  return launch;
}

ChainedStatus ChainedStatus::read(std::span<const std::byte, kStatusBytes> bytes) {
  protocol::Status status = {};
  std::memcpy(&status, bytes.data(), sizeof status);
  return {.began = status.start,
          .skipped = status.slots == protocol::kSkipped,
          .time = nanoseconds(std::max(status.end, protocol::kStartBias) - protocol::kStartBias)};
}

Result<void> SlicePlan::absorb(std::span<const std::byte, kStatusBytes> bytes) {
  protocol::Status status = {};
  std::memcpy(&status, bytes.data(), sizeof status);
  const std::uint64_t work_indices = std::uint64_t{std::min(launched_blocks_, std::max(wave_, used_slots_))} +
                                     (status.later_work_indices & protocol::kWorkIndexMask);
  if (status.start == 0 || work_indices > launched_blocks_ ||
      status.slots > std::min<std::uint64_t>(slot_count(), work_indices) || status.rows < status.slots) {
    return fail("the state of {} was overwritten during slice {}; check the kernel for writes out of bounds",
                manifest_->kernel, slices_ + 1);
  }
  last_tickets_ = work_indices - used_slots_;
  next_ticket_ += last_tickets_;
  suspended_blocks_ = status.slots;
  used_slots_ = keeps_places_ && status.slots != 0 ? launched_blocks_ : status.slots;
  suspended_threads_ = status.rows;
  suspensions_ += status.rows;
  if (slices_ == 0 && batch_ == 1) finished_at_once_ = next_ticket_ - suspended_blocks_;
  if (next_ticket_ == ticket_count_) ++slices_with_all_started_;
  ++slices_;
  return {};
}

bool SlicePlan::finished() const { return next_ticket_ == ticket_count_ && suspended_blocks_ == 0; }

std::uint64_t SlicePlan::saved_bytes() const {
  return (std::uint64_t{suspended_threads_} * manifest_->thread_bytes) +
         (suspended_blocks_ * layout_.slot_bytes);
}

PlanProgress SlicePlan::progress() const {
  const std::size_t slots = layout_.slots + ((slices_ + 1) % 2 * layout_.slots_bytes);
  return {.manifest = manifest_,
          .shape = shape_,
          .slices = slices_,
          .slices_with_all_started = slices_with_all_started_,
          .started_blocks = count_blocks(next_ticket_, shape_.block_count(), wave_, batch_),
          .finished_at_once = finished_at_once_,
          .used_slots = used_slots_,
          .suspended_blocks = suspended_blocks_,
          .suspended_threads = suspended_threads_,
          .slots = slots,
          .block_progress = slots + (slot_count() * layout_.slot_bytes),
          .slot_bytes = layout_.slot_bytes};
}

bool wants_batch(const JobShape& shape) { return batch_length(shape) > 1; }

Tailoring tailoring(const Manifest& manifest, const JobShape& shape, std::uint32_t spare_registers) {
  const bool fixes = manifest.can_fix_block && spare_registers < kRegistersForSlicing;
  return {.block = fixes ? shape.block : Tailoring{}.block,
          .copies_body =
              manifest.can_copy_body && shape.block_count() >= kLeastWavesForCopy * shape.resident_blocks};
}

std::uint32_t register_cap(std::uint32_t native_registers, std::uint32_t registers_per_multiprocessor,
                           std::uint32_t threads_per_multiprocessor) {
  // Each of a multiprocessor's four warp schedulers has a quarter of its registers, and a thread's registers
  // are allocated in multiples of eight.
  constexpr std::uint32_t kLanes = 4 * 32;
  constexpr std::uint32_t kUnit = 8;
  constexpr std::uint32_t kMostRegisters = 255;
  const std::uint32_t per_lane = registers_per_multiprocessor / kLanes;
  const auto used = static_cast<std::uint32_t>(round_up(std::max(native_registers, 1U), kUnit));
  const std::uint32_t warps = std::max(std::min(per_lane / used, threads_per_multiprocessor / kLanes), 1U);
  return std::min(per_lane / warps / kUnit * kUnit, kMostRegisters);
}

}  // namespace longhaul::slicing
