#include "rewrite/resume/launch_registers.h"

#include "ptx/instructions.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

Value launch_value(const SlicedKernel& kernel, Builder& build, const std::string& name, LaunchUses& uses) {
  const std::size_t axis = std::min<std::size_t>(name.back() - 'x', 2);
  if (name.starts_with("%ctaid")) return kernel.frame.block_index[axis];
  if (name.starts_with("%nctaid"))
    return kernel.parameter(build, Type::U32, offsetof(protocol::Parameters, grid) + (4 * axis));
  if (name == "%dynamic_smem_size") return LONGHAUL_PARAMETER(kernel, build, dynamic_shared_bytes);
  uses.grid_workspace = true;
  return kernel.parameter(build, Type::U32,
                          offsetof(protocol::Parameters, grid_workspace) + (name == "%envreg1" ? 4 : 0));
}

// Each multiprocessor counts its own cycles, and a thread may resume on another.
Value cycle_value(const SlicedKernel& kernel, Builder& build, const std::string& name, LaunchUses& uses) {
  uses.cycles = true;
  Value cycles = build.add(build.special("%clock64", Type::U64), kernel.frame.cycle_offset);
  if (name == "%clock64") return cycles;
  return build.to_words(cycles)[name == "%clock_hi" ? 1 : 0];
}

// Parameters live in storage that moves with each launch, so their generic addresses point into the job's
// copy.
void redirect_to_copy(const SlicedKernel& kernel, Builder& build, Instruction& conversion) {
  const Value first = build.address_of(kernel.function.signature.parameters.front());
  const Value distance = build.sub(LONGHAUL_PARAMETER(kernel, build, parameter_copy), first);
  const Value source = build.compute(Type::U64, "mov", {"u64"}, {Value(conversion.operands[1], Type::U64)});
  conversion.opcode = conversion.has("to") ? "sub" : "add";
  conversion.modifiers = {"u64"};
  conversion.operands = {conversion.operands[0], source.operand, distance.operand};
}

}  // namespace

LaunchUses virtualise_launch(SlicedKernel& kernel) {
  LaunchUses uses;
  const auto may_change = [](const Instruction& instruction) {
    bool reads_special = false;
    for_each_operand_of(instruction, Operand::Kind::Special, [&](const Operand&) { reads_special = true; });
    return reads_special || converts_parameter_address(instruction);
  };
  rewrite_instructions(kernel.function, may_change, [&](Builder& build, Instruction& instruction) {
    for_each_operand_of(instruction, Operand::Kind::Special, [&](Operand& special) {
      const ptx::SpecialRegister kind = ptx::classify_special(special.name);
      if (kind != ptx::SpecialRegister::Launch && kind != ptx::SpecialRegister::Cycles) return;
      Value value = kind == ptx::SpecialRegister::Launch ? launch_value(kernel, build, special.name, uses)
                                                         : cycle_value(kernel, build, special.name, uses);
      // Old PTX reads these registers as 16 bits.
      if (ptx::size_of(ptx::type_of(instruction).value_or(Type::U32)) == 2)
        value = build.convert(Type::U16, value);
      special = value.operand;
    });
    if (converts_parameter_address(instruction)) {
      uses.parameter_copy = true;
      redirect_to_copy(kernel, build, instruction);
    }
    build.append(std::move(instruction));
  });
  return uses;
}

}  // namespace longhaul::rewrite
