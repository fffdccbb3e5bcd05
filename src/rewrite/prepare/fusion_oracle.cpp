#include "rewrite/prepare/fusion_oracle.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "ptx/instructions.h"
#include "ptx/printer.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

constexpr int kMostQuestions = 128;
constexpr std::uint32_t kStandInBytes = 256;

bool loads_named_constant(const Instruction& instruction) {
  return instruction.opcode == "ld" && instruction.has("const") &&
         instruction.operands[1].elements[0].is(Operand::Kind::Symbol);
}

// Replaces loads of `__constant__` variables by kernel parameters, or by literals in a device function. The
// driver returns machine code only from its linker, where a constant's address is not known yet. So ptxas
// does not fold the constant into instructions, as it would in a whole program. It does fold parameters and
// literals.
void stand_in_for_constants(Function& function) {
  const ptx::Variable stand_in = byte_array("__longhaul_constants", Space::Param, kStandInBytes, 16);
  std::map<std::pair<std::string, std::int64_t>, std::int64_t> numbers;
  rewrite_instructions(function, [&](Builder& build, Instruction& instruction) {
    if (!loads_named_constant(instruction)) return build.append(std::move(instruction));
    Operand& address = instruction.operands[1];
    const std::int64_t number =
        numbers.try_emplace({address.elements[0].name, address.value}, numbers.size()).first->second;
    const Type type = ptx::type_of(instruction).value_or(Type::B32);
    if (function.is_kernel) {
      std::ranges::replace(instruction.modifiers, std::string("const"), std::string("param"));
      address.elements[0] = symbol_operand(stand_in.name);
      address.value = number * 16 % kStandInBytes;
    } else if (instruction.operands[0].is(Operand::Kind::Register) &&
               (type == Type::F32 || type == Type::F64)) {
      // The literal is near 1.3, so that ptxas cannot simplify a multiplication by it.
      instruction.opcode = "mov";
      instruction.modifiers = {std::string(ptx::name_of(type))};
      address = type == Type::F32
                    ? Operand{.kind = Operand::Kind::Float32, .value = 0x3fa66666 + number}
                    : Operand{.kind = Operand::Kind::Float64, .value = 0x3ff4cccccccccccd + number};
    }
    build.append(std::move(instruction));
  });
  if (function.is_kernel && !numbers.empty()) function.signature.parameters.push_back(stand_in);
}

ptx::Module make_reference(const ptx::Module& original, const ptx::Module& extracted, bool relocatable) {
  std::unordered_set<std::string_view> reached;
  for (const Function& function : extracted.functions) reached.insert(function.name);
  // The reference lists no source files, so it has no line information. Line information would put the PTX
  // text into the assembled code, and every trial would then differ.
  ptx::Module reference = {.version = original.version,
                           .target = original.target,
                           .target_options = original.target_options,
                           .pragmas = original.pragmas,
                           .variables = original.variables};
  for (const Function& function : original.functions) {
    if (reached.contains(function.name)) {
      reference.functions.push_back(function);
      if (!relocatable) stand_in_for_constants(reference.functions.back());
    } else if (!function.is_kernel && function.is_defined()) {
      // A function that the kernel cannot reach is kept with an empty body, because an initialiser may name
      // it.
      reference.functions.push_back({.name = function.name, .blocks = {{}}});
    }
  }
  return reference;
}

}  // namespace

std::optional<bool> FusionOracle::fuses_any(const std::vector<Subject>& subjects) {
  if (questions_++ == 0) {
    reference_ = make_reference(*original_, *extracted_, relocatable_);
    reference_code_ = assemble_(ptx::print(reference_));
  }
  if (!reference_code_ || questions_ > kMostQuestions) return std::nullopt;

  std::multimap<std::uint32_t, const Subject*> by_line;
  for (const Subject& subject : subjects) by_line.emplace(subject.instruction.line, &subject);
  ptx::Module trial = reference_;
  for (Function& function : trial.functions) {
    for_each_instruction(function, [&](Instruction& instruction) {
      for (auto [each, end] = by_line.equal_range(instruction.line); each != end; ++each) {
        const Subject& subject = *each->second;
        if (subject.function == function.name && subject.instruction.opcode == instruction.opcode &&
            subject.instruction.operands == instruction.operands) {
          round_to_nearest(instruction);
        }
      }
    });
  }
  const std::optional<std::string> code = assemble_(ptx::print(trial));
  return code ? std::optional(code != reference_code_) : std::nullopt;
}

void round_to_nearest(ptx::Instruction& instruction) {
  if (!instruction.has("rn")) instruction.modifiers.insert(instruction.modifiers.begin(), "rn");
}

}  // namespace longhaul::rewrite
