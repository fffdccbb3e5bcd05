// SlicePlan is the host's half of the slicing protocol (protocol.h). It decides what to launch next, given
// what the last slice left behind. It makes no driver call, so the runtime and the tests drive the same code.
// The *arena* is the device memory that holds a job's status and saved state.
//
//   SlicePlan plan(manifest, shape, parameters);
//   arena = allocate(plan.arena_bytes());
//   while (!plan.finished()) {
//     SliceLaunch slice = plan.next(arena, slice_length);
//     copy slice.upload to the arena, or if it is empty, clear slice.zeroed_bytes there
//     launch the companion kernel with slice.blocks blocks of shape.block threads
//     plan.absorb(the first kStatusBytes of the arena);
//   }
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/result.h"
#include "slicing/manifest.h"

namespace longhaul::slicing {

constexpr std::size_t kStatusBytes = 32;

// No slice is given more time than this, because the kernel measures time in 32 bits of nanoseconds.
constexpr std::chrono::nanoseconds kLongestSlice = std::chrono::seconds(2);

// Returns how long the contract lets a slice of this length take.
constexpr std::chrono::nanoseconds longest_allowed(std::chrono::nanoseconds length) {
  return length + length / 4 + std::chrono::milliseconds(1);
}

struct JobShape {
  std::array<std::uint32_t, 3> grid = {1, 1, 1};
  std::array<std::uint32_t, 3> block = {1, 1, 1};
  std::uint32_t dynamic_shared_bytes = 0;
  // The device holds at most this many blocks at once, of the original or the rewritten kernel, whichever is
  // more. The value must not be too low.
  std::uint32_t resident_blocks = 1;
  // A multiprocessor frees its resources warp by warp, so blocks with few warps left let further blocks
  // start. This field bounds the resident blocks in that case: it is the rewritten kernel's occupancy for
  // blocks of one warp with the same shared memory. If it is 0, `resident_blocks` is used.
  std::uint32_t lingering_blocks = 0;
  std::uint32_t multiprocessors = 1;
  // Unless the launch is cooperative, `grid.sync()` finds no workspace and traps, as it does natively.
  bool cooperative = false;
  // No slice launches more than `resident_blocks`, which may then be fewer than the device holds.
  bool is_capped = false;

  std::uint64_t block_count() const { return std::uint64_t{grid[0]} * grid[1] * grid[2]; }
  std::uint32_t threads_per_block() const { return block[0] * block[1] * block[2]; }
};

struct SliceLaunch {
  std::uint32_t blocks = 0;  // The grid is one-dimensional.
  std::uint32_t dynamic_shared_bytes = 0;
  // This is the whole parameter buffer: the program's parameters, and then protocol::Parameters at the offset
  // `added_parameter`.
  std::vector<std::byte> parameters;
  std::uint32_t added_parameter = 0;
  // Before the launch, copy `upload` to the start of the arena; if it is empty, clear `zeroed_bytes` there.
  std::vector<std::byte> upload;
  std::size_t zeroed_bytes = 0;
};

// A chained slice checks these values to learn whether the job before it finished in its first slice.
struct PreviousSlice {
  std::uint64_t status = 0;  // This is the device address of that job's status, or 0 if there is no such job.
  std::uint32_t later_work_indices = 0;
};

// ChainedStatus is what the status of a chained slice tells beyond what SlicePlan::absorb takes from it.
struct ChainedStatus {
  std::uint32_t began = 0;  // The slice began at this time, in nanoseconds on a clock that wraps around.
  bool skipped = false;     // A skipped slice did nothing. Launch it again, and do not absorb its status.
  std::chrono::nanoseconds time{};  // The slice took this long, to within 4 ns for each of its warps.

  static ChainedStatus read(std::span<const std::byte, kStatusBytes> bytes);
};

// PlanProgress describes what the slices so far have done and left in the arena. survey() reads it.
struct PlanProgress {
  const Manifest* manifest = nullptr;
  JobShape shape;
  std::uint64_t slices = 0;
  std::uint64_t slices_with_all_started = 0;  // This count includes the slice that started the last block.
  std::uint64_t started_blocks = 0;           // All the blocks of a batch count as started together.
  // This many blocks finished in the first slice. It is 0 if the job runs batches.
  std::uint64_t finished_at_once = 0;
  std::uint32_t used_slots = 0;  // Some of these slots may be empty.
  std::uint32_t suspended_blocks = 0;
  std::uint32_t suspended_threads = 0;
  // This and the next are the offsets in the arena of the slots and of their BlockProgress array.
  std::size_t slots = 0;
  std::size_t block_progress = 0;
  std::size_t slot_bytes = 0;
};

class SlicePlan {
 public:
  // `parameters` is the original kernel's parameter buffer. `manifest` must outlive the plan.
  SlicePlan(const Manifest& manifest, const JobShape& shape, std::span<const std::byte> parameters);

