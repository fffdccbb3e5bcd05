#include "rewrite/ir/edit.h"

#include <span>

#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

void search_cases(Builder& build, const Value& value, std::span<const Case> cases) {
  if (cases.size() == 1) {
    build.jump(cases[0].target);
    return;
  }
  const std::span<const Case> lower = cases.first(cases.size() / 2);
  const std::span<const Case> upper = cases.subspan(lower.size());
  const BlockId above = build.new_block();
  build.jump_if(build.compare("ge", value, upper[0].least), above);
  search_cases(build, value, lower);
  build.move_to(above);
  search_cases(build, value, upper);
}

}  // namespace

void replace_symbols(Function& function, const AddressSource& address_of) {
  rewrite_instructions(function, [&](Builder& build, Instruction& instruction) {
    const bool moves_low_half =
        instruction.opcode == "mov" && (instruction.has("u32") || instruction.has("b32"));
    const auto replace = [&](Operand& symbol) {
      std::optional<Value> address = address_of(build, symbol.name);
      if (!address) return;
      if (symbol.value != 0) address = build.add(*address, symbol.value);
      symbol = (moves_low_half ? build.convert(Type::U32, *address) : *address).operand;
    };
    if (instruction.opcode != "call") for_each_operand_of(instruction, Operand::Kind::Symbol, replace);
    build.append(std::move(instruction));
  });
}

std::vector<Cut> cut_blocks(Function& function, const std::vector<Position>& positions) {
  std::vector<Cut> cuts(positions.size());
  for (std::size_t i = positions.size(); i-- > 0;) {
    cuts[i] = {positions[i].block, split_off(function, positions[i])};
    if (i + 1 < cuts.size() && positions[i + 1].block == positions[i].block)
      cuts[i + 1].before = cuts[i].after;
  }
  return cuts;
}

void switch_on(Builder& build, const Value& value, const std::vector<Case>& cases) {
  search_cases(build, value, cases);
}

void replace_condition(Function& function, BlockId block,
                       const std::function<Value(Builder&, const Value&)>& decide) {
  std::vector<Instruction>& code = function.blocks[block].code;
  const std::vector<Instruction> ending(code.end() - 2, code.end());
  code.resize(code.size() - 2);
  Builder build(function, block);
  const Value condition = build.value_of(ending[0].guard.value_or(ptx::Guard{}).predicate);
  build.branch(decide(build, condition), ending[0].operands[0].id, ending[1].operands[0].id);
}

bool converts_parameter_address(const Instruction& instruction) {
  return std::string_view(instruction.opcode) == "cvta" &&
         (instruction.has("param") || instruction.has("param::entry"));
}

ptx::Variable byte_array(std::string name, Space space, std::uint64_t bytes, std::uint32_t alignment) {
  return {.name = std::move(name), .space = space, .alignment = alignment, .length = bytes};
}

}  // namespace longhaul::rewrite
