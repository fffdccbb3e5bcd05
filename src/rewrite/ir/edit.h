// Edits that several passes make.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

// Hands each instruction to `rewrite(builder, instruction)`, which appends whatever replaces it. Skips the
// blocks in which none is `wanted`.
template <class Filter, class Rewrite>
void rewrite_instructions(Function& function, const Filter& wanted, const Rewrite& rewrite) {
  const auto blocks = static_cast<BlockId>(function.blocks.size());
  for (BlockId block = 0; block < blocks; ++block) {
    if (std::none_of(function.blocks[block].code.begin(), function.blocks[block].code.end(), wanted))
      continue;
    std::vector<Instruction> code = std::exchange(function.blocks[block].code, {});
    function.blocks[block].code.reserve(code.size());
    Builder build(function, block);
    for (Instruction& instruction : code) rewrite(build, instruction);
  }
}

template <class Rewrite>
void rewrite_instructions(Function& function, const Rewrite& rewrite) {
  rewrite_instructions(function, [](const Instruction&) { return true; }, rewrite);
}

// Computes a symbol's 64-bit address into a register, or declines.
using AddressSource = std::function<std::optional<Value>(Builder&, const std::string&)>;

void replace_symbols(Function& function, const AddressSource& address_of);

struct Cut {
  BlockId before = 0;  // Left open.
  BlockId after = 0;   // Starts with the instruction at the position.
};

// `positions` ascend.
std::vector<Cut> cut_blocks(Function& function, const std::vector<Position>& positions);

struct Case {
  std::uint32_t least = 0;  // Taken from this value up to the next case's.
  BlockId target = 0;
};

// Ends the builder's block with a binary search of `cases`, which ascend.
void switch_on(Builder& build, const Value& value, const std::vector<Case>& cases);

bool converts_parameter_address(const Instruction& instruction);

ptx::Variable byte_array(std::string name, Space space, std::uint64_t bytes, std::uint32_t alignment);

}  // namespace longhaul::rewrite
