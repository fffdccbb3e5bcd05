#include "rewrite/prepare/fusion.h"

#include <algorithm>
#include <map>
#include <span>

#include "ptx/instructions.h"
#include "rewrite/analysis/products.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// A Doubt is a product whose fusion the rewrite could change.
struct Doubt {
  std::size_t function = 0;
  Product product;
  // This is true if `fma` can express the fusion: if the product is fused at all, it is fused into every sum,
  // every time.
  bool can_be_written = false;
  // This is true if the oracle's answer about the product can be trusted.
  bool can_be_asked = false;
};

Instruction& instruction_at(ptx::Module& module, std::size_t function, Position position) {
  return module.functions[function].blocks[position.block].code[position.index];
}

// A rounding modifier on either the product or its sums prevents their fusion. Side says which gets it.
enum class Side : std::uint8_t { Product, Sums };

std::vector<Instruction*> rounding_points(ptx::Module& module, const Doubt& doubt, Side side) {
  Instruction& product = instruction_at(module, doubt.function, doubt.product.position);
  // A rounding modifier would change an approximate division, so its sums are rounded instead.
  if (side == Side::Product && product.opcode == "mul") return {&product};
  std::vector<Instruction*> sums;
  sums.reserve(doubt.product.sums.size());
  for (const Product::Sum& sum : doubt.product.sums)
    sums.push_back(&instruction_at(module, doubt.function, sum.position));
  return sums;
}

// Returns true if the product has sums both inside and outside a loop around it. Unrolling makes several
// copies of such a product, and only the last has the use after the loop, so they may be fused differently.
bool is_used_in_and_after_its_loop(const Product& product, const LoopForest& forest) {
  for (LoopId loop = forest.innermost(product.position.block); loop != kNone; loop = forest[loop].parent) {
    const auto is_inside = [&](const Product::Sum& sum) { return forest.contains(loop, sum.position.block); };
    if (std::ranges::any_of(product.sums, is_inside) && !std::ranges::all_of(product.sums, is_inside))
      return true;
  }
  return false;
}

// Returns true if the loop does not change the operand, looking through `mov` and `neg`.
bool is_invariant(const Function& function, const Loop& loop, const Operand& operand, int depth = 0) {
  constexpr int kDeepest = 4;
  bool invariant = true;
  for (const BlockId block : loop.blocks) {
    for (const Instruction& instruction : function.blocks[block].code) {
      ptx::for_each_written(instruction, ptx::semantics_of(instruction), [&](RegisterId id) {
        if (!operand.is(Operand::Kind::Register) || id != operand.id) return;
        const bool copies = (instruction.opcode == "mov" || instruction.opcode == "neg") && depth < kDeepest;
        invariant = invariant && copies && is_invariant(function, loop, instruction.operands[1], depth + 1);
      });
    }
  }
  return invariant;
}

// Returns true if a sum of the product is invariant in a loop that the product is outside of. ptxas may hoist
// such a sum and fuse it, unless it unrolls the loop first. That choice depends on code sizes, which differ
// in the oracle's trials. Compilers hoist such sums themselves, so their PTX has none.
bool has_invariant_sum(const Function& function, const Product& product, const LoopForest& forest) {
  return std::ranges::any_of(product.sums, [&](const Product::Sum& sum) {
    const LoopId loop = forest.innermost(sum.position.block);
    if (loop == kNone || forest.contains(loop, product.position.block)) return false;
    const Instruction& instruction = function.blocks[sum.position.block].code[sum.position.index];
    return is_invariant(function, forest[loop], instruction.operands[1]) &&
           is_invariant(function, forest[loop], instruction.operands[2]);
  });
}

