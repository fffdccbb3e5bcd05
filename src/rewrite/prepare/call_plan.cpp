#include "rewrite/prepare/call_plan.h"

#include <algorithm>
#include <numeric>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/ir/components.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// A function becomes a subroutine if its copies after the first would add more instructions than this.
constexpr std::uint64_t kMostCopiedInstructions = 20'000;
// Saving and restoring at one safepoint adds about this many instructions.
constexpr std::uint64_t kSafepointInstructions = 200;

bool belongs_in_kernel(const Instruction& instruction) {
  const ptx::Semantics semantics = ptx::semantics_of(instruction);
  bool belongs = semantics.synchronises != ptx::Synchronises::Nothing || orders_exchange(instruction) ||
                 semantics.feature != ptx::Feature::None || instruction.opcode == "exit" ||
                 converts_parameter_address(instruction) ||
                 (instruction.opcode == "call" && !instruction.operands[1].is(Operand::Kind::Symbol));
  for_each_operand_of(instruction, Operand::Kind::Special, [&](const Operand& special) {
    const ptx::SpecialRegister kind = ptx::classify_special(special.name);
    belongs = belongs || (kind != ptx::SpecialRegister::Stable && kind != ptx::SpecialRegister::Varying);
  });
  return belongs;
}

template <class Visitor>
void for_each_callee(const Function& function, const Visitor& visit) {
  for_each_instruction(function, [&](const Instruction& instruction) {
    if (instruction.opcode != "call") return;
    for (const std::string& callee : callees_of(instruction)) visit(callee);
  });
}

}  // namespace

CallPlan::CallPlan(const ptx::Module& extracted, std::uint64_t loop_budget) {
  const std::vector<Function>& functions = extracted.functions;
  std::unordered_map<std::string_view, std::uint32_t> index_of;
  for (std::uint32_t i = 0; i < functions.size(); ++i) index_of[functions[i].name] = i;
  std::vector<std::vector<std::uint32_t>> callees(functions.size());
  for (std::uint32_t i = 0; i < functions.size(); ++i) {
    for_each_callee(functions[i], [&](const std::string& callee) {
      callees[i].push_back(index_of.at(callee));
      ++call_sites_[callee];
    });
  }

  std::vector<std::uint32_t> all(functions.size());
  std::iota(all.begin(), all.end(), 0);
  const auto successors = [&](std::uint32_t i) -> const std::vector<std::uint32_t>& { return callees[i]; };
  for (const Component& component :
       ComponentFinder(all.size()).find(all, successors, [](auto) { return true; })) {
    for (const std::uint32_t i : component.nodes) {
      if (component.cyclic) {
        plans_[functions[i].name] = {.treatment = Treatment::Subroutine, .cycle = component.nodes[0]};
      } else {
        plan(functions[i], loop_budget);
      }
    }
  }
}

bool CallPlan::has_recursion() const {
  return std::ranges::any_of(plans_, [](const auto& each) { return each.second.cycle != kNone; });
}

CalleeCost CallPlan::callee_cost() const {
  return [this](const std::string& name) { return name.empty() ? 0 : of(name).cost.value_or(0); };
}

void CallPlan::plan(const Function& function, std::uint64_t loop_budget) {
  FunctionPlan& plan = plans_[function.name];
  if (!function.is_defined()) {
    // malloc, free and printf take locks, so they count as slow. A failed assertion ends the kernel, so it is
    // free.
    plan.cost = function.name == "__assertfail" ? 0 : kPollBudget;
    return;
  }
  // A call through a pointer has no name, and is given the cost of the dearest callee.
  std::uint64_t dearest = 0;
  for_each_callee(function,
                  [&](const std::string& name) { dearest = std::max(dearest, of(name).cost.value_or(0)); });
  const Costs costs(
      function, [&](const std::string& name) { return name.empty() ? dearest : of(name).cost.value_or(0); },
      loop_budget);
  plan.cost = costs.total;
  plan.inlined_size = kSafepointInstructions *
                      std::ranges::count_if(costs.of_loop, [](const LoopCost& loop) { return !loop.total; });
  bool in_kernel = false;
  for_each_instruction(function, [&](const Instruction& instruction) {
    in_kernel = in_kernel || belongs_in_kernel(instruction);
    ++plan.inlined_size;
  });
  for_each_callee(function, [&](const std::string& name) {
    const FunctionPlan& callee = of(name);
    if (!callee.cost) plan.cost.reset();
    if (callee.treatment == Treatment::Inline) plan.inlined_size += callee.inlined_size;
    in_kernel = in_kernel || callee.treatment != Treatment::Call;
  });
  // The cost is capped so that a deep tree of calls cannot overflow it.
  if (plan.cost) plan.cost = std::min<std::uint64_t>(*plan.cost, 1ULL << 40);

  if (function.is_kernel || in_kernel || !plan.cost || *plan.cost > kLongestUnpolled) {
    const bool too_large =
        !function.is_kernel && (call_sites_[function.name] - 1) * plan.inlined_size > kMostCopiedInstructions;
    plan.treatment = too_large ? Treatment::Subroutine : Treatment::Inline;
  }
}

}  // namespace longhaul::rewrite
