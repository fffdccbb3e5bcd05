#include "rewrite/prepare/inline_calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"
#include "rewrite/prepare/normal_form.h"
#include "rewrite/prepare/pass_in_registers.h"
#include "rewrite/prepare/software_stack.h"

namespace longhaul::rewrite {
namespace {

constexpr std::size_t kMostInlinedInstructions = 4'000'000;
// Once this many instructions have been copied, further calls into a recursion share one copy.
constexpr std::size_t kMostInstructionsBeforeSharing = 50'000;

// Returns the line of an instruction that needs convergence, in `roots` or in anything that they call.
std::optional<std::uint32_t> line_needing_convergence(const ptx::Module& module,
                                                      std::vector<std::string> roots,
                                                      const ConvergenceNeeds& needs) {
  std::optional<std::uint32_t> line;
  std::unordered_set<std::string> seen;
  while (!roots.empty() && !line) {
    const std::string name = std::move(roots.back());
    roots.pop_back();
    if (!seen.insert(name).second) continue;
    for_each_instruction(*module.function(name), [&](const Instruction& instruction) {
      if (needs.includes(instruction)) line = instruction.line;
      if (instruction.opcode == "call") std::ranges::move(callees_of(instruction), std::back_inserter(roots));
    });
  }
  return line;
}

// Adds the number of the call site to a subroutine's parameters and to its results. The number is in an
// ordinary register, so the software stack preserves it across recursive calls.
void add_return_site(Function& function) {
  const Value site = Builder(function, 0).fresh(Type::U32);
  function.signature.parameters.push_back({.space = Space::Reg, .type = Type::B32, .register_id = site.id()});
  for_each_instruction(function, [&](Instruction& instruction) {
    if (instruction.opcode == "ret") instruction.operands.push_back(site.operand);
  });
}

class Inliner {
 public:
  Inliner(Function& kernel, const std::vector<Function*>& functions, const CallPlan& plan)
      : kernel_(kernel), plan_(plan) {
    for (const Function* function : functions) functions_[function->name] = function;
  }

  bool run() {
    // Copied blocks are appended to the kernel, so this loop also reaches the calls inside them.
    for (BlockId block = 0; block < kernel_.blocks.size(); ++block) {
      if (copied_ > kMostInlinedInstructions) return false;
      const std::vector<Instruction>& code = kernel_.blocks[block].code;
      if (std::any_of(code.begin(), code.end(), [&](const Instruction& each) { return is_inlined(each); }))
        expand(block);
    }
    for (auto& [key, subroutine] : subroutines_) {
      Builder build(kernel_, subroutine.exit);
      if (subroutine.results.empty()) {
        build.emit("trap", {}, {});
      } else {
        switch_on(build, subroutine.results.back(), subroutine.sites);
      }
    }
    return true;
  }

  bool shares_a_subroutine() const { return shares_; }

 private:
  // An Instance is the set of copies of a recursion's functions that serves one call from outside. Instance 0
  // is shared by all the calls that get none of their own.
  struct Instance {
    std::uint32_t cycle = kNone;
    std::uint32_t number = 0;
  };

  struct Copy {
    BlockId entry = 0;
    BlockId exit = 0;  // Every `ret` jumps to this block, which copy_of() leaves without a terminator.
    std::vector<Value> parameters;
    std::vector<Value> results;  // There are no results if the function returns nothing or never returns.
    std::vector<Case> sites;
  };

  bool is_inlined(const Instruction& instruction) const {
    return instruction.opcode == "call" &&
           plan_.of(instruction.operands[1].name).treatment != Treatment::Call;
  }

  void expand(BlockId block) {
    Builder build(kernel_, block);
    for (Instruction& instruction : std::exchange(kernel_.blocks[block].code, {})) {
      if (!is_inlined(instruction)) {
        build.append(std::move(instruction));
        continue;
      }
      const std::string& name = instruction.operands[1].name;
      const BlockId after = build.new_block();
      if (plan_.of(name).treatment == Treatment::Inline) {
        const Copy copy = copy_of(*functions_.at(name));
        enter(build, copy, instruction, after);
        Builder(kernel_, copy.exit).jump(after);
        continue;
      }
      Copy& subroutine = subroutine_for(block, name);
      const auto site = static_cast<std::uint32_t>(subroutine.sites.size());
      subroutine.sites.push_back({site, after});
      instruction.operands[2].elements.push_back(Value(site).operand);
      enter(build, subroutine, instruction, after);
    }
  }

  Copy& subroutine_for(BlockId caller, const std::string& name) {
    instance_of_.resize(kernel_.blocks.size());
    Instance instance = instance_of_[caller];
    if (const std::uint32_t cycle = plan_.of(name).cycle; cycle == kNone || cycle != instance.cycle) {
      const bool is_shared = cycle == kNone || copied_ > kMostInstructionsBeforeSharing;
      instance = {cycle, is_shared ? 0 : ++instances_};
      shares_ = shares_ || is_shared;
    }
    const auto [entry, is_new] = subroutines_.try_emplace({instance.number, name});
    if (is_new) {
      entry->second = copy_of(*functions_.at(name));
      instance_of_.resize(kernel_.blocks.size(), instance);
    }
    return entry->second;
  }

  static void enter(Builder& build, const Copy& copy, const Instruction& call, BlockId after) {
    // The arguments go through temporaries, since a function that calls itself may pass its own parameters in
    // another order.
    std::vector<Value> arguments;
    for (const Operand& argument : call.operands[2].elements)
      arguments.push_back(build.copy({argument, Type::B32}));
    for (std::size_t i = 0; i < arguments.size(); ++i) build.assign(copy.parameters[i], arguments[i]);
    build.jump(copy.entry);
    build.move_to(after);
    const std::vector<Operand>& results = call.operands[0].elements;
    for (std::size_t i = 0; i < std::min(results.size(), copy.results.size()); ++i)
      build.assign({results[i], Type::B32}, copy.results[i]);
  }