  // Returns how much device memory the job needs. It must be aligned to 256 bytes, and may hold anything.
  std::size_t arena_bytes() const;

  // Returns a plan that has not started, and that runs half as many blocks at once to need a smaller arena.
  // Its blocks must not wait for each other. Returns nothing if this plan runs only one.
  std::optional<SlicePlan> halved() const;

  // Describes the next slice to launch. A `length` of zero suspends every thread at its next safepoint.
  SliceLaunch next(std::uint64_t arena, std::chrono::nanoseconds length);

  // Describes a next slice in which no thread suspends. Its outcome is known, so do not absorb its status. A
  // very large grid needs several such slices.
  SliceLaunch next_without_limit(std::uint64_t arena);

  // Returns true if the next slice is the first, could finish the job, and needs nothing written to the
  // arena.
  bool can_chain(std::chrono::nanoseconds length) const;
  // Describes the first slice as a chained one. Call it instead of next(), and only if can_chain() is true.
  // The jobs of a chain share one arena, so `status` must be the address of kStatusBytes of zeros outside it.
  // `previous` describes the job before this one, and describes this job afterwards. The status will hold the
  // slice's duration only if `timed` is true.
  SliceLaunch next_in_chain(std::uint64_t arena, std::chrono::nanoseconds length, std::uint64_t status,
                            PreviousSlice& previous, bool timed = true);

  // Updates the plan from the status of the last slice, which must have ended. Fails if the status is
  // corrupt.
  Result<void> absorb(std::span<const std::byte, kStatusBytes> bytes);

  bool finished() const;
  // Returns how many times a thread has suspended, over all slices so far.
  std::uint64_t suspensions() const { return suspensions_; }
  // Returns an upper bound on the bytes of state that the last slice saved.
  std::uint64_t saved_bytes() const;
  PlanProgress progress() const;

  // Returns the plan's state. Call it between slices. The result and the arena's contents are all that the
  // job needs to continue.
  std::vector<std::uint64_t> save() const;
  // Restores what save() returned. Call it before the first slice. Returns false if the words come from a job
  // that was laid out differently.
  bool restore(std::span<const std::uint64_t> words);

 private:
  template <class Plan, class Visit>
  static void visit_progress(Plan& plan, const Visit& visit);
  std::vector<std::uint64_t> geometry() const;

  struct Layout {
    std::size_t grid_workspace, parameter_copy, records, slots, rows, end;
    std::size_t slot_bytes, slots_bytes, rows_bytes;
  };
  Layout lay_out() const;
  std::uint64_t tickets_to_allow_for() const;
  std::uint32_t slot_count() const;
  std::uint32_t row_count() const;
  std::uint32_t spare_blocks(std::chrono::nanoseconds length) const;

  const Manifest* manifest_;
  JobShape shape_;
  std::vector<std::byte> parameters_;
  std::uint32_t wave_;
  std::uint32_t batch_;
  std::uint64_t ticket_count_;
  Layout layout_;

  // The members below change as the job runs. visit_progress() lists those that last from one slice to the
  // next.
  std::uint64_t slices_ = 0;
  std::uint64_t next_ticket_ = 0;
  std::uint64_t last_tickets_ = 0;
  std::uint32_t launched_blocks_ = 0;
  bool keeps_places_ = false;
  std::uint32_t used_slots_ = 0;  // This count includes empty slots.
  std::uint32_t suspended_blocks_ = 0;
  std::uint32_t suspended_threads_ = 0;
  std::uint64_t suspensions_ = 0;
  std::uint64_t slices_with_all_started_ = 0;
  std::uint64_t finished_at_once_ = 0;
};

// Returns true if the grid is so large that Options::batch makes it faster.
bool wants_batch(const JobShape& shape);

// Chooses the tailoring that is worth compiling for this launch. `spare_registers` is the register cap minus
// the registers that the original kernel uses.
Tailoring tailoring(const Manifest& manifest, const JobShape& shape, std::uint32_t spare_registers);

// Returns the most registers a thread may use while the kernel keeps the occupancy that it has with
// `native_registers`.
std::uint32_t register_cap(std::uint32_t native_registers, std::uint32_t registers_per_multiprocessor,
                           std::uint32_t threads_per_multiprocessor);

}  // namespace longhaul::slicing
