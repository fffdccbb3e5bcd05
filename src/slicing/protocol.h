// This file defines the data that the host and a rewritten kernel exchange. Checkpoints hold rewritten
// kernels, so any change that such a kernel cannot work with must also change kManifestVersion.
//
// Which block runs. A slice is a one-dimensional launch, and a *wave* is as many blocks as the device holds
// at once. Each launched block takes a *work index*. A block within the first wave, or within the number of
// slots to resume, uses its own blockIdx.x. A later block takes the next index from a counter, and exits at
// once if the counter is *closed*. The lowest indices resume the blocks that the last slice suspended. Each
// higher index gives a *ticket*, which is the number of a new block of the program's grid, or of a batch of
// such blocks.
//
// Warps that exit after the slice's time is up close the counter. A block that takes their place thus learns
// all that it needs from one atomic. A block that finds room in another way may start late, and then runs
// like any other.
//
// Where state is saved. A suspending thread takes a *row* for its registers and local memory. Its block takes
// a *slot*, which holds its ticket, a *resume word* for each thread, and its shared memory. Blocks start in
// order, and no thread exits suspended before the counter is closed. So only the blocks that are resident
// when the counter closes can suspend, and the device limits their number. The kernel traps if it runs out of
// rows or slots. There are two sets of both: a slice reads one set and fills the other.
//
// Slots are handed out in the order of suspension, until the remaining blocks fit in one wave. From then on a
// block's slot number is its work index, and the slots of finished blocks stay empty. A GPU favours the
// blocks that it started first, so they get far ahead. In any other order, some multiprocessors would be left
// with more work than others.
//
// Chains. A job's first slice may be *chained*, which means that it is launched before the host knows whether
// the previous job has finished. The slice reads that job's Status. Unless the job has finished, the slice
// only marks its own Status as skipped.
#pragma once

#include <array>
#include <cstdint>

namespace longhaul::slicing::protocol {

// The rewriter adds this struct to the kernel as its last parameter. The fields up to `parameter_copy` are
// device addresses.
struct Parameters {
  std::uint64_t status;
  std::uint64_t previous_status;  // This is 0 unless the slice must check the job before it in a chain.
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
  // This is the distance of `wave` blocks in grid coordinates, which separates the blocks of a batch.
  std::array<std::uint32_t, 3> batch_step;
  std::uint32_t batch;
  std::uint32_t wave;
  // The last slice left this many slots to resume, of which some may be empty.
  std::uint32_t resumed;
  std::uint32_t time_limit;  // The slice is over once more nanoseconds have passed since Status::start.
  std::uint32_t slot_count;
  std::uint32_t slot_bytes;
  std::uint32_t slot_shared_offset;
  std::uint32_t row_count;
  std::uint32_t dynamic_shared_bytes;
  // The previous job started all its blocks if the count in its Status::later_work_indices equals this.
  std::uint32_t previous_work_indices;
  // A warp writes Status::end if it ends this many nanoseconds after Status::start or later, or if it is in
  // the last block. If this is 0, no warp does.
  std::uint32_t stamp_after;
  std::uint32_t keeps_places;  // If this is not 0, a block's slot number is its work index.
  std::uint32_t rotation;      // Work index 0 resumes this slot, and the others follow cyclically.
  std::uint32_t padding;
};

// A slice reports to the host in this struct, which must be zero before the launch. The kernel changes the
// first two fields only together, as one 64-bit word.
struct Status {
  // This is the low word of the clock when the first block arrived, minus kStartBias. It is never 0 once set.
  std::uint32_t start;
  // This is the counter of work indices. Its top two bits are kClosed and kChecked.
  std::uint32_t later_work_indices;
  // The next two fields count the blocks and the threads that have suspended.
  std::uint32_t slots;
  std::uint32_t rows;
  std::uint32_t end;  // The slice ended this many nanoseconds after `start`.
};

constexpr std::uint32_t kClosed = 1U << 31;
constexpr std::uint32_t kChecked = 1U << 30;  // This flag says that the slice is known not to be skipped.
constexpr std::uint32_t kWorkIndexMask = kChecked - 1;

// A chained slice that did nothing sets Status::slots to this value.
constexpr std::uint32_t kSkipped = ~0U;

// Status::start is set back by this many nanoseconds, so that the unsigned time since the start cannot wrap
// around when the clocks of two multiprocessors differ by a tick.
constexpr std::uint32_t kStartBias = 1 << 22;

// No elapsed time is greater than this Parameters::time_limit. A kernel that is restored from a checkpoint
// may also stop at a time equal to its limit, so it must not be given this one.
constexpr std::uint32_t kNoTimeLimit = ~0U;

// Each launched block has a Record, through which its threads agree on a slot and learn which is last to
// exit.
struct Record {
  std::uint32_t slot;  // This is kNoSlot, kSlotPending, or kFirstSlot plus the slot's number.
  std::uint32_t threads_gone;
  std::uint64_t ticket;
};

constexpr std::uint32_t kNoSlot = 0;
constexpr std::uint32_t kSlotPending = 1;
constexpr std::uint32_t kFirstSlot = 2;

// A slot begins with this header. The resume words follow, and then the saved shared memory.
struct SlotHeader {
  std::uint64_t ticket;
  std::uint32_t shared_saved;
  std::uint32_t padding;
};

// Each slot has a BlockProgress. They lie in one array after the slots of their set, so that the host can
// read them all at once. Each field is a sum over the block's suspended threads. One lane may report its own
// fraction for all the lanes that suspend with it.
struct BlockProgress {
  std::uint16_t threads;   // The count of threads is 0 in an empty slot.
  std::uint16_t measured;  // This many threads know what fraction of their work is done (progress.h).
  std::uint16_t may_end_sooner;
  std::uint16_t later_blocks;  // Each thread adds the number of blocks in its batch after the current one.
  float fractions;
  std::uint32_t digest;  // Each thread adds a hash of its own state.
};

// A resume word is 0 for a finished thread. Otherwise its low kRowBits bits hold the thread's row, and the
// high bits hold the number of its safepoint, counted from 1.
constexpr std::uint32_t kRowBits = 20;
constexpr std::uint32_t kMostRows = 1U << kRowBits;
constexpr std::uint32_t kMostSafepoints = (1U << (32 - kRowBits)) - 1;

// Rows are interleaved word by word in tiles, so that a warp saves and restores whole cache lines.
constexpr std::uint32_t kRowsInTile = 32;
constexpr std::uint32_t kWordStride = 4 * kRowsInTile;

}  // namespace longhaul::slicing::protocol
