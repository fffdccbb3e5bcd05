#include "rewrite/analysis/products.h"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

bool is_floating(const Instruction& instruction) {
  if (instruction.modifiers.empty()) return false;
  const std::string& type = instruction.modifiers.back();
  return type.starts_with("f16") || type.starts_with("f32") || type == "f64" || type.starts_with("bf16");
}

bool is_unrounded(const Instruction& instruction) {
  return is_floating(instruction) && !instruction.has("rn") && !instruction.has("rz") &&
         !instruction.has("rm") && !instruction.has("rp");
}

bool forwards(const Instruction& instruction) {
  return (instruction.opcode == "mov" || (instruction.opcode == "neg" && is_floating(instruction))) &&
         instruction.operands[0].is(Operand::Kind::Register) &&
         instruction.operands[1].is(Operand::Kind::Register);
}

bool may_pass_on(const Instruction& instruction) {
  const auto is_one = [](const Operand& factor) {
    const auto magnitude = static_cast<std::uint64_t>(factor.value)
                           << (factor.is(Operand::Kind::Float32) ? 33 : 1);
    return magnitude == (factor.is(Operand::Kind::Float32) ? 0x7fULL << 56 : 0x3ffULL << 53);
  };
  return (instruction.opcode == "st" && instruction.has("local")) ||
         (instruction.opcode == "mov" && instruction.operands[1].is(Operand::Kind::Vector)) ||
         (instruction.opcode == "mul" && std::ranges::any_of(instruction.operands, is_one));
}

class Tracer {
 public:
  Tracer(const Function& function, const FlowGraph& graph)
      : function_(function), graph_(graph), liveness_(function, graph), indexes_(graph.size()) {}

  Product trace(Position position) {
    product_ = {.position = position, .is_sole_source = !at(position).guard};
    entered_.clear();
    left_.clear();
    copies_.clear();
    pending_ = {{{position.block, position.index + 1}, at(position).operands[0].id, false}};
    while (!pending_.empty()) {
      const Holder holder = pending_.back();
      pending_.pop_back();
      follow(holder);
    }
    for (const auto& [block, id] : entered_) {
      product_.blocks_entered.push_back(block);
      for (const BlockId source : graph_.predecessors(block)) {
        product_.is_sole_source = product_.is_sole_source && left_.contains({source, id});
      }
    }
    return std::move(product_);
  }

 private:
  struct Holder {
    Position from;
    RegisterId id = 0;
    bool negated = false;
  };

  // A BlockIndex lists the instructions of a block that mention each register, call or synchronise, so that
  // following a register can skip the rest.
  struct BlockIndex {
    std::unordered_map<RegisterId, std::vector<std::size_t>> mentions;
    std::vector<std::size_t> calls;
    std::vector<std::size_t> synchronisations;
  };

  const Instruction& at(Position position) const {
    return function_.blocks[position.block].code[position.index];
  }

  BlockIndex& index_of(BlockId block) {
    std::optional<BlockIndex>& cached = indexes_[block];
    if (cached) return *cached;
    BlockIndex& built = cached.emplace();
    for (std::size_t index = 0; index < function_.blocks[block].code.size(); ++index) {
      const Instruction& instruction = at({block, index});
      const ptx::Semantics semantics = ptx::semantics_of(instruction);
      const auto mention = [&](RegisterId id) {
        std::vector<std::size_t>& places = built.mentions[id];
        if (places.empty() || places.back() != index) places.push_back(index);
      };
      ptx::for_each_read(instruction, semantics, mention);
      ptx::for_each_written(instruction, semantics, mention);
      if (instruction.opcode == "call") built.calls.push_back(index);
      if (semantics.synchronises != ptx::Synchronises::Nothing) built.synchronisations.push_back(index);
    }
    return built;
  }

