// The host's half of the slicing protocol: what to launch next, given what the last slice left behind. It
// makes no driver call, so the runtime and the tests drive the same code.
//
//   SlicePlan plan(manifest, shape, parameters);
//   arena = allocate(plan.arena_bytes());
//   while (!plan.finished()) {
//     SliceLaunch slice = plan.next(arena, slice_length);
//     write slice.upload at arena; zero slice.zeroed_bytes there instead when it is empty
//     launch the companion kernel with slice.blocks blocks of shape.block threads
//     plan.absorb(the first kStatusBytes of the arena);
//   }
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/result.h"
#include "slicing/manifest.h"

namespace longhaul::slicing {

constexpr std::size_t kStatusBytes = 32;

// Slices are cut to this length, which the device's 32-bit clock arithmetic can span.
constexpr std::chrono::nanoseconds kLongestSlice = std::chrono::seconds(2);

struct JobShape {
  std::array<std::uint32_t, 3> grid = {1, 1, 1};
  std::array<std::uint32_t, 3> block = {1, 1, 1};
  std::uint32_t dynamic_shared_bytes = 0;
  // The most blocks that the whole device holds at once: of the original or the rewritten kernel, whichever
  // is more. It must not be too low.
  std::uint32_t resident_blocks = 1;
  // Warps free their places one by one, so blocks of which little is left let further ones start. This is the
  // same bound for blocks of one warp with the same shared memory, of the rewritten kernel. 0 stands for
  // `resident_blocks`.
  std::uint32_t lingering_blocks = 0;
  std::uint32_t multiprocessors = 1;
  // Otherwise `grid.sync()` finds no workspace, and traps as it does natively.
  bool cooperative = false;

  std::uint64_t block_count() const { return std::uint64_t{grid[0]} * grid[1] * grid[2]; }
  std::uint32_t threads_per_block() const { return block[0] * block[1] * block[2]; }
};

struct SliceLaunch {
  std::uint32_t blocks = 0;  // A one-dimensional grid.
  std::uint32_t dynamic_shared_bytes = 0;
  // The whole parameter buffer: the program's parameters, then one more that starts at `added_parameter`.
  std::vector<std::byte> parameters;
  std::uint32_t added_parameter = 0;
  // Before the launch, copy `upload` to the start of the arena; if it is empty, clear `zeroed_bytes` there.
  std::vector<std::byte> upload;
  std::size_t zeroed_bytes = 0;
};

// What a chained slice checks, to learn whether the job before it finished in its first slice.
struct PreviousSlice {
  std::uint64_t status = 0;  // 0 if no job is before it.
  std::uint32_t later_turns = 0;
};

// What a chained slice's status says besides.
struct ChainedStatus {
  std::uint32_t began = 0;          // In nanoseconds, by a clock that wraps.
  bool skipped = false;             // It did nothing, and must be launched again rather than absorbed.
  std::chrono::nanoseconds time{};  // Until its last thread finished, to within 4 ns for each of its warps.

  static ChainedStatus read(std::span<const std::byte, kStatusBytes> bytes);
};

// What the slices so far have left, for survey.h.
struct PlanProgress {
  const Manifest* manifest = nullptr;
  JobShape shape;
  std::uint64_t slices = 0;
  std::uint64_t slices_with_all_started = 0;  // With the one that started the last block.
  std::uint64_t started_blocks = 0;           // A batch starts as a whole.
  std::uint64_t finished_at_once = 0;         // In the first slice. 0 with batches.
  std::uint32_t used_slots = 0;               // Some may be empty.
  std::uint32_t suspended_blocks = 0;
  std::uint32_t suspended_threads = 0;
  std::size_t slots = 0;  // Offsets into the arena.
  std::size_t tallies = 0;
  std::size_t slot_bytes = 0;
};

class SlicePlan {
 public:
  // `parameters` is the original kernel's parameter buffer. `manifest` must outlive the plan.
  SlicePlan(const Manifest& manifest, const JobShape& shape, std::span<const std::byte> parameters);

  // Device memory for the whole job, aligned to 256 bytes, with any contents.
  std::size_t arena_bytes() const;

  // A length of zero suspends every thread at its next safepoint.
  SliceLaunch next(std::uint64_t arena, std::chrono::nanoseconds length);

  // Whether the next slice is the first, could finish the job, and needs nothing written to the arena.
  bool can_chain(std::chrono::nanoseconds length) const;
  // In place of next(), if so. `status` is kStatusBytes of zeros outside the arena, which the jobs of a chain
  // share. Replaces `link` with this job's. Unless it is `timed`, its status will hold no time.
  SliceLaunch next_in_chain(std::uint64_t arena, std::chrono::nanoseconds length, std::uint64_t status,
                            PreviousSlice& link, bool timed = true);

  // Takes the status of the slice that next() described, once it has ended.
  Result<void> absorb(std::span<const std::byte, kStatusBytes> bytes);

  bool finished() const;
  // Threads that stopped at a safepoint, over all slices so far.
  std::uint64_t suspensions() const { return suspensions_; }
  // What the last slice saved.
  std::uint64_t saved_bytes() const;
  PlanProgress progress() const;

  // Between slices. With the arena's contents, it is all that the job needs to go on.
  std::vector<std::uint64_t> save() const;
  // Before the first slice. False if the words are of a job that was laid out differently.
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

  // visit_progress() lists those that last from one slice to the next.
  std::uint64_t slices_ = 0;
  std::uint64_t next_ticket_ = 0;
  std::uint64_t last_tickets_ = 0;
  std::uint32_t launched_blocks_ = 0;
  bool keeps_places_ = false;
  std::uint32_t used_slots_ = 0;  // With the empty ones among them.
  std::uint32_t suspended_blocks_ = 0;
  std::uint32_t suspended_threads_ = 0;
  std::uint64_t suspensions_ = 0;
  std::uint64_t slices_with_all_started_ = 0;
  std::uint64_t finished_at_once_ = 0;
};

// Whether the grid is so large that Options::batch pays.
bool wants_batch(const JobShape& shape);

// What pays for this launch. `spare_registers` is what the cap leaves beyond the original's.
Tailoring tailoring(const Manifest& manifest, const JobShape& shape, std::uint32_t spare_registers);

// The most registers that cost no occupancy, for a kernel that natively uses `native_registers`.
std::uint32_t register_cap(std::uint32_t native_registers, std::uint32_t registers_per_multiprocessor,
                           std::uint32_t threads_per_multiprocessor);

}  // namespace longhaul::slicing
