// What the host and a rewritten kernel agree on. Checkpoints hold kernels, so a change that an earlier one
// cannot work with changes kManifestVersion.
//
// A slice is a one-dimensional launch. Each of its blocks takes a *turn*: its own index if that is within the
// first wave or the blocks to resume, otherwise the next number from a counter, unless that is *closed*. The
// first turns resume the blocks that the last slice suspended. The others are *tickets* to start a block of
// the program's grid, or a batch of them.
//
// Warps that leave after the slice is over close the counter, so a block that comes in their place learns all
// it needs in one trip to memory. One that finds room by other means may start late, and runs like any other.
//
// A suspending thread takes a *row* for its registers and local memory. Its block takes a *slot*, for its
// ticket, a resume word for each thread and its shared memory. Blocks start in order, and no thread leaves
// suspended before the counter is closed. So once any number is taken, only blocks that are resident at the
// close can suspend. The device bounds their number; beyond it the kernel traps. There are two sets of rows
// and slots, and a slice reads one while it fills the other.
//
// Slots are handed out in the order of suspension, until all that is left fits in one wave. From then on a
// block's slot is its turn, and the slots of finished blocks stay empty. A GPU favours the blocks that it
// started first, so they get far ahead. In any other order some multiprocessors would be left with more work
// than others.
//
// A job's first slice may be *chained*: launched before the host knows whether the job before it finished. It
// then reads that job's status, and unless that shows a finished job it only marks its own as skipped.
#pragma once

#include <array>
#include <cstdint>

namespace longhaul::slicing::protocol {

// The parameter added to the kernel.
struct Parameters {
  std::uint64_t status;
  std::uint64_t previous_status;  // 0 if there is nothing to check.
  std::uint64_t records;
  std::uint64_t slots_in;
  std::uint64_t slots_out;
  std::uint64_t rows_in;
  std::uint64_t rows_out;
  std::uint64_t grid_workspace;
  std::uint64_t parameter_copy;
  std::uint64_t first_ticket;
  std::uint64_t block_count;
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint32_t, 3> batch_step;  // `wave` blocks further on, as grid coordinates.
  std::uint32_t batch;
  std::uint32_t wave;
  std::uint32_t resumed;
  std::uint32_t time_limit;  // In nanoseconds after Status::start.
  std::uint32_t slot_count;
  std::uint32_t slot_bytes;
  std::uint32_t slot_shared_offset;
  std::uint32_t row_count;
  std::uint32_t dynamic_shared_bytes;
  std::uint32_t previous_turns;  // The count in its Status::later_turns, if it started every block.
  // Warps that end this long after Status::start write Status::end, as do those of the last block. 0 for
  // none.
  std::uint32_t stamp_after;
  std::uint32_t keeps_places;  // If not 0, a block's slot is its turn.
  std::uint32_t rotation;      // Turn 0 resumes this slot.
  std::uint32_t padding;
};

// Zero before each slice. The first two fields are only ever changed as one word of 64 bits.
struct Status {
  std::uint32_t start;  // The low word of the clock when the first block came, less kStartBias; never 0.
  std::uint32_t later_turns;  // Under the flags below.
  std::uint32_t slots;
  std::uint32_t rows;
  std::uint32_t end;  // In nanoseconds after `start`.
};

constexpr std::uint32_t kClosed = 1U << 31;
constexpr std::uint32_t kChecked = 1U << 30;  // The slice is known not to be skipped.
constexpr std::uint32_t kTurnCount = kChecked - 1;

// Status::slots of a chained slice that did nothing.
constexpr std::uint32_t kSkipped = ~0U;

// Keeps the unsigned time since the start from wrapping where two multiprocessors' clocks differ by a tick.
constexpr std::uint32_t kStartBias = 1 << 22;

// One for each launched block.
struct Record {
  std::uint32_t slot;  // kNoSlot, kSlotPending, or kFirstSlot plus its index.
  std::uint32_t threads_gone;
  std::uint64_t ticket;
};

constexpr std::uint32_t kNoSlot = 0;
constexpr std::uint32_t kSlotPending = 1;
constexpr std::uint32_t kFirstSlot = 2;

// The resume words follow it.
struct SlotHeader {
  std::uint64_t ticket;
  std::uint32_t shared_saved;
  std::uint32_t padding;
};

// One for each slot, after the last of its set, so that the host can read them all at once. Sums over the
// block's suspended threads, of which one lane may answer for those that suspend with it.
struct BlockProgress {
  std::uint16_t threads;   // 0 in an empty slot.
  std::uint16_t measured;  // Those that know how far they are (progress.h).
  std::uint16_t may_end_sooner;
  std::uint16_t later_blocks;  // In their batch, after the current one.
  float fractions;
  std::uint32_t digest;  // Of each thread's own state.
};

// A resume word is 0 for a finished thread. Otherwise it holds the safepoint, counted from 1, above the row.
constexpr std::uint32_t kRowBits = 20;
constexpr std::uint32_t kMostRows = 1U << kRowBits;
constexpr std::uint32_t kMostSafepoints = (1U << (32 - kRowBits)) - 1;

// Rows are interleaved word by word in tiles, so that a warp saves and restores whole cache lines.
constexpr std::uint32_t kRowsInTile = 32;
constexpr std::uint32_t kWordStride = 4 * kRowsInTile;

}  // namespace longhaul::slicing::protocol
