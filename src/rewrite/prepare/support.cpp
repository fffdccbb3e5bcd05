#include "rewrite/prepare/support.h"

#include <fmt/core.h>

#include <optional>

#include "ptx/instructions.h"
#include "rewrite/ir/builder.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

constexpr const char* kSplitByHand =
    "keep its launches short, or move the long loop to a kernel that does without it";

std::string spelling(const Instruction& instruction) {
  std::string text = instruction.opcode;
  for (const std::string& modifier : instruction.modifiers) text += "." + modifier;
  return text;
}

Refusal uses_feature(std::string code, std::string_view what, std::string_view seen, std::uint32_t line) {
  return {std::move(code), fmt::format("it uses {} (`{}`)", what, seen), kSplitByHand, line};
}

Refusal uses_clusters(std::string_view seen, std::uint32_t line) {
  return uses_feature(codes::kClusters, "thread block clusters, whose blocks would have to stop together",
                      seen, line);
}

Refusal uses_unknown(std::string_view seen, std::uint32_t line) {
  return {codes::kUnknownInstruction, fmt::format("it uses `{}`, which longhaul does not know", seen),
          "update longhaul, or keep the kernel's launches short", line};
}

std::optional<Refusal> check_feature(const Instruction& instruction, ptx::Feature feature) {
  const auto refuse = [&](const char* code, const char* what) {
    return uses_feature(code, what, spelling(instruction), instruction.line);
  };
  switch (feature) {
    case ptx::Feature::None:
    case ptx::Feature::AsyncCopy:
      return std::nullopt;
    case ptx::Feature::Mbarrier:
      return refuse(codes::kMbarrier, "an mbarrier, whose state is opaque and may await transfers in flight");
    case ptx::Feature::BulkCopy:
      return refuse(codes::kBulkCopy, "the bulk copy engine, whose transfers cannot all be drained");
    case ptx::Feature::Warpgroup:
      return refuse(codes::kWgmma, "warpgroup instructions, which hold registers while in flight");
    case ptx::Feature::TensorMemory:
      return refuse(codes::kTensorMemory, "tensor memory, which ends with its launch");
    case ptx::Feature::Cluster:
      return uses_clusters(spelling(instruction), instruction.line);
    case ptx::Feature::Stack:
      return refuse(codes::kDynamicStack, "stack allocation of a size that is not known in advance");
  }
  return std::nullopt;
}

// Checks the number and kinds of operands, because the passes index them without checking. ptxas would reject
// a malformed instruction too, but `inspect` reads files that ptxas has never seen.
bool is_well_formed(const Instruction& instruction, const ptx::Semantics& semantics) {
  const std::string& opcode = instruction.opcode;
  const std::vector<Operand>& operands = instruction.operands;
  const auto is = [&](std::size_t index, Operand::Kind kind) {
    return index < operands.size() && operands[index].is(kind);
  };
  if (opcode == "bra") return operands.size() == 1 && is(0, Operand::Kind::Label);
  if (opcode == "brx") return operands.size() == 2 && is(1, Operand::Kind::List);
  bool has_label = false;
  for_each_operand_of(instruction, Operand::Kind::Label, [&](const Operand&) { has_label = true; });
  if (has_label) return false;
  if (opcode == "call") return is(0, Operand::Kind::List) && is(2, Operand::Kind::List);
  if (opcode == "ld" || opcode == "st") {
    const std::size_t address = opcode == "ld" ? 1 : 0;
    return operands.size() >= 2 && is(address, Operand::Kind::Address) &&
           !operands[address].elements.empty() && ptx::type_of(instruction);
  }
  for (const char* binary : {"add", "sub", "mul", "div", "and", "or", "setp"}) {
    if (opcode == binary) return operands.size() >= 3;
  }
  if (semantics.pure) return operands.size() >= 2;
  if (semantics.synchronises == ptx::Synchronises::CountedThreads) return operands.size() <= 4;
  if (semantics.synchronises == ptx::Synchronises::Block && instruction.has("red"))
    return operands.size() == 3;
  return semantics.synchronises == ptx::Synchronises::Nothing || !operands.empty();
}

