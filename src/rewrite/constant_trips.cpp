#include "rewrite/constant_trips.h"

#include <algorithm>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

using Known = std::optional<std::uint64_t>;

constexpr int kMostBlocksBack = 16;
constexpr std::size_t kMostRegistersFollowed = 32;

// The constant that `operand` holds at the end of `block`, looking back along blocks with one way in.
Known constant_after(const SimpleLoop& loop, BlockId block, Operand operand) {
  for (int hops = 0; hops < kMostBlocksBack; ++hops) {
    const std::vector<Instruction>& code = loop.function().blocks[block].code;
    for (std::size_t index = code.size(); index-- > 0 && is_plain_register(operand);) {
      const Instruction& instruction = code[index];
      bool writes = false;
      ptx::for_each_written(instruction, ptx::semantics_of(instruction),
                            [&](RegisterId id) { writes = writes || id == operand.id; });
      if (!writes) continue;
      if (instruction.opcode != "mov" || instruction.guard || instruction.operands[0] != operand)
        return std::nullopt;
      operand = instruction.operands[1];
    }
    if (operand.is(Operand::Kind::Integer)) return static_cast<std::uint64_t>(operand.value);
    if (!is_plain_register(operand) || loop.graph().predecessors(block).size() != 1) break;
    block = loop.graph().predecessors(block)[0];
  }
  return std::nullopt;
}

std::uint64_t extended(std::uint64_t value, Type type) {
  if (ptx::is_signed(type)) return static_cast<std::uint64_t>(sign_extend(value, type));
  return value & (~0ULL >> (64 - (8 * ptx::size_of(type))));
}

Known fold_comparison(std::string_view relation, Type type, std::uint64_t a, std::uint64_t b) {
  const bool less =
      ptx::is_signed(type) ? static_cast<std::int64_t>(a) < static_cast<std::int64_t>(b) : a < b;
  if (relation == "eq" || relation == "ne") return (a == b) == (relation == "eq");
  if (relation == "lt" || relation == "ge") return less == (relation == "lt");
  if (relation == "le" || relation == "gt") return (less || a == b) == (relation == "le");
  return std::nullopt;
}

Known fold_integers(const Instruction& instruction, Type type, std::uint64_t a, std::uint64_t b) {
  const std::string& opcode = instruction.opcode;
  if (instruction.modifiers.size() == 2) {
    if (opcode == "setp")
      return fold_comparison(instruction.modifiers[0], type, extended(a, type), extended(b, type));
    if (opcode == "mul" && instruction.has("lo")) return a * b;
    const std::optional<Type> to = ptx::type_named(instruction.modifiers[0]);
    return opcode == "cvt" && to && is_integer_type(to) ? Known(extended(extended(a, type), *to))
                                                        : std::nullopt;
  }
  if (opcode == "mov") return a;
  if (opcode == "add") return a + b;
  if (opcode == "sub") return a - b;
  if (opcode == "and") return a & b;
  if (b >= 8ULL * ptx::size_of(type)) return std::nullopt;
  if (opcode == "shl") return a << b;
  if (opcode != "shr") return std::nullopt;
  return ptx::is_signed(type) ? static_cast<std::uint64_t>(sign_extend(a, type) >> b)
                              : extended(a, type) >> b;
}

Known fold(const Instruction& instruction, const std::unordered_map<RegisterId, Known>& values) {
  const std::vector<Operand>& operands = instruction.operands;
  if (operands.size() < 2 || operands.size() > 3 || instruction.modifiers.size() > 2 ||
      !is_plain_register(operands[0]))
    return std::nullopt;
  const auto input = [&](const Operand& operand) -> Known {
    if (operand.is(Operand::Kind::Integer)) return static_cast<std::uint64_t>(operand.value);
    return is_plain_register(operand) ? values.at(operand.id) : std::nullopt;
  };
  const Known a = input(operands[1]);
  const Known b = input(operands.back());
  const std::optional<Type> type = ptx::type_of(instruction);
  if (type == Type::Pred) {
    // One side can end the loop whatever the other is.
    if (instruction.opcode == "and" && (a == 0 || b == 0)) return 0;
    if (instruction.opcode == "or" && (a == 1 || b == 1)) return 1;
  }
  return a && b && type && is_integer_type(type) ? fold_integers(instruction, *type, *a, *b) : std::nullopt;
}

}  // namespace

std::optional<std::uint64_t> constant_trips(const SimpleLoop& loop, std::uint64_t limit) {
  const std::vector<BlockId>& sources = loop.graph().predecessors(loop.header());
  if (sources.size() != 2 || limit == 0) return std::nullopt;
  const BlockId entry = sources[sources[0] == loop.latch() ? 1 : 0];

  std::unordered_map<RegisterId, Known> values;
  std::vector<std::pair<Position, RegisterId>> steps;
  for (std::vector<RegisterId> pending = {loop.condition().predicate}; !pending.empty();) {
    const RegisterId id = pending.back();
    pending.pop_back();
    if (!values.try_emplace(id).second) continue;
    const std::optional<Position> written = loop.sole_write(id);
    if (loop.writes(id) && (!written || values.size() > kMostRegistersFollowed)) continue;
    values[id] = constant_after(loop, entry, register_operand(id));
    if (!written) continue;
    steps.emplace_back(*written, id);
    ptx::for_each_read(loop.at(*written), ptx::semantics_of(loop.at(*written)),
                       [&](RegisterId read) { pending.push_back(read); });
  }
  std::ranges::sort(steps, [&](const auto& a, const auto& b) { return loop.precedes(a.first, b.first); });

  for (std::uint64_t trips = 1; trips <= limit; ++trips) {
    for (const auto& [position, id] : steps) values[id] = fold(loop.at(position), values);
    const Known condition = values[loop.condition().predicate];
    if (condition && (*condition != 0) == loop.condition().negated) return trips;
  }
  return std::nullopt;
}

}  // namespace longhaul::rewrite
