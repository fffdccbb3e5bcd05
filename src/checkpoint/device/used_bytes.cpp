#include "checkpoint/device/used_bytes.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>

#include "ptx/instructions.h"
#include "rewrite/ir/extract.h"

namespace longhaul::checkpoint {
namespace {

using Kind = ptx::Operand::Kind;

// Returns the symbol or register that a plain load takes its address from, or null.
const ptx::Operand* base_of_load(const ptx::Instruction& instruction) {
  const auto& operands = instruction.operands;
  const bool is_plain = instruction.opcode == "ld" && ptx::type_of(instruction) && operands.size() == 2 &&
                        operands[1].elements.size() == 1;
  return is_plain ? operands[1].elements.data() : nullptr;
}

class UsedBytes {
 public:
  explicit UsedBytes(const ptx::Function& kernel)
      : parameters_(kernel.signature.parameters), layout_(ptx::lay_out(parameters_)), used_(layout_.bytes) {
    rewrite::for_each_instruction(kernel, [&](const ptx::Instruction& instruction) {
      rewrite::for_each_operand_of(instruction, Kind::Register,
                                   [&](const ptx::Operand& operand) { ++mentions_[operand.id]; });
      if (const auto* base = base_of_load(instruction); base && base->is(Kind::Register))
        loads_through_.emplace(base->id, &instruction);
    });
    rewrite::for_each_instruction(kernel, [&](const ptx::Instruction& instruction) {
      rewrite::for_each_operand_of(instruction, Kind::Symbol,
                                   [&](const ptx::Operand& symbol) { mark_use(instruction, symbol); });
    });
  }

  const std::vector<bool>& result() const { return used_; }

 private:
  void mark_use(const ptx::Instruction& instruction, const ptx::Operand& symbol) {
    const auto found = std::ranges::find(parameters_, symbol.name, &ptx::Variable::name);
    if (found == parameters_.end()) return;
    const std::int64_t start = layout_.offsets[found - parameters_.begin()];
    if (base_of_load(instruction) == &symbol) return mark_load(instruction, start + symbol.value);
    const ptx::Operand& target = instruction.operands.front();
    if (instruction.opcode != "mov" || !target.is(Kind::Register) ||
        &instruction.operands.back() != &symbol ||
        mentions_[target.id] != 1 + loads_through_.count(target.id)) {
      return mark(start, static_cast<std::int64_t>(found->bytes()));
    }
    const auto [first, last] = loads_through_.equal_range(target.id);
    for (auto load = first; load != last; ++load) mark_load(*load->second, start + symbol.value);
  }

  void mark_load(const ptx::Instruction& load, std::int64_t base) {
    const std::int64_t each = ptx::size_of(*ptx::type_of(load));
    const ptx::Operand& target = load.operands[0];
    std::int64_t at = base + load.operands[1].value;
    for (const ptx::Operand& part : target.elements.empty() ? std::vector{target} : target.elements) {
      const bool is_unused = part.is(Kind::Sink) || (part.is(Kind::Register) && mentions_[part.id] == 1);
      if (!is_unused) mark(at, each);
      at += each;
    }
  }

  void mark(std::int64_t first, std::int64_t count) {
    for (std::int64_t byte = std::max<std::int64_t>(first, 0);
         byte < first + count && byte < std::ssize(used_); ++byte) {
      used_[byte] = true;
    }
  }

  const std::vector<ptx::Variable>& parameters_;
  ptx::ParameterLayout layout_;
  std::vector<bool> used_;
  std::map<ptx::RegisterId, std::size_t> mentions_;
  std::multimap<ptx::RegisterId, const ptx::Instruction*> loads_through_;
};

}  // namespace

std::vector<bool> used_argument_bytes(const ptx::Function& kernel) { return UsedBytes(kernel).result(); }

}  // namespace longhaul::checkpoint
