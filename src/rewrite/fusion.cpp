#include "rewrite/fusion.h"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/extract.h"
#include "rewrite/liveness.h"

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

bool is_product(const Instruction& instruction) {
  return (instruction.opcode == "mul" || instruction.opcode == "div") && is_unrounded(instruction) &&
         !instruction.guard && instruction.operands[0].is(Operand::Kind::Register);
}

bool is_sum(const Instruction& instruction) {
  return (instruction.opcode == "add" || instruction.opcode == "sub") && is_unrounded(instruction);
}

bool forwards(const Instruction& instruction) {
  return (instruction.opcode == "mov" || (instruction.opcode == "neg" && is_floating(instruction))) &&
         !instruction.guard && instruction.operands[0].is(Operand::Kind::Register) &&
         instruction.operands[1].is(Operand::Kind::Register);
}

enum class EndsBlock : std::uint8_t { No, Perhaps, Yes };

EndsBlock ends_block_for_ptxas(const Instruction& instruction) {
  const std::string& opcode = instruction.opcode;
  if (opcode == "call") return EndsBlock::Yes;
  if (opcode == "div" || opcode == "rem" || opcode == "sqrt" || opcode == "rcp") {
    if (is_floating(instruction) && is_unrounded(instruction)) return EndsBlock::No;
    const bool by_register = instruction.operands.back().is(Operand::Kind::Register);
    return is_floating(instruction) && by_register ? EndsBlock::Yes : EndsBlock::Perhaps;
  }
  return instruction.guard ? EndsBlock::Perhaps : EndsBlock::No;
}

struct Product {
  struct Sum {
    std::size_t index = 0;
    std::size_t operand = 0;
    bool negated = false;
  };

  std::size_t index = 0;
  std::vector<Sum> sums;
  bool has_other_use = false;
  std::vector<RegisterId> holders_at_end;
};

std::vector<Product> trace_products(std::span<const Instruction> code) {
  struct Holder {
    std::size_t product;
    bool negated;
  };
  std::vector<Product> products;
  std::unordered_map<RegisterId, Holder> holders;
  for (std::size_t index = 0; index < code.size(); ++index) {
    const Instruction& instruction = code[index];
    std::optional<Holder> result;
    if (!holders.empty()) {
      const ptx::Semantics semantics = ptx::semantics_of(instruction);
      const auto note_use = [&](RegisterId id, std::size_t operand) {
        const auto held = holders.find(id);
        if (held == holders.end()) return;
        const auto [product, negated] = held->second;
        if (operand != 0 && is_sum(instruction)) {
          products[product].sums.push_back({index, operand, negated});
        } else if (operand != 0 && forwards(instruction)) {
          result = Holder{product, negated != (instruction.opcode == "neg")};
        } else {
          products[product].has_other_use = true;
        }
      };
      for (std::size_t i = semantics.writes_first_operand ? 1 : 0; i < instruction.operands.size(); ++i) {
        ptx::for_each_operand(instruction.operands[i], [&](const Operand& part) {
          if (part.is(Operand::Kind::Register)) note_use(part.id, i);
        });
      }
      ptx::for_each_written(instruction, semantics, [&](RegisterId id) {
        if (instruction.guard) note_use(id, 0);
        holders.erase(id);
      });
    }
    if (is_product(instruction)) {
      result = Holder{products.size(), false};
      products.push_back({.index = index});
    }
    if (result) holders[instruction.operands[0].id] = *result;
  }
  for (const auto& [id, holder] : holders) products[holder.product].holders_at_end.push_back(id);
  return products;
}

EndsBlock strongest_end(std::span<const Instruction> code, const Product& product) {
  EndsBlock strongest = EndsBlock::No;
  for (std::size_t index = product.index + 1; !product.sums.empty() && index < product.sums.back().index;
       ++index) {
    strongest = std::max(strongest, ends_block_for_ptxas(code[index]));
  }
  return strongest;
}

// Works out liveness only if some product makes it matter.
class Escapes {
 public:
  explicit Escapes(const Function& function) : function_(function) {}

  bool from(BlockId block, const Product& product) {
    if (product.holders_at_end.empty()) return false;
    if (!graph_) graph_.emplace(function_);
    if (!liveness_) liveness_.emplace(function_, *graph_);
    for (const BlockId next : graph_->successors(block)) {
      for (const RegisterId id : product.holders_at_end) {
        if (contains(liveness_->on_entry(next), id)) return true;
      }
    }
    return false;
  }

 private:
  const Function& function_;
  std::optional<FlowGraph> graph_;
  std::optional<Liveness> liveness_;
};

Refusal uncertain_fusion(const Instruction& product, std::string where, std::string cure) {
  return {"fused-arithmetic",
          "a floating-point product is added " + std::move(where) +
              ", where slicing could change how it is rounded",
          std::move(cure) + "write it with fmaf() or __fmul_rn(), or build with --fmad=false", product.line};
}

