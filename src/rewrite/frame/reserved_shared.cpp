#include "rewrite/frame/reserved_shared.h"

#include "ptx/instructions.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// <cooperative_groups.h> uses at most this much of the reserved memory.
constexpr std::uint32_t kGroupScratchBytes = 288;
constexpr const char* kReservedName = "__longhaul_reserved";

}  // namespace

void name_reserved_shared(SlicedKernel& kernel) {
  bool used = false;
  for_each_instruction(kernel.function, [&](Instruction& instruction) {
    for_each_operand_of(instruction, Operand::Kind::Special, [&](Operand& special) {
      if (ptx::classify_special(special.name) != ptx::SpecialRegister::GroupScratch) return;
      special = symbol_operand(kReservedName);
      used = true;
    });
  });
  if (used) kernel.add_cleared_shared(kReservedName, kGroupScratchBytes);
}

std::string name_for_spare_shared(const SlicedKernel& kernel, std::string otherwise) {
  const bool has_reserved = kernel.module.sm() >= 80 && kernel.module.version >= 76;
  if (has_reserved && kernel.module.variable(kReservedName) == nullptr) return kReservedName;
  return otherwise;
}

void resolve_reserved_shared(SlicedKernel& kernel) {
  if (std::erase_if(kernel.module.variables,
                    [](const ptx::Variable& each) { return each.name == kReservedName; }) == 0)
    return;
  replace_symbols(kernel.function, [](Builder& build, const std::string& name) -> std::optional<Value> {
    if (name != kReservedName) return std::nullopt;
    return build.convert(Type::U64, build.special("%reserved_smem_offset_1"));
  });
}

}  // namespace longhaul::rewrite