std::optional<Refusal> check_instruction(const Instruction& instruction) {
  const ptx::Semantics semantics = ptx::semantics_of(instruction);
  if (auto refusal = check_feature(instruction, semantics.feature)) return refusal;
  if (!semantics.known || (instruction.opcode == "isspacep" && instruction.has("param"))) {
    return uses_unknown(spelling(instruction), instruction.line);
  }
  if (!is_well_formed(instruction, semantics)) {
    return Refusal{codes::kMalformed, fmt::format("`{}` has the wrong operands", spelling(instruction)),
                   "correct the PTX; ptxas will say how", instruction.line};
  }
  std::optional<Refusal> refusal;
  for_each_operand_of(instruction, Operand::Kind::Special, [&](const Operand& special) {
    const ptx::SpecialRegister kind = ptx::classify_special(special.name);
    if (kind == ptx::SpecialRegister::Cluster) refusal = uses_clusters(special.name, instruction.line);
    if (kind == ptx::SpecialRegister::Unknown) refusal = uses_unknown(special.name, instruction.line);
    if (special.name == "%gridid") {
      refusal = uses_feature(codes::kGridId, "the launch's identity, which differs between slices",
                             special.name, instruction.line);
    }
  });
  return refusal;
}

std::optional<Refusal> check_declared_only(const Function& function) {
  if (is_system_call(function.name)) return std::nullopt;
  if (function.name.starts_with("cuda") || function.name.starts_with("__cudaCDP")) {
    return uses_feature(codes::kDynamicParallelism,
                        "the device runtime, whose child launches belong to one slice", function.name,
                        function.line);
  }
  return Refusal{codes::kExternalFunction,
                 fmt::format("it calls `{}`, whose PTX is not in the program", function.name),
                 "build the code that defines it with PTX too, for the same architecture", function.line};
}

std::optional<Refusal> check_function(const Function& function) {
  if (const std::optional<ptx::Unreadable>& text = function.unreadable) {
    return Refusal{codes::kUnreadablePtx,
                   fmt::format("its PTX cannot be read: line {}: {}", text->line, text->error),
                   "update longhaul, or report it if ptxas accepts that line", text->line};
  }
  if (!function.is_defined()) return check_declared_only(function);
  for (const ptx::Directive& directive : function.directives) {
    if (directive.name.find("cluster") != std::string::npos)
      return uses_clusters("." + directive.name, function.line);
  }
  std::optional<Refusal> refusal;
  for_each_instruction(function, [&](const Instruction& instruction) {
    if (!refusal) refusal = check_instruction(instruction);
  });
  return refusal;
}

}  // namespace

bool is_system_call(std::string_view name) {
  return name == "vprintf" || name == "malloc" || name == "free" || name == "__assertfail";
}

OrRefusal<void> check_supported(const ptx::Module& extracted, const ptx::Module& original) {
  if (extracted.address_size != 64) {
    return tl::unexpected(
        Refusal{codes::k32Bit, "it uses 32-bit addresses", "build the program for 64 bits"});
  }
  for (const ptx::Variable& variable : extracted.variables) {
    for (const ptx::Relocation& relocation : variable.relocations) {
      const ptx::Variable* target = relocation.generic ? nullptr : original.variable(relocation.symbol);
      if (target == nullptr || target->space != Space::Const) continue;
      return tl::unexpected(
          Refusal{codes::kConstantPointer,
                  fmt::format("`{}` holds an offset into the original module's constant bank", variable.name),
                  "initialise it with generic() addresses", variable.line});
    }
    if (variable.type >= Type::Texref) {
      return tl::unexpected(
          Refusal{codes::kTextureReference,
                  fmt::format("it uses the texture or surface reference `{}`", variable.name),
                  "use texture and surface objects", variable.line});
    }
  }
  for (const Function& function : extracted.functions) {
    if (auto refusal = check_function(function)) return tl::unexpected(std::move(*refusal));
  }
  return {};
}

}  // namespace longhaul::rewrite