// The products of one block that ptxas fuses across one of its cuts.
Verdict<std::vector<Product>> fused_across(const Function& function, std::span<const Position> cuts,
                                           Escapes& escapes) {
  const std::vector<Instruction>& code = function.blocks[cuts[0].block].code;
  std::vector<Product> crossing;
  for (Product& product : trace_products(code)) {
    const auto cut = std::partition_point(cuts.begin(), cuts.end(),
                                          [&](Position at) { return at.index <= product.index; });
    if (product.has_other_use || product.sums.empty() || cut == cuts.end() ||
        product.sums.back().index < cut->index)
      continue;
    const EndsBlock end = strongest_end(code, product);
    if (end == EndsBlock::Yes || escapes.from(cut->block, product)) continue;
    if (end == EndsBlock::Perhaps) {
      return tl::unexpected(uncertain_fusion(
          code[product.index], "after both a safepoint and a division or predicated instruction", ""));
    }
    std::erase_if(product.sums, [&](const Product::Sum& sum) { return sum.index < cut->index; });
    crossing.push_back(std::move(product));
  }
  return crossing;
}

// Rebuilds one block as a chain, and appends its cuts.
void cut_block(Function& function, std::span<const Position> positions, const std::vector<Product>& crossing,
               std::vector<Cut>& cuts) {
  std::map<std::size_t, const Product*> product_at;
  for (const Product& product : crossing) product_at[product.index] = &product;
  std::multimap<std::size_t, std::pair<Product::Sum, Instruction>> repeats;

  Builder build(function, positions[0].block);
  std::vector<Instruction> code = std::exchange(function.blocks[build.block()].code, {});
  auto position = positions.begin();
  for (std::size_t index = 0; index < code.size(); ++index) {
    for (; position != positions.end() && position->index == index; ++position) {
      cuts.push_back({build.block(), build.new_block()});
      build.move_to(cuts.back().after);
    }
    for (auto [each, end] = repeats.equal_range(index); each != end; ++each) {
      auto& [sum, product] = each->second;
      const Value value = build.fresh(function.registers[product.operands[0].id]);
      product.operands[0] = code[index].operands[sum.operand] = value.operand;
      const std::string type = product.modifiers.back();
      build.append(std::move(product));
      if (sum.negated) build.emit("neg", {type}, {value.operand, value.operand});
    }
    if (const auto found = product_at.find(index); found != product_at.end()) {
      Instruction product = code[index];
      for (Operand& factor : std::span(product.operands).subspan(1)) {
        if (factor.is(Operand::Kind::Register)) factor = build.copy(build.value_of(factor.id)).operand;
      }
      for (const Product::Sum& sum : found->second->sums) repeats.emplace(sum.index, std::pair(sum, product));
    }
    build.append(std::move(code[index]));
  }
}

void pin(Instruction& product) {
  if (product.opcode == "mul") product.modifiers.insert(product.modifiers.begin(), "rn");
}

}  // namespace

Verdict<std::vector<Cut>> cut_blocks(Function& function, const std::vector<Position>& positions) {
  std::vector<std::pair<std::span<const Position>, std::vector<Product>>> work;
  Escapes escapes(function);
  for (auto first = positions.begin(); first != positions.end();) {
    const auto last =
        std::find_if(first, positions.end(), [&](Position at) { return at.block != first->block; });
    Verdict<std::vector<Product>> crossing = fused_across(function, {first, last}, escapes);
    if (!crossing) return tl::unexpected(crossing.error());
    work.emplace_back(std::span(first, last), std::move(*crossing));
    first = last;
  }
  std::vector<Cut> cuts;
  for (const auto& [in_block, crossing] : work) cut_block(function, in_block, crossing, cuts);
  return cuts;
}

void pin_products_at_calls(Function& function) {
  const FlowGraph graph(function);
  const LoopForest forest(graph);
  Escapes escapes(function);
  for (const BlockId block : graph.order()) {
    std::vector<Instruction>& code = function.blocks[block].code;
    for (const Product& product : trace_products(code)) {
      // Constant arguments may fold an inlined function's branches, and so join its blocks.
      const bool leaves_block =
          !function.is_kernel && forest.innermost(block) == kNone && escapes.from(block, product);
      const bool is_result =
          std::ranges::any_of(function.signature.results, [&](const ptx::Variable& result) {
            return result.space == Space::Reg &&
                   std::ranges::count(product.holders_at_end, result.register_id) != 0;
          });
      if (product.has_other_use || leaves_block || is_result ||
          strongest_end(code, product) == EndsBlock::Yes) {
        pin(code[product.index]);
      }
    }
  }
}

void pin_all_products(Function& function) {
  for_each_instruction(function, [](Instruction& instruction) {
    const bool fusible = instruction.opcode == "mul" ? is_unrounded(instruction) : is_sum(instruction);
    if (fusible) instruction.modifiers.insert(instruction.modifiers.begin(), "rn");
  });
}

Verdict<void> check_carried_products(const Function& function, const Loop& loop) {
  std::vector<Instruction> twice;
  for (int copy = 0; copy < 2; ++copy) {
    for (const BlockId block : loop.blocks) {
      const std::vector<Instruction>& code = function.blocks[block].code;
      twice.insert(twice.end(), code.begin(), code.end());
    }
  }
  const std::size_t second = twice.size() / 2;
  for (const Product& product : trace_products(twice)) {
    if (product.index < second && !product.has_other_use && !product.sums.empty() &&
        product.sums.back().index >= second) {
      return tl::unexpected(uncertain_fusion(twice[product.index], "in the next iteration of a short loop",
                                             "put `#pragma unroll 1` on the loop, "));
    }
  }
  return {};
}

}  // namespace longhaul::rewrite
