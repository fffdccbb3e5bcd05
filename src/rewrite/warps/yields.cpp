#include "rewrite/warps/yields.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/ir/extract.h"
#include "rewrite/prepare/pass_in_registers.h"

namespace longhaul::rewrite {
namespace {

bool reads_other_threads(const Instruction& instruction) {
  return can_wait_on(instruction) && !is_fence(instruction);
}

// The two functions that only print give no other thread's writes to their caller.
bool may_call_program(const Instruction& instruction) {
  return instruction.opcode == "call" && instruction.operands[1].name != "vprintf" &&
         instruction.operands[1].name != "__assertfail";
}

bool may_be_local(const Instruction& access) { return !access.has("global") && !access.has("shared"); }

// Returns the register or the symbol that an address is counted from.
std::pair<RegisterId, std::string> base_of(const Operand& address) {
  const Operand& base = address.elements.empty() ? address : address.elements.front();
  return {base.id, base.name};
}

// Influence follows the *foreign values*, which other threads can change while a loop runs, to see whether
// they decide an exit.
class Influence {
 public:
  enum class Through : std::uint8_t { Registers, Memory };

  Influence(const SlicedKernel& kernel, const Endings& endings, LoopId loop, Through through)
      : function_(kernel.function), endings_(endings), loop_(loop), through_(through) {}

  bool reaches_an_exit() {
    for (std::size_t known = kNone; known != size();) {
      known = size();
      for (const BlockId block : endings_.forest[loop_].blocks) {
        overwritten_.clear();
        for (const Instruction& instruction : function_.blocks[block].code) {
          if (visit(block, instruction)) return true;
        }
      }
    }
    return false;
  }

 private:
  std::size_t size() const {
    return registers_.size() + blocks_.size() + bases_.size() + (carries_ ? 1 : 0) + (fenced_ ? 1 : 0) +
           (stored_locally_ ? 1 : 0);
  }

  // A plain load sees other threads' writes after a fence, and what its own thread stored at any time.
  bool loads_foreign_value(const Instruction& instruction) const {
    if (std::string_view(instruction.opcode) != "ld") return instruction.opcode == "call";
    if (instruction.has("param")) return reads_call_result(instruction);
    if (through_ == Through::Registers || instruction.has("const") || instruction.has("nc")) return false;
    return fenced_ || (stored_locally_ && may_be_local(instruction)) ||
           bases_.contains(base_of(instruction.operands[1]));
  }

  // Returns true if the instruction is a branch by which a foreign value can lead out of the loop.
  bool visit(BlockId block, const Instruction& instruction) {
    const ptx::Semantics semantics = ptx::semantics_of(instruction);
    bool reads = false;
    ptx::for_each_read(instruction, semantics, [&](RegisterId id) {
      reads = reads || (registers_.contains(id) && !overwritten_.contains(id));
    });
    reads = reads || (semantics.reads_carry && carries_);
    if (ptx::ends_block(instruction)) return reads && branches_.insert(block).second && spread_from(block);
    // A function may fence, or return its result in memory.
    fenced_ = fenced_ || is_fence(instruction) || instruction.has("acquire") || instruction.has("acq_rel") ||
              may_call_program(instruction);
    if (reads || blocks_.contains(block) || reads_other_threads(instruction) ||
        loads_foreign_value(instruction)) {
      ptx::for_each_written(instruction, semantics, [&](RegisterId id) {
        registers_.insert(id);
        overwritten_.erase(id);
      });
      carries_ = carries_ || semantics.writes_carry;
      if (instruction.opcode == "st") {
        stored_locally_ = stored_locally_ || may_be_local(instruction);
        bases_.insert(base_of(instruction.operands[0]));
      }
    } else if (!instruction.guard) {
      ptx::for_each_written(instruction, semantics, [&](RegisterId id) { overwritten_.insert(id); });
    }
    return false;
  }

  // Marks the blocks that the branch decides on. Returns true if one of the program's exits is among its
  // choices.
  bool spread_from(BlockId branch) {
    std::unordered_set<BlockId> seen;
    for (std::vector<BlockId> pending = {branch}; !pending.empty();) {
      const BlockId block = pending.back();
      pending.pop_back();
      for (const BlockId next : endings_.graph.successors(block)) {
        if (!endings_.forest.contains(loop_, next)) {
          if (!endings_.is_poll[block]) return true;
        } else if (next != endings_.post_dominator[branch] && seen.insert(next).second) {
          blocks_.insert(pending.emplace_back(next));
        }
      }
    }
    return false;
  }

  const Function& function_;
  const Endings& endings_;
  LoopId loop_;
  Through through_;
  std::unordered_set<RegisterId> registers_;
  // The block that is being visited has put other values into these registers.
  std::unordered_set<RegisterId> overwritten_;
  std::unordered_set<BlockId> blocks_;
  std::unordered_set<BlockId> branches_;
  bool carries_ = false;  // The carry flag may hold a foreign value.
  bool fenced_ = false;
  // These two members say where a foreign value may have been stored.
  bool stored_locally_ = false;
  std::set<std::pair<RegisterId, std::string>> bases_;
};

}  // namespace

bool may_call(const Function& function) {
  constexpr std::array<std::string_view, 5> kCalling = {"call", "div", "rem", "sqrt", "rcp"};
  bool calls = false;
  for_each_instruction(function, [&](const Instruction& each) {
    const bool is_inline = each.has("approx") || each.has("full") || each.has("u32") || each.has("s32");
    calls = calls || (each.opcode == "rsqrt" && each.has("f64") && !each.has("ftz")) ||
            (std::ranges::count(kCalling, each.opcode) != 0 && !is_inline);
  });
  return calls;
}

Yields::Yields(const SlicedKernel& kernel, const Endings& endings)
    : spins(endings.graph.size()),
      spins_only_through_memory(endings.graph.size()),
      yields_needlessly(endings.graph.size()) {
  using enum Influence::Through;
  const bool calls_may_wait = kernel.calls_may_wait();
  const auto makes_loop_yield = [&](const Instruction& instruction) {
    return reads_other_threads(instruction) || (calls_may_wait && instruction.opcode == "call");
  };
  for (LoopId id = 0; id < endings.forest.loops().size(); ++id) {
    const Loop& loop = endings.forest[id];
    const bool yields = std::ranges::any_of(loop.blocks, [&](BlockId block) {
      return std::ranges::any_of(kernel.function.blocks[block].code, makes_loop_yield);
    });
    if (!yields) continue;
    const bool is_spin = Influence(kernel, endings, id, Memory).reaches_an_exit();
    const bool is_doubtful = is_spin && !Influence(kernel, endings, id, Registers).reaches_an_exit();
    for (const BlockId header : loop.headers) {
      (is_spin ? spins : yields_needlessly)[header] = true;
      spins_only_through_memory[header] = is_doubtful;
    }
  }
}

}  // namespace longhaul::rewrite
