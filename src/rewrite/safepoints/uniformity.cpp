#include "rewrite/safepoints/uniformity.h"

#include <algorithm>
#include <unordered_set>

#include "ptx/instructions.h"
#include "rewrite/ir/extract.h"
#include "rewrite/prepare/pass_in_registers.h"

namespace longhaul::rewrite {
namespace {

// Whether lanes may get different results from equal inputs.
bool varies_by_lane(const Instruction& instruction, const ptx::Semantics& semantics) {
  bool varies = false;
  for_each_operand_of(instruction, Operand::Kind::Special, [&](const Operand& special) {
    varies = varies || (!special.name.starts_with("%ntid") &&
                        ptx::classify_special(special.name) != ptx::SpecialRegister::Launch);
  });
  if (instruction.opcode == "ld") {
    // Others may write memory between two lanes' reads, and a call's results differ.
    return reads_call_result(instruction) || !(instruction.has("param") || instruction.has("const"));
  }
  return varies || !(semantics.pure || instruction.opcode == "div" || instruction.opcode == "rem");
}

// A register varies if any of its definitions does, or is reached by only some lanes.
class Divergence {
 public:
  Divergence(const SlicedKernel& kernel, const Endings& endings)
      : kernel_(kernel),
        endings_(endings),
        graph_(endings.graph),
        needs_whole_warp_(endings.is_poll),
        splits_warp_(graph_.size()),
        divergent_(graph_.size(), kNone),
        uniform_(kernel.function.registers.size(), true),
        last_reader_(uniform_.size(), kNone) {}

  void run() {
    for (const BlockId block : graph_.order()) survey(block);
    while (!pending_.empty()) {
      const RegisterId id = pending_.back();
      pending_.pop_back();
      for (std::uint32_t link = last_reader_[id]; link != kNone; link = readers_[link].second) {
        const Position reader = readers_[link].first;
        const Instruction& instruction = kernel_.function.blocks[reader.block].code[reader.index];
        if (!ptx::ends_block(instruction)) {
          mark_results(instruction);
        } else {
          diverge(reader.block);
        }
      }
    }
  }

  const std::vector<bool>& uniform_registers() const { return uniform_; }
  bool is_divergent(BlockId block) const { return divergent_[block] != kNone; }
  const std::vector<bool>& splitting_blocks() const { return splits_warp_; }
  bool keeps_warps_whole() const { return whole_warps_; }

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
    // Nested in a region that has been marked already.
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
  std::vector<BlockId> divergent_;  // The branch to blame, or kNone.
  std::vector<bool> uniform_;
  std::vector<std::uint32_t> last_reader_;
  std::vector<std::pair<Position, std::uint32_t>> readers_;  // Each with the register's reader before it.
  std::vector<RegisterId> pending_;
  bool whole_warps_ = true;
};

}  // namespace

void suspend_whole_warps_if_uniform(SlicedKernel& kernel, const Endings& endings) {
  Divergence divergence(kernel, endings);
  divergence.run();
  kernel.divergent_blocks.resize(kernel.function.blocks.size());
  for (BlockId block = 0; block < kernel.function.blocks.size(); ++block)
    kernel.divergent_blocks[block] = divergence.is_divergent(block);
  kernel.splits_warp = divergence.splitting_blocks();
  kernel.whole_warps = divergence.keeps_warps_whole();
  kernel.uniform_registers = kernel.whole_warps ? divergence.uniform_registers() : std::vector<bool>();
}

}  // namespace longhaul::rewrite
