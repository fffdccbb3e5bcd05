// A kernel on its way through the passes, after inlining.
//
//   entry:   take a turn, restore what belongs to the whole block       (prologue.h)
//   top:     values that are recomputed rather than saved               (hoist.h)
//            if resuming, go to the safepoint                           (resume.h)
//   body:    the program's code, with safepoints                        (polls.h, meetings.h, guards.h)
//   finish:  where the program exits                                    (epilogue.h)
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "rewrite/analysis/block_order.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/ir/contract.h"
#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

struct Site {
  std::string kind;               // As in Safepoint.
  BlockId suspend = 0;            // Reached to suspend. It only exits, until connect_gauges().
  BlockId fresh_suspend = kNone;  // The same, in SlicedKernel::fresh_body.
  BlockId resume = 0;             // Where the thread carries on.
  BlockId poll = 0;               // The block that ends by choosing between the two. Only set for a poll.
  bool is_frequent = false;       // Polled so often that a barrier there would slow its loop.
  bool is_hold = false;           // See meetings.h.
  std::uint32_t line = 0;
  ptx::SourceLocation source;
  ptx::SourceLocation outer_source;
  std::uint32_t number = 0;       // In a resume word.
  std::uint32_t saved_words = 0;  // Of registers.
};

// See decoys.h.
struct Decoy {
  BlockId target = 0;       // The meeting point.
  bool is_in_copy = false;  // It is in SlicedKernel::fresh_body.
};

// Set by the prologue in every slice, and so never saved at a safepoint.
struct Frame {
  Value start;         // Status::start.
  Value resume_word;   // 0 once the thread is back at its safepoint.
  Value warp_word;     // With whole warps, the resume word of the first live lane.
  Value live_threads;  // How many threads of the block have not finished, as far as is known.
  Value live_lanes;    // The lanes of the warp that had not finished when the slice began.
  std::array<Value, 3> block_index;
  Value blocks_left;   // In the batch, with the current one.
  Value cycle_offset;  // Makes %clock64 continuous across multiprocessors.

  bool holds(RegisterId id) const { return id >= start.id() && id <= cycle_offset.id(); }
};

// What a suspending thread adds to its block's protocol::BlockProgress.
struct Report {
  Value fraction;  // Negative if it is not known.
  Value may_end_sooner;
  Value digest;
};

class SlicedKernel {
 public:
  // Takes a kernel in normal form, and adds the parameter and the blocks above.
  SlicedKernel(ptx::Module& companion, bool stress_mode);

  // Adds a safepoint, blamed on `where`, and returns the block to suspend through.
  BlockId add_site(std::string kind, BlockId resume, const Instruction& where);

  // Ends the block with a safepoint that is taken once the slice is over.
  void add_poll(Builder& build, std::string kind, BlockId resume, const Instruction& where);

  // A shared variable that is zero when a block of the program starts. `bytes` is a multiple of 8.
  ptx::Variable add_cleared_shared(std::string name, std::uint32_t bytes);

  bool has_holds() const;
  // Returns true if the lanes of a warp may leave the block apart.
  bool may_part_lanes(BlockId block) const { return divergent_blocks[block] || splits_warp[block]; }
  // Returns true if a function that stays a call has an instruction that a loop can wait on.
  bool calls_may_wait() const;

  Value parameter(Builder& build, Type type, std::size_t offset) const;
  Place status(Builder& build, std::size_t offset) const;
  // Adds `operand` to Status::later_turns, or sets its bits there: `operation` is "add" or "or".
  void change_turns(Builder& build, std::string_view operation, std::uint32_t operand) const;
  Value slice_is_over(Builder& build) const;

  ptx::Module& module;
  Function function;  // Out of `module` meanwhile.
  BlockOrder order;
  bool stress;
  BlockId top = 0;
  BlockId body = 0;
  BlockId fresh_body = kNone;  // In its place, for a thread that is not resuming (tailor.h).
  BlockId finish = 0;
  Frame frame;
  Report report;
  std::vector<Site> sites;

  ConvergenceNeeds needs;
  bool original_may_call = false;  // See yields.h.
  bool batched = false;
  bool whole_warps = false;             // See uniformity.h.
  std::vector<bool> uniform_registers;  // Empty unless warps are whole.
  std::vector<bool> divergent_blocks;   // Those that only some live lanes of a warp may reach.
  std::vector<bool> splits_warp;        // Those that end in a branch that lanes may take differently.
  // The gates of meetings.h, each with the last of its meeting points.
  std::unordered_map<BlockId, BlockId> gates;
  // The meeting points that get an anchor, each with the mask of the lanes to wait for, if it has one.
  std::map<BlockId, std::optional<Value>> anchors;
  std::map<BlockId, Decoy> decoys;  // By the block that each starts from.
  bool counts_cycles = false;
  bool guards_barriers = false;
  bool guards_collectives = false;
};

// Reads a field of protocol::Parameters.
#define LONGHAUL_PARAMETER(kernel, build, field)                                 \
  (kernel).parameter(build, unsigned_type(sizeof(protocol::Parameters{}.field)), \
                     offsetof(protocol::Parameters, field))

}  // namespace longhaul::rewrite
