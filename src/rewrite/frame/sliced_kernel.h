// SlicedKernel is the kernel that the passes edit once its calls are inlined. It holds the code, and the
// blocks, registers and safepoints by which a pass finds its way around that code. What a pass learns or
// decides is not kept here: the pass returns it, and rewrite.cpp hands it to the passes that need it.
//
// The pass add_frame gives the kernel one more parameter and four fixed places, which later passes fill:
//
//   code; ret;    ->    entry:   take a work index, and restore the block's state      (prologue.h)
//                       top:     recompute the values that are not saved               (hoist.h)
//                                if resuming, go back to the safepoint                 (resume.h)
//                       body:    code; goto finish;
//                       finish:  ret;                                                  (epilogue.h)
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "rewrite/analysis/block_order.h"
#include "rewrite/ir/contract.h"
#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

// A Site is a safepoint in the code.
struct Site {
  std::string kind;  // This becomes Safepoint::kind.
  // A thread suspends by jumping to this block, which holds only an `exit` until connect_progress_probes().
  BlockId suspend = 0;
  BlockId fresh_suspend = kNone;  // This is the same block in the copy of the body, if there is one.
  BlockId resume = 0;             // A thread carries on in this block, whether or not it suspended.
  BlockId poll = 0;               // If the site is a poll, this block ends by choosing between the two.
  bool is_frequent = false;       // The poll runs so often that a barrier there would slow its loop.
  bool is_hold = false;           // meetings.h explains holds.
  std::uint32_t line = 0;
  ptx::SourceLocation source;
  ptx::SourceLocation outer_source;
};

// The prologue sets these registers in every slice, so no safepoint saves them.
struct Frame {
  Value start;         // This is a copy of protocol::Status::start.
  Value resume_word;   // The word is 0 once the thread is back at its safepoint.
  Value warp_word;     // If warps suspend whole, this is the resume word of the first live lane.
  Value live_threads;  // This many threads of the block are not known to have finished.
  Value live_lanes;    // These lanes of the warp had not finished when the slice began.
  std::array<Value, 3> block_index;
  Value blocks_left;   // This many blocks of the batch are left, the current one included.
  Value cycle_offset;  // Adding this to %clock64 makes it continuous across multiprocessors.

  bool holds(RegisterId id) const { return id >= start.id() && id <= cycle_offset.id(); }
};

// A suspending thread adds these registers to its block's protocol::BlockProgress.
struct Report {
  Value fraction;  // The fraction is negative if it is not known.
  Value may_end_sooner;
  Value digest;
};

class SlicedKernel {
 public:
  // Takes the kernel, which must be the last function and in normal form, out of `companion`. Passes can then
  // add functions to the module while they hold references into the kernel.
  explicit SlicedKernel(ptx::Module& companion);

  // Adds a safepoint that is reported at the line of `where`, and returns its Site::suspend.
  BlockId add_site(std::string kind, BlockId resume, const Instruction& where);

  // Ends the builder's block with a safepoint that a thread takes once the slice is over.
  void add_poll(Builder& build, std::string kind, BlockId resume, const Instruction& where);

  // Returns the name for a function that the rewrite adds for this kernel.
  std::string name_for_helper(std::string_view role) const;

  // Adds a shared variable that is zero when a block of the program starts. `bytes` must be a multiple of 8.
  ptx::Variable add_cleared_shared(std::string name, std::uint32_t bytes);

  bool has_holds() const;
  // Returns true if a function that stays a call has an instruction that a loop can wait on.
  bool calls_may_wait() const;

  // Loads a field of protocol::Parameters.
  Value parameter(Builder& build, Type type, std::size_t offset) const;
  // Returns the place of a field of protocol::Status.
  Place status(Builder& build, std::size_t offset) const;
  // Applies the atomic `operation`, "add" or "or", to Status::later_work_indices.
  void change_work_counter(Builder& build, std::string_view operation, std::uint32_t operand) const;
  Value slice_is_over(Builder& build) const;

  ptx::Module& module;
  Function function;
  BlockOrder order;
  BlockId top = 0;
  BlockId body = 0;
  BlockId fresh_body = kNone;  // A thread that is not resuming runs this copy of the body, if any (tailor.h).
  BlockId finish = 0;
  Frame frame;
  Report report;
  std::vector<Site> sites;
};

void add_frame(SlicedKernel& kernel);

// Loads the named field of protocol::Parameters.
#define LONGHAUL_PARAMETER(kernel, build, field)                                 \
  (kernel).parameter(build, unsigned_type(sizeof(protocol::Parameters{}.field)), \
                     offsetof(protocol::Parameters, field))

}  // namespace longhaul::rewrite
