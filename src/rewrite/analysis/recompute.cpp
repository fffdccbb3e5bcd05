#include "rewrite/analysis/recompute.h"

#include <algorithm>
#include <numeric>

#include "ptx/instructions.h"
#include "rewrite/analysis/simple_loop.h"

namespace longhaul::rewrite {
namespace {

constexpr int kLongestRecomputation = 40;
constexpr std::size_t kMostBlocksSearched = 64;

}  // namespace

Recomputer::Recomputer(const Function& function, const FlowGraph& graph)
    : function_(function), graph_(graph), first_write_(function.registers.size() + 1) {
  std::vector<std::pair<RegisterId, Position>> found;
  for (const BlockId block : graph.order()) {
    const std::vector<Instruction>& code = function.blocks[block].code;
    for (std::size_t index = 0; index < code.size(); ++index) {
      ptx::for_each_written(code[index], ptx::semantics_of(code[index]), [&](RegisterId id) {
        found.emplace_back(id, Position{block, index});
        ++first_write_[id];
      });
    }
  }
  std::partial_sum(first_write_.begin(), first_write_.end(), first_write_.begin());
  writes_.resize(found.size());
  for (std::size_t i = found.size(); i-- > 0;) writes_[--first_write_[found[i].first]] = found[i].second;
}

std::optional<Position> Recomputer::last_write(RegisterId id, Position before) const {
  const std::span<const Position> writes = writes_of(id);
  const auto place = [&](Position each) { return std::pair(graph_.rank(each.block), each.index); };
  const auto next = std::ranges::lower_bound(writes, place(before), {}, place);
  if (next == writes.begin() || (next - 1)->block != before.block) return std::nullopt;
  return *(next - 1);
}

std::optional<Position> Recomputer::sole_reaching_write(RegisterId id, Position position) const {
  const std::span<const Position> writes = writes_of(id);
  if (writes.size() == 1) return writes[0];
  std::optional<Position> found;
  std::vector<Position> ends = {position};
  for (std::size_t next = 0; next < ends.size(); ++next) {
    const Position end = ends[next];
    if (const std::optional<Position> last = last_write(id, end)) {
      if (found) return std::nullopt;
      found = last;
      continue;
    }
    for (const BlockId source : graph_.predecessors(end.block)) {
      if (std::none_of(ends.begin() + 1, ends.end(), [&](Position seen) { return seen.block == source; }))
        ends.push_back({source, function_.blocks[source].code.size()});
      if (ends.size() > kMostBlocksSearched) return std::nullopt;
    }
  }
  return found;
}

// Floating-point instructions are never repeated, since a second use of a product could change what ptxas
// fuses.
bool Recomputer::is_repeatable(const Instruction& instruction) const {
  if (instruction.guard) return false;
  const Type type = ptx::type_of(instruction).value_or(Type::F32);
  if (ptx::is_float(type)) return false;
  if (instruction.opcode == "ld") {
    // A load is repeated only from a fixed offset in a constant or a parameter, where it cannot fault.
    const Operand* variable = instruction.operands[1].elements.data();
    for (int hops = 0;
         hops < 4 && variable->is(Operand::Kind::Register) && writes_of(variable->id).size() == 1; ++hops) {
      const Instruction& write = at(writes_of(variable->id)[0]);
      if (write.opcode == "mov" || (write.opcode == "add" && write.operands[2].is(Operand::Kind::Integer)))
        variable = &write.operands[1];
    }
    return variable->is(Operand::Kind::Symbol) &&
           (instruction.has("const") ||
            std::ranges::count(function_.signature.parameters, variable->name, &ptx::Variable::name) != 0);
  }
  const ptx::Semantics semantics = ptx::semantics_of(instruction);
  if (semantics.reads_carry || semantics.writes_carry) return false;
  // A division of more than 32 bits is not repeated, because ptxas compiles it to a call.
  const bool divides =
      (instruction.opcode == "div" || instruction.opcode == "rem") && ptx::size_of(type) <= 4;
  return semantics.pure || divides;
}

bool Recomputer::fits(const Reading& reading, int& instructions_left) const {
  const Operand& operand = reading.operand;
  if (operand.is(Operand::Kind::Special)) {
    return ptx::classify_special(operand.name) == ptx::SpecialRegister::Stable ||
           operand.name.starts_with("%ctaid") || operand.name.starts_with("%nctaid");
  }
  const auto all_fit = [&](auto first, auto last, Position position) {
    return std::all_of(first, last,
                       [&](const Operand& each) { return fits({each, position}, instructions_left); });
  };
  if (!operand.is(Operand::Kind::Register))
    return all_fit(operand.elements.begin(), operand.elements.end(), reading.position);
  const std::optional<Position> write = sole_reaching_write(operand.id, reading.position);
  if (!write || --instructions_left < 0 || !is_repeatable(at(*write))) return false;
  return all_fit(at(*write).operands.begin() + 1, at(*write).operands.end(), *write);
}

bool Recomputer::can_recompute(const Reading& reading) const {
  int instructions_left = kLongestRecomputation;
  return fits(reading, instructions_left);
}

Operand Recomputer::recompute(Builder& build, const Reading& reading) const {
  Operand result = reading.operand;
  ptx::for_each_operand(result, [&](Operand& part) {
    if (!part.is(Operand::Kind::Register)) return;
    const Position write = sole_reaching_write(part.id, reading.position).value_or(Position{});
    Instruction copy = at(write);
    for (std::size_t i = 1; i < copy.operands.size(); ++i)
      copy.operands[i] = recompute(build, {copy.operands[i], write});
    const RegisterId wanted = part.id;
    ptx::for_each_written(copy, ptx::semantics_of(copy), [&](RegisterId& id) {
      const RegisterId fresh = build.fresh(function_.registers[id]).id();
      if (id == wanted) part.id = fresh;
      id = fresh;
    });
    build.append(std::move(copy));
  });
  return result;
}

}  // namespace longhaul::rewrite