  Copy copy_of(const Function& function) {
    const auto first_register = static_cast<RegisterId>(kernel_.registers.size());
    const auto first_block = static_cast<BlockId>(kernel_.blocks.size());
    kernel_.registers.insert(kernel_.registers.end(), function.registers.begin(), function.registers.end());
    kernel_.blocks.resize(first_block + function.blocks.size());
    const std::unordered_map<std::string, std::string> renamed = adopt_variables(function);

    Builder build(kernel_);
    Copy copy = {.entry = first_block, .exit = build.block()};
    for (const ptx::Variable& parameter : function.signature.parameters) {
      copy.parameters.push_back(build.value_of(first_register + parameter.register_id));
    }
    for (BlockId block = 0; block < function.blocks.size(); ++block) {
      build.move_to(first_block + block);
      for (Instruction instruction : function.blocks[block].code) {
        relocate(instruction, first_register, first_block, renamed);
        if (instruction.opcode == "ret") {
          leave(build, copy, instruction);
        } else {
          build.append(std::move(instruction));
        }
        ++copied_;
      }
    }
    return copy;
  }

  static void relocate(Instruction& instruction, RegisterId first_register, BlockId first_block,
                       const std::unordered_map<std::string, std::string>& renamed) {
    if (instruction.guard) instruction.guard->predicate += first_register;
    for_each_operand_of(instruction, Operand::Kind::Register,
                        [&](Operand& each) { each.id += first_register; });
    for_each_operand_of(instruction, Operand::Kind::Label, [&](Operand& each) { each.id += first_block; });
    for_each_operand_of(instruction, Operand::Kind::Symbol, [&](Operand& symbol) {
      if (const auto found = renamed.find(symbol.name); found != renamed.end()) symbol.name = found->second;
    });
  }

  static void leave(Builder& build, Copy& copy, const Instruction& ret) {
    while (copy.results.size() < ret.operands.size()) copy.results.push_back(build.fresh(Type::U32));
    for (std::size_t i = 0; i < ret.operands.size(); ++i)
      build.assign(copy.results[i], {ret.operands[i], Type::B32});
    build.jump(copy.exit);
  }

  // Adds the function's variables to the kernel. Copies of one function are never active together, so they
  // share its local variables. Each copy needs its own `.param` variables, and the result maps their old
  // names to the new.
  std::unordered_map<std::string, std::string> adopt_variables(const Function& function) {
    std::unordered_map<std::string, std::string> renamed;
    for (ptx::Variable variable : function.variables) {
      if (variable.space == Space::Param) {
        variable.name = renamed[variable.name] =
            fmt::format("{}_{}", variable.name, kernel_.variables.size());
      }
      if (adopted_.insert(variable.name).second) kernel_.variables.push_back(std::move(variable));
    }
    return renamed;
  }

  Function& kernel_;
  const CallPlan& plan_;
  std::unordered_map<std::string, const Function*> functions_;
  // The key is an instance's number and a function's name.
  std::map<std::pair<std::uint32_t, std::string>, Copy> subroutines_;
  std::vector<Instance> instance_of_;  // This gives the instance that each block belongs to.
  std::uint32_t instances_ = 0;
  bool shares_ = false;
  std::unordered_set<std::string> adopted_;
  std::size_t copied_ = 0;
};

}  // namespace

OrRefusal<void> inline_calls(ptx::Module& extracted, const CallPlan& plan, std::uint32_t stack_bytes,
                             const ConvergenceNeeds& needs) {
  Function& kernel = extracted.functions.back();
  bool calls = false;
  for_each_instruction(
      kernel, [&](const Instruction& instruction) { calls = calls || instruction.opcode == "call"; });
  if (!calls) return {};
  Signatures signatures;
  std::vector<Function*> moved;
  std::vector<std::string> subroutines;
  for (Function& function : extracted.functions) {
    signatures[function.name] = function.signature;
    if (plan.of(function.name).treatment != Treatment::Call) moved.push_back(&function);
    if (plan.of(function.name).treatment == Treatment::Subroutine) subroutines.push_back(function.name);
  }
  if (const auto line = line_needing_convergence(extracted, subroutines, needs))
    return refuse_warp_synchronous("inside a function that is recursive, or too large to copy to each call",
                                   *line);
  const std::optional<std::uint32_t> line = line_needing_convergence(extracted, {kernel.name}, needs);

  std::uint32_t serial = 0;
  for (Function* function : moved) {
    if (auto passed = pass_in_registers(*function, signatures, plan, serial); !passed) return passed;
    if (plan.of(function->name).treatment == Treatment::Subroutine) add_return_site(*function);
  }
  add_software_stacks(moved, plan, stack_bytes);
  Inliner inliner(kernel, moved, plan);
  if (!inliner.run()) {
    return tl::unexpected(Refusal{
        codes::kTooLarge, fmt::format("its calls expand to over {} instructions", kMostInlinedInstructions),
        "split the kernel", kernel.line});
  }
  if (line && inliner.shares_a_subroutine())
    return refuse_warp_synchronous("around calls of a function that is too large to copy to each", *line);
  normalise(kernel);
  std::erase_if(extracted.functions, [&](const Function& function) {
    return !function.is_kernel && plan.of(function.name).treatment != Treatment::Call;
  });
  return {};
}

}  // namespace longhaul::rewrite
