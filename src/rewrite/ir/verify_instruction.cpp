#include "rewrite/ir/verify_instruction.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <unordered_map>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

using Kind = Operand::Kind;

// Each letter stands for an operand: `t` has the instruction's type, `w` is at least as wide as that type,
// `p` is a predicate, `u` has 32 bits, `a` is an address, `l` is a label, and `.` is anything. Operands after
// `|` may be left out.
std::string_view operand_pattern(std::string_view opcode) {
  static const std::unordered_map<std::string_view, std::string_view> kPatterns = {
      {"add", "ttt"},    {"sub", "ttt"},     {"div", "ttt"},      {"rem", "ttt"},     {"min", "ttt|t"},
      {"max", "ttt|t"},  {"and", "ttt"},     {"or", "ttt"},       {"xor", "ttt"},     {"not", "tt"},
      {"neg", "tt"},     {"mov", "tt"},      {"mul", ".tt"},      {"mad", ".tt."},    {"fma", "tttt"},
      {"shl", "ttu"},    {"shr", "ttu"},     {"popc", "ut"},      {"setp", "ptt|p"},  {"selp", "tttp"},
      {"cvt", "..|.."},  {"ld", "wa|."},     {"st", "aw|."},      {"atom", "tat|.."}, {"red", "at|."},
      {"vote", "tp|u"},  {"shfl", "tt..|u"}, {"activemask", "t"}, {"bra", "l"},       {"brx", "u."},
      {"call", "...|."}, {"ret", "|"},       {"exit", "|"},       {"trap", "|"}};
  const auto found = kPatterns.find(opcode);
  return found == kPatterns.end() ? "" : found->second;
}

// Returns the instruction's type, unless it names none or several.
std::optional<Type> sole_type(const Instruction& instruction) {
  std::optional<Type> sole;
  for (const std::string& modifier : instruction.modifiers) {
    const std::optional<Type> type = ptx::type_named(modifier);
    if (type && sole) return std::nullopt;
    if (type) sole = type;
  }
  return sole;
}

bool has_width(Type held, Type wanted) {
  return (held == Type::Pred) == (wanted == Type::Pred) && ptx::size_of(held) == ptx::size_of(wanted);
}

bool fits(const Function& function, const Operand& operand, char letter, std::optional<Type> type) {
  if (letter == 'a') return operand.is(Kind::Address);
  if (letter == 'l') return operand.is(Kind::Label);
  if (operand.is(Kind::Address) || operand.is(Kind::Label)) return false;
  // A name on a register selects a part of it.
  if (!operand.is(Kind::Register) || !operand.name.empty()) return true;
  const Type held = function.registers[operand.id];
  if (letter == 'p') return held == Type::Pred;
  if (letter == 'u') return has_width(held, Type::U32);
  if (letter == 't') return !type || has_width(held, *type);
  return letter != 'w' || !type || (held != Type::Pred && ptx::size_of(held) >= ptx::size_of(*type));
}

Result<void> verify_pattern(const Function& function, const Instruction& instruction) {
  const std::string_view pattern = operand_pattern(instruction.opcode);
  if (pattern.empty()) return {};
  const std::size_t least = std::min(pattern.find('|'), pattern.size());
  const std::size_t most = least == pattern.size() ? least : pattern.size() - 1;
  const std::size_t count = instruction.operands.size();
  if (count < least || count > most) return fail("it has the wrong number of operands");
  const std::optional<Type> type = sole_type(instruction);
  for (std::size_t i = 0; i < count; ++i) {
    if (!fits(function, instruction.operands[i], pattern[i < least ? i : i + 1], type))
      return fail("operand {} has the wrong kind or type", i + 1);
  }
  return {};
}

Result<void> verify_reference(const Function& function, const Instruction& instruction,
                              const Operand& operand) {
  if (operand.is(Kind::Register) && operand.id >= function.registers.size())
    return fail("register {} is not declared", operand.id);
  if (operand.is(Kind::Label) && operand.id >= function.blocks.size())
    return fail("block {} does not exist", operand.id);
  if (operand.is(Kind::Label) && !ptx::ends_block(instruction)) return fail("only a branch may name a block");
  if ((operand.is(Kind::Address) || operand.is(Kind::Vector)) && operand.elements.empty())
    return fail("an address or a vector is empty");
  for (const Operand& element : operand.elements) {
    if (auto checked = verify_reference(function, instruction, element); !checked) return checked;
  }
  return {};
}

bool can_be_written(const Operand& operand) {
  const bool is_group = operand.is(Kind::Vector) || operand.is(Kind::Pair) || operand.is(Kind::List);
  return is_group || operand.is(Kind::Register) || operand.is(Kind::Sink);
}

}  // namespace

Result<void> verify_references(const Function& function, const Instruction& instruction) {
  if (const auto& guard = instruction.guard) {
    if (guard->predicate >= function.registers.size() || function.registers[guard->predicate] != Type::Pred)
      return fail("its guard is not a predicate register");
  }
  for (const Operand& operand : instruction.operands) {
    if (auto checked = verify_reference(function, instruction, operand); !checked) return checked;
  }
  return {};
}

Result<void> verify_operands(const Function& function, const Instruction& instruction) {
  const ptx::Semantics semantics = ptx::semantics_of(instruction);
  if (!semantics.known) return fail("the instruction is unknown");
  if (auto checked = verify_pattern(function, instruction); !checked) return checked;
  const std::vector<Operand>& operands = instruction.operands;
  if (semantics.writes_first_operand && (operands.empty() || !can_be_written(operands[0])))
    return fail("its result does not go to a register");
  return {};
}

}  // namespace longhaul::rewrite