  void note_span(Position from, std::size_t end) {
    const auto within = [&](const std::vector<std::size_t>& places) {
      const auto first = std::ranges::lower_bound(places, from.index);
      return first != places.end() && *first < end;
    };
    const BlockIndex& index = index_of(from.block);
    product_.outlives_call = product_.outlives_call || within(index.calls);
    product_.outlives_synchronisation = product_.outlives_synchronisation || within(index.synchronisations);
  }

  void note_use(const Holder& holder, Position use, std::size_t operand) {
    const Instruction& instruction = at(use);
    note_span(holder.from, use.index);
    if (is_sum(instruction)) {
      product_.sums.push_back({use, operand, holder.negated});
    } else if (!forwards(instruction)) {
      product_.has_other_use = true;
      product_.may_hide_sums = product_.may_hide_sums || may_pass_on(instruction);

      product_.is_passed = product_.is_passed || instruction.opcode == "call" ||
                           (instruction.opcode == "st" && instruction.has("param"));
    } else if (copies_.emplace(use.block, use.index).second) {
      product_.is_sole_source = product_.is_sole_source && !instruction.guard;
      pending_.push_back({{use.block, use.index + 1},
                          instruction.operands[0].id,
                          holder.negated != (instruction.opcode == "neg")});
    }
  }

  void follow(const Holder& holder) {
    const BlockId block = holder.from.block;
    const std::vector<std::size_t>& places = index_of(block).mentions[holder.id];
    for (auto place = std::ranges::lower_bound(places, holder.from.index); place != places.end(); ++place) {
      const Instruction& instruction = at({block, *place});
      bool written = false;
      for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
        ptx::for_each_operand(instruction.operands[i], [&](const Operand& part) {
          if (!part.is(Operand::Kind::Register) || part.id != holder.id) return;
          if (i == 0 && ptx::semantics_of(instruction).writes_first_operand) {
            written = true;
          } else {
            note_use(holder, {block, *place}, i);
          }
        });
      }
      if (written && !instruction.guard) return;
      product_.is_sole_source = product_.is_sole_source && !written;
    }
    leave(holder);
  }

  void leave(const Holder& holder) {
    const BlockId block = holder.from.block;
    left_.emplace(block, holder.id);
    if (std::ranges::any_of(function_.signature.results, [&](const ptx::Variable& result) {
          return result.space == Space::Reg && result.register_id == holder.id;
        })) {
      product_.has_other_use = product_.is_passed = true;
    }
    for (const BlockId next : graph_.successors(block)) {
      if (!contains(liveness_.on_entry(next), holder.id)) continue;
      note_span(holder.from, function_.blocks[block].code.size());
      if (entered_.emplace(next, holder.id).second)
        pending_.push_back({{next, 0}, holder.id, holder.negated});
    }
  }

  const Function& function_;
  const FlowGraph& graph_;
  Liveness liveness_;
  std::vector<std::optional<BlockIndex>> indexes_;

  Product product_;
  std::vector<Holder> pending_;
  std::set<std::pair<BlockId, RegisterId>> entered_;
  std::set<std::pair<BlockId, RegisterId>> left_;
  std::set<std::pair<BlockId, std::size_t>> copies_;
};

}  // namespace

bool is_product(const Instruction& instruction) {
  return (instruction.opcode == "mul" || instruction.opcode == "div") && is_unrounded(instruction) &&
         instruction.operands[0].is(Operand::Kind::Register);
}

bool is_sum(const Instruction& instruction) {
  return (instruction.opcode == "add" || instruction.opcode == "sub") && is_unrounded(instruction);
}

std::vector<Product> find_products(const Function& function, const FlowGraph& graph) {
  std::vector<Product> products;
  std::optional<Tracer> tracer;
  for (const BlockId block : graph.order()) {
    for (std::size_t index = 0; index < function.blocks[block].code.size(); ++index) {
      if (!is_product(function.blocks[block].code[index])) continue;
      if (!tracer) tracer.emplace(function, graph);
      products.push_back(tracer->trace({block, index}));
    }
  }
  return products;
}

}  // namespace longhaul::rewrite
