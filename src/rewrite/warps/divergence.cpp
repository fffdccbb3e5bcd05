#include "rewrite/warps/divergence.h"

#include <algorithm>
#include <unordered_set>

#include "ptx/instructions.h"
#include "rewrite/ir/extract.h"
#include "rewrite/prepare/pass_in_registers.h"

namespace longhaul::rewrite {
namespace {

// Returns true if lanes may get different results from equal inputs.
bool varies_by_lane(const Instruction& instruction, const ptx::Semantics& semantics) {
  bool varies = false;
  for_each_operand_of(instruction, Operand::Kind::Special, [&](const Operand& special) {
    varies = varies || (!special.name.starts_with("%ntid") &&
                        ptx::classify_special(special.name) != ptx::SpecialRegister::Launch);
  });
  if (instruction.opcode == "ld") {
    // Other threads may write memory between two lanes' reads, and a call's results may differ by lane.
    return reads_call_result(instruction) || !(instruction.has("param") || instruction.has("const"));
  }
  return varies || !(semantics.pure || instruction.opcode == "div" || instruction.opcode == "rem");
}

// A register varies if any of its definitions does, or is reached by only some lanes.
class DivergenceFinder {
 public:
  DivergenceFinder(const SlicedKernel& kernel, const Endings& endings)
      : kernel_(kernel),
        endings_(endings),
        graph_(endings.graph),
        needs_whole_warp_(endings.is_poll),
        splits_warp_(graph_.size()),
        divergent_(graph_.size(), kNone),
        uniform_(kernel.function.registers.size(), true),
        last_reader_(uniform_.size(), kNone) {}

  Divergence run() {
    for (const BlockId block : graph_.order()) survey(block);
    while (!pending_.empty()) {
      const RegisterId id = pending_.back();
      pending_.pop_back();
      for (std::uint32_t entry = last_reader_[id]; entry != kNone; entry = readers_[entry].second) {
        const Position reader = readers_[entry].first;
        const Instruction& instruction = kernel_.function.blocks[reader.block].code[reader.index];
        if (!ptx::ends_block(instruction)) {
          mark_results(instruction);
        } else {
          diverge(reader.block);
        }
      }
    }
    Divergence found = {.whole_warps = whole_warps_, .splits_warp = splits_warp_};
    if (whole_warps_) found.uniform_registers = uniform_;
    for (const BlockId branch : divergent_) found.divergent_blocks.push_back(branch != kNone);
    return found;
  }

 private:
  void survey(BlockId block) {
    const std::vector<Instruction>& code = kernel_.function.blocks[block].code;
    for (std::size_t index = 0; index < code.size(); ++index) {
      const ptx::Semantics semantics = ptx::semantics_of(code[index]);
      ptx::for_each_read(code[index], semantics, [&](RegisterId id) {
        readers_.push_back({{block, index}, last_reader_[id]});
        last_reader_[id] = static_cast<std::uint32_t>(readers_.size() - 1);
      });
      if (semantics.writes_first_operand && varies_by_lane(code[index], semantics)) mark_results(code[index]);
      // Lanes in another branch could be waiting at a vote for the lanes that wait here.
      if (semantics.synchronises != ptx::Synchronises::Nothing) needs_whole_warp_[block] = true;
    }
  }

  void mark_results(const Instruction& instruction) {
    ptx::for_each_written(instruction, ptx::semantics_of(instruction), [&](RegisterId id) {
      if (uniform_[id]) pending_.push_back(id);
      uniform_[id] = false;
    });
  }

  // Marks what lies between a branch that lanes take differently and the point where they meet again.
  void diverge(BlockId branch) {
    std::vector<BlockId> ahead = graph_.successors(branch);
    std::erase_if(ahead, [&](BlockId block) { return endings_.leaves(block); });
    if (ahead.size() < 2) return;
    splits_warp_[branch] = true;
    // A branch inside a region that is already marked adds nothing to it.
    if (divergent_[branch] != kNone) return;
    std::unordered_set<BlockId> skipped;
    while (!ahead.empty()) {
      const BlockId block = ahead.back();
      ahead.pop_back();
      if (block == kNone || block == endings_.post_dominator[branch] || divergent_[block] == branch) continue;
      if (const BlockId other = divergent_[block]; other != kNone) {
        // The other branch has marked all that follows, up to its own meeting point.
        if (skipped.insert(other).second) ahead.push_back(endings_.post_dominator[other]);
        continue;
      }
      if (needs_whole_warp_[block]) whole_warps_ = false;
      divergent_[block] = branch;
      for (const Instruction& instruction : kernel_.function.blocks[block].code) mark_results(instruction);
      std::ranges::copy(graph_.successors(block), std::back_inserter(ahead));
    }
  }

  const SlicedKernel& kernel_;
  const Endings& endings_;
  const FlowGraph& graph_;
  std::vector<bool> needs_whole_warp_;
  std::vector<bool> splits_warp_;
  // For each block, this holds the branch that makes it divergent, or kNone.
  std::vector<BlockId> divergent_;
  std::vector<bool> uniform_;
  std::vector<std::uint32_t> last_reader_;
  // The readers of a register form a list: each entry has the index of the reader before it.
  std::vector<std::pair<Position, std::uint32_t>> readers_;
  std::vector<RegisterId> pending_;
  bool whole_warps_ = true;
};

}  // namespace

Divergence find_divergence(const SlicedKernel& kernel, const Endings& endings) {
  return DivergenceFinder(kernel, endings).run();
}

}  // namespace longhaul::rewrite
