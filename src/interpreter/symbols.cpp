#include "interpreter/symbols.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "interpreter/address_map.h"

namespace longhaul::interpreter {
namespace {

struct StoredVariable {
  const ptx::Variable* variable;
  const ptx::Function* owner;  // Null at module level.
};

std::vector<StoredVariable> stored_variables(const ptx::Module& module) {
  std::vector<StoredVariable> stored;
  const auto add = [&](const std::vector<ptx::Variable>& variables, const ptx::Function* owner) {
    for (const ptx::Variable& variable : variables) {
      const bool in_memory = variable.space == ptx::Space::Global || variable.space == ptx::Space::Const;
      if (in_memory && variable.linkage != ptx::Linkage::Extern && variable.type < ptx::Type::Texref) {
        stored.push_back({&variable, owner});
      }
    }
  };
  add(module.variables, nullptr);
  for (const ptx::Function& function : module.functions) add(function.variables, &function);
  return stored;
}

void note_mention(Symbols& symbols, std::string_view name) {
  const ptx::Function* function = symbols.function(name);
  if (function == nullptr || symbols.pointers.contains(function)) return;
  symbols.pointed_to.push_back(function);
  symbols.pointers[function] = symbols.pointed_to.size() * Symbols::kPointerStep;
}

void number_function_pointers(Symbols& symbols, const ptx::Module& module) {
  for (const StoredVariable& stored : stored_variables(module)) {
    for (const ptx::Relocation& relocation : stored.variable->relocations)
      note_mention(symbols, relocation.symbol);
  }
  for (const ptx::Function& function : module.functions) {
    for (const ptx::Block& block : function.blocks) {
      for (const ptx::Instruction& instruction : block.code) {
        if (instruction.opcode == "call") continue;
        for (const ptx::Operand& operand : instruction.operands) {
          if (operand.is(ptx::Operand::Kind::Symbol)) note_mention(symbols, operand.name);
        }
      }
    }
  }
}

std::optional<std::uint64_t> relocated_value(const Symbols& symbols, const ptx::Relocation& relocation,
                                             const ptx::Function* owner) {
  if (const auto pointer = symbols.pointer_to(symbols.function(relocation.symbol))) return pointer;
  const ptx::Variable* target = symbols.variable(relocation.symbol);
  if (owner != nullptr) {
    for (const ptx::Variable& own : owner->variables) {
      if (own.name == relocation.symbol) target = &own;
    }
  }
  const std::optional<Address> address = symbols.address_of(target);
  if (!address) return std::nullopt;
  const Address window = relocation.generic && target->space == ptx::Space::Const ? symbols.constants : 0;
  return window + *address + static_cast<std::uint64_t>(relocation.addend);
}

Result<void> initialise(const Symbols& symbols, const StoredVariable& stored) {
  const ptx::Variable& variable = *stored.variable;
  const Address window = variable.space == ptx::Space::Const ? symbols.constants : 0;
  std::byte* bytes = host_pointer(window + symbols.addresses.at(&variable));
  std::memset(bytes, 0, variable.bytes());
  if (!variable.initial_bytes.empty()) {
    std::memcpy(bytes, variable.initial_bytes.data(),
                std::min(variable.initial_bytes.size(), variable.bytes()));
  }
  for (const ptx::Relocation& relocation : variable.relocations) {
    const std::optional<std::uint64_t> value = relocated_value(symbols, relocation, stored.owner);
    const std::uint64_t width = relocation.byte ? 1 : std::min(ptx::size_of(variable.type), 8U);
    if (!value || relocation.offset + width > variable.bytes()) {
      return fail(
          "line {}: {} is initialised with the address of {}, which the module does not define; link it "
          "first",
          variable.line, variable.name, relocation.symbol);
    }
    const std::uint64_t part = *value >> (8 * (relocation.byte.value_or(0) % 8));
    std::memcpy(bytes + relocation.offset, &part, width);
  }
  return {};
}

}  // namespace

Symbols::Symbols(const ptx::Module& module, Memory& device_memory) : memory(&device_memory) {
  for (const ptx::Function& each : module.functions) functions[each.name] = &each;
  for (const ptx::Variable& each : module.variables) variables[each.name] = &each;
  number_function_pointers(*this, module);
}

Symbols::~Symbols() {
  for (const auto& [each, address] : addresses) {
    if (each->space == ptx::Space::Global) std::ignore = memory->free(address, RegionKind::Variable);
  }
  if (constants != 0) std::ignore = memory->free(constants, RegionKind::Constants);
}

Result<void> Symbols::place_variables(const ptx::Module& module) {
  const std::vector<StoredVariable> stored = stored_variables(module);
  for (const auto& [each, owner] : stored) {
    if (each->space == ptx::Space::Const) {
      addresses[each] = align_up(constant_bytes, each->effective_alignment());
      constant_bytes = addresses[each] + each->bytes();
      if (constant_bytes > kWindowMask)
        return fail("line {}: {} is too large a constant", each->line, each->name);
      continue;
    }
    const auto address =
        memory->allocate(each->bytes(), RegionKind::Variable, std::max(each->effective_alignment(), 256U));
    if (!address) return fail("line {}: {}: {}", each->line, each->name, address.error().message);
    addresses[each] = *address;
  }
  if (constant_bytes != 0) {
    const auto address = memory->allocate(constant_bytes, RegionKind::Constants);
    if (!address) return tl::unexpected(address.error());
    constants = *address;
  }
  for (const StoredVariable& each : stored) {
    if (auto done = initialise(*this, each); !done) return done;
  }
  return {};
}

const ptx::Function* Symbols::function(std::string_view name) const {
  const auto found = functions.find(name);
  return found == functions.end() ? nullptr : found->second;
}

const ptx::Variable* Symbols::variable(std::string_view name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? nullptr : found->second;
}

std::optional<std::uint64_t> Symbols::pointer_to(const ptx::Function* target) const {
  const auto found = pointers.find(target);
  return found == pointers.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Address> Symbols::address_of(const ptx::Variable* target) const {
  const auto found = addresses.find(target);
  return found == addresses.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace longhaul::interpreter
