#include "rewrite/analysis/liveness.h"

#include <algorithm>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

// BlockLists keeps a linked list of blocks for each register, with all the nodes in one vector.
class BlockLists {
 public:
  explicit BlockLists(std::size_t registers) : last_(registers, kNone) {}

  bool ends_with(RegisterId id, BlockId block) const {
    return last_[id] != kNone && nodes_[last_[id]].block == block;
  }

  void add(RegisterId id, BlockId block) {
    if (ends_with(id, block)) return;
    nodes_.push_back({block, last_[id]});
    last_[id] = static_cast<std::uint32_t>(nodes_.size() - 1);
  }

  template <class Visitor>
  void for_each(RegisterId id, const Visitor& visit) const {
    for (std::uint32_t node = last_[id]; node != kNone; node = nodes_[node].before) visit(nodes_[node].block);
  }

 private:
  struct Node {
    BlockId block;
    std::uint32_t before;
  };

  std::vector<std::uint32_t> last_;
  std::vector<Node> nodes_;
};

struct Mentions {
  BlockLists read_first;  // These blocks read the register before they overwrite it.
  BlockLists overwritten;
};

// Finds the blocks that read and overwrite each register. The carry flag counts as one more register, after
// the last.
Mentions find_mentions(const Function& function, const FlowGraph& graph) {
  const auto carry = static_cast<RegisterId>(function.registers.size());
  Mentions mentions = {BlockLists(carry + 1), BlockLists(carry + 1)};
  for (const BlockId block : graph.order()) {
    const auto read = [&](RegisterId id) {
      if (!mentions.overwritten.ends_with(id, block)) mentions.read_first.add(id, block);
    };
    const auto overwrite = [&](RegisterId id) { mentions.overwritten.add(id, block); };
    for (const Instruction& instruction : function.blocks[block].code) {
      const ptx::Semantics semantics = ptx::semantics_of(instruction);
      ptx::for_each_read(instruction, semantics, read);
      if (semantics.reads_carry) read(carry);
      if (instruction.guard) continue;
      ptx::for_each_written(instruction, semantics, overwrite);
      if (semantics.writes_carry) overwrite(carry);
    }
  }
  return mentions;
}

}  // namespace

bool contains(const RegisterSet& set, RegisterId id) {
  return std::binary_search(set.begin(), set.end(), id);
}

// The analysis takes one register at a time and walks backwards from its reads, so it costs only the total
// length of the live ranges.
Liveness::Liveness(const Function& function, const FlowGraph& graph, const std::vector<bool>* only)
    : on_entry_(graph.size()) {
  const Mentions mentions = find_mentions(function, graph);
  std::vector<RegisterId> settled(graph.size(), kNone);
  std::vector<BlockId> pending;
  const auto carry = static_cast<RegisterId>(function.registers.size());
  for (RegisterId id = 0; id <= carry; ++id) {
    if (only != nullptr && (id == carry || !(*only)[id])) continue;
    mentions.overwritten.for_each(id, [&](BlockId block) { settled[block] = id; });
    mentions.read_first.for_each(id, [&](BlockId block) {
      settled[block] = id;
      pending.push_back(block);
    });
    while (!pending.empty()) {
      const BlockId block = pending.back();
      pending.pop_back();
      on_entry_[block].push_back(id == carry ? kCarryFlag : id);
      for (const BlockId source : graph.predecessors(block)) {
        if (settled[source] != id) pending.push_back(source);
        settled[source] = id;
      }
    }
  }
}

RegisterSet written_in(const Function& function, const std::vector<BlockId>& blocks) {
  RegisterSet written;
  for (const BlockId block : blocks) {
    for (const Instruction& instruction : function.blocks[block].code) {
      const ptx::Semantics semantics = ptx::semantics_of(instruction);
      ptx::for_each_written(instruction, semantics, [&](RegisterId id) { written.push_back(id); });
      if (semantics.writes_carry) written.push_back(kCarryFlag);
    }
  }
  std::sort(written.begin(), written.end());
  written.erase(std::unique(written.begin(), written.end()), written.end());
  return written;
}

}  // namespace longhaul::rewrite
