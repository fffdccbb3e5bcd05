#include "rewrite/liveness.h"

#include <algorithm>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

struct Mentions {
  std::vector<BlockId> read_first;  // Blocks that read the register before they overwrite it.
  std::vector<BlockId> overwritten;
};

// The carry flag's are last.
std::vector<Mentions> find_mentions(const Function& function, const FlowGraph& graph) {
  const auto carry = static_cast<RegisterId>(function.registers.size());
  std::vector<Mentions> mentions(carry + 1);
  for (const BlockId block : graph.order()) {
    const auto ends_here = [&](const std::vector<BlockId>& blocks) {
      return !blocks.empty() && blocks.back() == block;
    };
    const auto read = [&](RegisterId id) {
      Mentions& of = mentions[id];
      if (!ends_here(of.overwritten) && !ends_here(of.read_first)) of.read_first.push_back(block);
    };
    const auto overwrite = [&](RegisterId id) {
      if (!ends_here(mentions[id].overwritten)) mentions[id].overwritten.push_back(block);
    };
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

// One register at a time, backwards from its reads, which costs only the length of its live ranges.
Liveness::Liveness(const Function& function, const FlowGraph& graph) : on_entry_(graph.size()) {
  std::vector<Mentions> mentions = find_mentions(function, graph);
  std::vector<RegisterId> settled(graph.size(), kNone);
  for (RegisterId id = 0; id < mentions.size(); ++id) {
    std::vector<BlockId>& pending = mentions[id].read_first;
    for (const BlockId block : mentions[id].overwritten) settled[block] = id;
    for (const BlockId block : pending) settled[block] = id;
    while (!pending.empty()) {
      const BlockId block = pending.back();
      pending.pop_back();
      on_entry_[block].push_back(id + 1 == mentions.size() ? kCarryFlag : id);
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