// Returns the products in doubt. It also adds `.rn` to products that are passed to or from a call, so that
// inlining cannot make them fuse.
std::vector<Doubt> find_doubts(ptx::Module& module, const CallPlan& plan) {
  const auto is_moved = [&](const Function& function) {
    return plan.of(function.name).treatment != Treatment::Call;
  };
  const bool inlines = std::ranges::count_if(module.functions, is_moved) > 1;
  std::vector<Doubt> doubts;
  for (std::size_t index = 0; index < module.functions.size(); ++index) {
    if (!is_moved(module.functions[index])) continue;
    const std::optional<std::uint64_t> cost = plan.of(module.functions[index].name).cost;
    if (!inlines && cost && *cost <= kLongestUnpolled) continue;
    const FlowGraph graph(module.functions[index]);
    const LoopForest forest(graph);
    for (Product& product : find_products(module.functions[index], graph)) {
      Instruction& instruction = instruction_at(module, index, product.position);
      if (inlines && product.is_passed && instruction.opcode == "mul") {
        round_to_nearest(instruction);
        continue;
      }

      const bool disturbed = product.may_hide_sums || product.outlives_synchronisation ||
                             (inlines && product.outlives_call) || !product.blocks_entered.empty();
      if (!product.may_fuse() || !disturbed) continue;
      const bool can_be_written = instruction.opcode == "mul" && product.is_sole_source &&
                                  !product.has_other_use && !is_used_in_and_after_its_loop(product, forest);
      const bool can_be_asked =
          product.has_other_use || !has_invariant_sum(module.functions[index], product, forest);
      doubts.push_back({index, std::move(product), can_be_written, can_be_asked});
    }
  }
  return doubts;
}

std::optional<bool> rounding_matters(ptx::Module& module, FusionOracle& oracle, std::span<const Doubt> doubts,
                                     Side side) {
  std::vector<FusionOracle::Subject> subjects;
  for (const Doubt& doubt : doubts) {
    for (const Instruction* point : rounding_points(module, doubt, side))
      subjects.push_back({module.functions[doubt.function].name, *point});
  }
  return oracle.fuses_any(subjects);
}

// Finds the fused products among `doubts` by bisection, and appends them to `fused`. Returns false if the
// oracle cannot tell.
bool find_fused(ptx::Module& module, FusionOracle& oracle, std::span<const Doubt> doubts,
                std::vector<const Doubt*>& fused) {
  std::optional<bool> matters = rounding_matters(module, oracle, doubts, Side::Product);
  if (matters == true && doubts.size() > 1) {
    return find_fused(module, oracle, doubts.first(doubts.size() / 2), fused) &&
           find_fused(module, oracle, doubts.subspan(doubts.size() / 2), fused);
  }
  // Rounding a product may change the machine code merely by moving the product. If it is really fused,
  // rounding its sums must change the code too.
  if (matters == true && !doubts[0].product.may_hide_sums)
    matters = rounding_matters(module, oracle, doubts, Side::Sums);
  if (matters == true) fused.push_back(doubts.data());
  return matters.has_value();
}

// Fuser turns each sum of the given products into an `fma`. It copies the factors where the product is
// computed, since their registers may change before the sum.
class Fuser {
 public:
  explicit Fuser(Function& function) : function_(function) {}

  // Records a product for apply(). Returns false if another product is already fused into one of its sums.
  bool add(const Product& product) {
    Instruction repeat = function_.blocks[product.position.block].code[product.position.index];
    for (Operand& factor : std::span(repeat.operands).subspan(1)) {
      if (!factor.is(Operand::Kind::Register)) continue;
      const Value kept = Builder(function_, 0).fresh(function_.registers[factor.id]);
      captures_.emplace(key(product.position), std::pair(kept, Value(factor, kept.type)));
      factor = kept.operand;
    }
    return std::ranges::all_of(product.sums, [&](const Product::Sum& sum) {
      return sums_.try_emplace(key(sum.position), sum, repeat).second;
    });
  }

