#include "rewrite/analysis/lane_effects.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ptx/instructions.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

constexpr std::array<std::string_view, 9> kMemoryOpcodes = {"ld",   "st",   "atom",  "red", "cp",
                                                            "suld", "sust", "sured", "call"};

bool names_private_memory(std::string_view modifier) {
  return modifier == "local" || modifier == "const" || modifier == "nc" || modifier.starts_with("param");
}

bool stores_only_flags(const Function& function) {
  std::vector<bool> varies(function.registers.size());
  for (const ptx::Variable& parameter : function.signature.parameters) {
    if (parameter.space == Space::Reg) varies[parameter.register_id] = true;
  }
  for_each_instruction(function, [&](const Instruction& each) {
    if (each.opcode == "mov" && each.operands[1].is(Operand::Kind::Integer)) return;
    ptx::for_each_written(each, ptx::semantics_of(each), [&](RegisterId id) { varies[id] = true; });
  });
  bool only_flags = true;
  for_each_instruction(function, [&](const Instruction& each) {
    if (each.opcode != "st" || !each.has("volatile") || is_private(each)) return;
    const Operand& value = each.operands[1];
    only_flags = only_flags && (value.is(Operand::Kind::Integer) ||
                                (value.is(Operand::Kind::Register) && !varies[value.id]));
  });
  return only_flags;
}

}  // namespace

bool is_private(const Instruction& instruction) {
  if (ptx::semantics_of(instruction).synchronises != ptx::Synchronises::Nothing) return false;
  return std::ranges::find(kMemoryOpcodes, instruction.opcode) == kMemoryOpcodes.end() ||
         std::ranges::any_of(instruction.modifiers, names_private_memory);
}

bool is_fence(const Instruction& instruction) {
  return instruction.opcode == "membar" || instruction.opcode == "fence";
}

bool can_wait_on(const Instruction& instruction) {
  const std::string_view opcode = instruction.opcode;
  if (opcode != "ld") return opcode == "atom" || is_fence(instruction);
  return std::ranges::any_of(instruction.modifiers, [](std::string_view modifier) {
    return modifier == "volatile" || modifier == "relaxed" || modifier == "acquire" || modifier == "cv" ||
           modifier == "cg";
  });
}

bool waits_for_others(const Instruction& instruction) {
  const ptx::Synchronises kind = ptx::semantics_of(instruction).synchronises;
  return kind != ptx::Synchronises::Nothing && kind != ptx::Synchronises::ActiveLanes;
}

bool orders_exchange(const Instruction& instruction) {
  return is_fence(instruction) ||
         (instruction.opcode == "ld" && !is_private(instruction) && can_wait_on(instruction));
}

bool may_exchange(const Instruction& instruction) {
  return orders_exchange(instruction) || (instruction.opcode == "ld" && instruction.has("shared"));
}

ConvergenceNeeds::ConvergenceNeeds(const ptx::Module& extracted, bool lockstep)
    : lockstep_(lockstep),
      only_sets_flags_(std::ranges::count(extracted.variables, Space::Shared, &ptx::Variable::space) == 0 &&
                       std::ranges::all_of(extracted.functions, stores_only_flags)) {}

bool ConvergenceNeeds::includes(const Instruction& instruction) const {
  // A volatile load with no line was added by the rewriter. Such loads only wait, and work in any order of
  // lanes.
  if (std::string_view(instruction.opcode) == "ld")
    return instruction.has("volatile") && instruction.line != 0 && !is_private(instruction) &&
           !only_sets_flags_;
  return ptx::semantics_of(instruction).synchronises == ptx::Synchronises::ActiveLanes ||
         (lockstep_ && waits_for_others(instruction));
}

tl::unexpected<Refusal> refuse_warp_synchronous(std::string_view place, std::uint32_t line) {
  return tl::unexpected(Refusal{
      codes::kWarpSynchronous,
      fmt::format("it counts on the lanes of a warp running together {}, where longhaul cannot keep them so",
                  place),
      "move the volatile access, `__activemask()`, barrier or shuffle out of that code, or keep the kernel's "
      "launches short",
      line});
}

}  // namespace longhaul::rewrite
