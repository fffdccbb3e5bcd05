#include "rewrite/analysis/lane_effects.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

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

std::vector<std::uint32_t> count_reads(const Function& function) {
  std::vector<std::uint32_t> reads(function.registers.size());
  for_each_instruction(function, [&](const Instruction& each) {
    ptx::for_each_read(each, ptx::semantics_of(each), [&](RegisterId id) { ++reads[id]; });
  });
  return reads;
}

// Returns true if the code begins with `++*counter` on volatile global memory, and discards the value. That
// is how a kernel tells the host of its progress, and no lane learns anything from it.
bool bumps_counter(std::span<const Instruction> code, const std::vector<std::uint32_t>& reads) {
  if (code.size() < 3) return false;
  const Instruction& load = code[0];
  const Instruction& add = code[1];
  const Instruction& store = code[2];
  if (load.opcode != "ld" || !load.has("global") || add.opcode != "add" || store.opcode != "st") return false;
  const auto feeds_only = [&](const Operand& result, const Operand& use) {
    return result.is(Operand::Kind::Register) && result == use && reads[result.id] == 1;
  };
  return add.operands[2].is(Operand::Kind::Integer) && store.operands[0] == load.operands[1] &&
         feeds_only(load.operands[0], add.operands[1]) && feeds_only(add.operands[0], store.operands[1]);
}

bool is_volatile_load(const Instruction& instruction) {
  return std::string_view(instruction.opcode) == "ld" && instruction.has("volatile") &&
         !is_private(instruction);
}

bool loads_only_counters(const Function& function) {
  std::vector<std::uint32_t> reads;
  for (const ptx::Block& block : function.blocks) {
    for (std::span<const Instruction> code = block.code; !code.empty(); code = code.subspan(1)) {
      if (!is_volatile_load(code[0])) continue;
      if (reads.empty()) reads = count_reads(function);
      if (!bumps_counter(code, reads)) return false;
    }
  }
  return true;
}

bool only_sets_flags(const ptx::Module& module) {
  return std::ranges::count(module.variables, Space::Shared, &ptx::Variable::space) == 0 &&
         std::ranges::all_of(module.functions, stores_only_flags);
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
      loads_exchange_(!only_sets_flags(extracted) &&
                      !std::ranges::all_of(extracted.functions, loads_only_counters)) {}

bool ConvergenceNeeds::includes(const Instruction& instruction) const {
  // A volatile load with no line was added by the rewriter. Such loads only wait, and work in any order of
  // lanes.
  if (is_volatile_load(instruction)) return instruction.line != 0 && loads_exchange_;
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
