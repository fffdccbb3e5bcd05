// These are the edits to a function that several passes share.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

// Replaces each instruction by whatever `rewrite(builder, instruction)` appends. A block is left as it is if
// `wanted` accepts none of its instructions.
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

// An AddressSource emits code that computes the named symbol's 64-bit address. It returns nothing to leave
// the symbol as it is.
using AddressSource = std::function<std::optional<Value>(Builder&, const std::string&)>;

// Replaces symbol operands, except those of calls, by the addresses that `address_of` computes.
void replace_symbols(Function& function, const AddressSource& address_of);

struct Cut {
  BlockId before = 0;  // This block holds the code before the cut. The caller must give it a terminator.
  BlockId after = 0;   // This block starts with the instruction at the cut.
};

// Splits blocks just before each of `positions`, which must be in ascending order.
std::vector<Cut> cut_blocks(Function& function, const std::vector<Position>& positions);

struct Case {
  std::uint32_t least = 0;  // The case covers the values from this one up to the next case's, exclusive.
  BlockId target = 0;
};

// Ends the builder's block with a binary search that jumps to the case for `value`. The cases must be in
// ascending order.
void switch_on(Builder& build, const Value& value, const std::vector<Case>& cases);

// The block must end in a two-way branch. This gives the branch the condition that `decide` builds from the
// old one.
void replace_condition(Function& function, BlockId block,
                       const std::function<Value(Builder&, const Value&)>& decide);

bool converts_parameter_address(const Instruction& instruction);

ptx::Variable byte_array(std::string name, Space space, std::uint64_t bytes, std::uint32_t alignment);

}  // namespace longhaul::rewrite
