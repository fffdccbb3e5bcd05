#include "ptx/labels.h"

#include <iterator>
#include <utility>

namespace longhaul::ptx::syntax {
namespace {

template <class Visitor>
void for_each_label(std::vector<Instruction>& code, const Visitor& visit) {
  for (Instruction& instruction : code) {
    if (!ends_block(instruction)) continue;
    for (Operand& operand : instruction.operands) {
      for_each_operand(operand, [&](Operand& part) {
        if (part.is(Operand::Kind::Label)) visit(part);
      });
    }
  }
}

}  // namespace

void Labels::close_scope() {
  const Scope& scope = scopes_.back();
  std::size_t kept = scope.first_unresolved;
  for (std::size_t i = kept; i < unresolved_.size(); ++i) {
    Use& use = uses_[unresolved_[i]];
    if (const auto found = scope.positions.find(use.name); found != scope.positions.end()) {
      use.position = found->second;
    } else if (scopes_.size() == 1) {
      fail_for_mistake(use.line, "the label " + cite(use.name) + " is not defined in this scope");
    } else {
      unresolved_[kept++] = unresolved_[i];
    }
  }
  unresolved_.resize(kept);
  scopes_.pop_back();
}

void Labels::define(const Token& name, std::size_t position) {
  if (!scopes_.back().positions.emplace(name.text, position).second) {
    fail_for_mistake(name.line, "the label " + cite(name.text) + " is defined twice in one scope");
  }
}

Operand Labels::use(std::string_view name, std::uint32_t line) {
  const auto id = static_cast<std::uint32_t>(uses_.size());
  uses_.push_back({std::string(name), line});
  unresolved_.push_back(id);
  return {.kind = Operand::Kind::Label, .id = id};
}

std::vector<Block> Labels::cut_into_blocks(std::vector<Instruction> code) const {
  std::vector<bool> starts_block(code.size() + 1);
  starts_block[0] = true;
  for_each_label(code, [&](const Operand& label) { starts_block[uses_[label.id].position] = true; });
  for (std::size_t i = 1; i < code.size(); ++i) {
    if (ends_block(code[i - 1])) starts_block[i] = true;
  }

  std::vector<std::size_t> starts;
  std::vector<BlockId> block_at(starts_block.size());
  for (std::size_t i = 0; i < starts_block.size(); ++i) {
    if (!starts_block[i]) continue;
    block_at[i] = static_cast<BlockId>(starts.size());
    starts.push_back(i);
  }
  for_each_label(code, [&](Operand& label) { label.id = block_at[uses_[label.id].position]; });

  std::vector<Block> blocks(starts.size());
  starts.push_back(code.size());
  const auto moving_from = [&](std::size_t i) { return std::make_move_iterator(code.data() + i); };
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    blocks[i].code.assign(moving_from(starts[i]), moving_from(starts[i + 1]));
  }
  return blocks;
}

}  // namespace longhaul::ptx::syntax