  void apply() {
    Key place = {kNone, 0};
    rewrite_instructions(function_, [&](Builder& build, Instruction& instruction) {
      place = build.block() == place.first ? Key(place.first, place.second + 1) : Key(build.block(), 0);
      for (auto [each, end] = captures_.equal_range(place); each != end; ++each)
        build.assign(each->second.first, each->second.second);
      if (const auto found = sums_.find(place); found != sums_.end())
        fuse(build, instruction, found->second.first, found->second.second);
      build.append(std::move(instruction));
    });
  }

 private:
  using Key = std::pair<BlockId, std::size_t>;
  static Key key(Position position) { return {position.block, position.index}; }

  static Operand negated(Builder& build, const Operand& operand, const Instruction& sum) {
    const Type type = build.value_of(sum.operands[0].id).type;
    return build.compute(type, "neg", {sum.modifiers.back()}, {Value(operand, type)}).operand;
  }

  static void fuse(Builder& build, Instruction& sum, const Product::Sum& use, const Instruction& product) {
    const bool subtracts = sum.opcode == "sub";
    const bool negative = use.negated != (subtracts && use.operand == 2);
    const Operand& addend = sum.operands[3 - use.operand];
    sum.operands = {
        sum.operands[0], negative ? negated(build, product.operands[1], sum) : product.operands[1],
        product.operands[2], subtracts && use.operand == 1 ? negated(build, addend, sum) : addend};
    sum.opcode = "fma";
    round_to_nearest(sum);
  }

  Function& function_;
  std::multimap<Key, std::pair<Value, Value>> captures_;
  std::map<Key, std::pair<Product::Sum, Instruction>> sums_;
};

tl::unexpected<Refusal> unsettled(std::string reason, std::uint32_t line) {
  return tl::unexpected(Refusal{
      codes::kFusedArithmetic, std::move(reason) + ", so slicing could change how it is rounded",
      "write the sum with fmaf() or the product with __fmul_rn(), or build with --fmad=false; or accept "
      "that with --allow rounding, and compare the results with `longhaul check --allow rounding`",
      line});
}

}  // namespace

OrRefusal<void> settle_fusion(ptx::Module& extracted, const CallPlan& plan, FusionOracle oracle,
                              bool may_change_rounding) {
  const std::vector<Doubt> doubts = find_doubts(extracted, plan);
  const auto line_of = [&](const Doubt& doubt) {
    return instruction_at(extracted, doubt.function, doubt.product.position).line;
  };
  std::vector<const Doubt*> fused;
  const auto unknowable = std::ranges::find(doubts, false, &Doubt::can_be_asked);
  if (oracle.is_available() && !doubts.empty() &&
      (unknowable != doubts.end() || !find_fused(extracted, oracle, doubts, fused)) && !may_change_rounding) {
    return unsettled(
        "the driver's compiler could not tell whether it fuses a floating-point product into a distant sum",
        line_of(unknowable != doubts.end() ? *unknowable : doubts[0]));
  }

  std::map<std::size_t, Fuser> fusers;
  for (const Doubt& doubt : doubts) {
    const bool is_fused = std::ranges::count(fused, &doubt) > 0;
    if (is_fused && doubt.can_be_written &&
        fusers.try_emplace(doubt.function, extracted.functions[doubt.function])
            .first->second.add(doubt.product))
      continue;
    if (is_fused && !may_change_rounding) {
      return unsettled(
          "the compiler fuses a floating-point product into a distant sum in a way that no fma can reproduce",
          line_of(doubt));
    }
    for (Instruction* point : rounding_points(extracted, doubt, Side::Product)) round_to_nearest(*point);
  }
  for (auto& [index, fuser] : fusers) fuser.apply();
  return {};
}

void forbid_fusion(ptx::Module& extracted) {
  for (Function& function : extracted.functions) {
    for_each_instruction(function, [](Instruction& instruction) {
      if (is_sum(instruction) || (instruction.opcode == "mul" && is_product(instruction)))
        round_to_nearest(instruction);
    });
  }
}

}  // namespace longhaul::rewrite
