#include "rewrite/prepare/normal_form.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {
namespace {

bool needs_own_block(const Instruction& instruction) {
  if (!instruction.guard || instruction.opcode == "bra") return false;
  return ptx::ends_block(instruction) || instruction.opcode == "call" ||
         ptx::semantics_of(instruction).synchronises != ptx::Synchronises::Nothing;
}

// Rebuilds one block as blocks that each end in a terminator. `next` is the block that it falls through to,
// or kNone at the end of the function.
void make_explicit(Function& function, BlockId block, BlockId next) {
  std::vector<Instruction> code = std::exchange(function.blocks[block].code, {});
  function.blocks[block].code.reserve(code.size() + 2);
  Builder build(function, block);
  for (Instruction& instruction : code) {
    // `.uni` is dropped, because lanes of one warp may resume in different iterations and then branch
    // differently.
    const std::string_view opcode = instruction.opcode;
    if (opcode == "bra" || opcode == "brx") std::erase(instruction.modifiers, "uni");
    const bool ends = ptx::ends_block(instruction);
    if (!instruction.guard || !(ends || needs_own_block(instruction))) {
      build.append(std::move(instruction));
      if (ends) return;
      continue;
    }
    const BlockId after = build.new_block();
    if (instruction.opcode == "bra") {
      build.append(std::move(instruction));
      build.jump(after);
    } else {
      Value condition = build.value_of(instruction.guard->predicate);
      condition.operand.negated = instruction.guard->negated;
      instruction.guard.reset();
      const BlockId inside = build.new_block();
      build.branch(condition, inside, after);
      build.move_to(inside);
      build.append(std::move(instruction));
      if (!ends) build.jump(after);
    }
    build.move_to(after);
  }
  if (next == kNone) {
    build.emit("ret", {}, {});
  } else {
    build.jump(next);
  }
}

BlockId sole_target(const ptx::Block& block) {
  const Instruction& first = block.code[terminator_index(block)];
  return first.opcode == "bra" && !first.guard ? first.operands[0].id : kNone;
}

void skip_empty_blocks(Function& function) {
  std::vector<BlockId> destination(function.blocks.size(), kNone);
  std::vector<BlockId> chain;
  const auto resolve = [&](BlockId block) {
    chain.clear();
    while (destination[block] == kNone) {
      destination[block] = block;
      if (function.blocks[block].code.size() != 1 || sole_target(function.blocks[block]) == kNone) break;
      chain.push_back(block);
      block = sole_target(function.blocks[block]);
    }
    for (const BlockId skipped : chain) destination[skipped] = destination[block];
    return destination[block];
  };
  for (ptx::Block& block : function.blocks) {
    for_each_target(block, [&](BlockId& target) { target = resolve(target); });
    const std::size_t end = terminator_index(block);
    if (end + 2 == block.code.size() && block.code[end].operands == block.code.back().operands) {
      block.code.erase(block.code.begin() + static_cast<std::ptrdiff_t>(end));
    }
  }
}

void join_chains(Function& function) {
  const FlowGraph graph(function);
  for (const BlockId block : graph.order()) {
    std::vector<Instruction>& code = function.blocks[block].code;
    while (!code.empty()) {
      const BlockId next = sole_target(function.blocks[block]);
      if (next == kNone || next == block || graph.predecessors(next).size() != 1) break;
      code.pop_back();
      std::vector<Instruction> tail = std::exchange(function.blocks[next].code, {});
      code.insert(code.end(), std::make_move_iterator(tail.begin()), std::make_move_iterator(tail.end()));
    }
  }
}

}  // namespace

void normalise(Function& function) {
  const auto count = static_cast<BlockId>(function.blocks.size());
  for (BlockId block = 0; block < count; ++block) {
    make_explicit(function, block, block + 1 < count ? block + 1 : kNone);
  }
  const BlockId start = split_off(function, {0, 0});
  for (ptx::Block& block : function.blocks) retarget(block, 0, start);
  Builder(function, 0).jump(start);

  skip_empty_blocks(function);
  join_chains(function);
  std::vector<BlockId> reachable = FlowGraph(function).order();
  std::ranges::sort(reachable);
  keep_blocks(function, reachable);
}

void normalise_functions(ptx::Module& module) {
  for (Function& function : module.functions) {
    if (function.is_defined()) normalise(function);
  }
}

}  // namespace longhaul::rewrite
