#include "rewrite/reserved_shared.h"

#include "ptx/instructions.h"
#include "rewrite/edit.h"
#include "rewrite/extract.h"

namespace longhaul::rewrite {
namespace {

// All that <cooperative_groups.h> allows itself.
constexpr std::uint32_t kGroupScratchBytes = 288;

}  // namespace

void replace_reserved_shared(SlicedKernel& kernel) {
  const std::string name = "__longhaul_group_scratch";
  bool used = false;
  for_each_instruction(kernel.function, [&](Instruction& instruction) {
    for_each_operand_of(instruction, Operand::Kind::Special, [&](Operand& special) {
      if (ptx::classify_special(special.name) != ptx::SpecialRegister::GroupScratch) return;
      special = symbol_operand(name);
      used = true;
    });
  });
  if (used) kernel.add_cleared_shared(name, kGroupScratchBytes);
}

}  // namespace longhaul::rewrite
