#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/result.h"
#include "interpreter/memory.h"
#include "ptx/ir.h"

namespace longhaul::interpreter {

// What the module-level names of one loaded module stand for. Owns the storage of its variables.
struct Symbols {
  static constexpr std::uint64_t kPointerStep = 8;

  // `module` must outlive this.
  Symbols(const ptx::Module& module, Memory& device_memory);
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;
  ~Symbols();

  // Allocates and initialises the `.global` and `.const` variables, also those declared in functions.
  Result<void> place_variables(const ptx::Module& module);

  const ptx::Function* function(std::string_view name) const;
  const ptx::Variable* variable(std::string_view name) const;
  // What a pointer to the function holds in this module: 8 times its 1-based place among the functions whose
  // address is taken, in initialisers first and then in code. Empty if its address is never taken.
  std::optional<std::uint64_t> pointer_to(const ptx::Function* target) const;
  // Within its own state space. Empty for a variable with no storage: an `.extern` or a texture reference.
  std::optional<Address> address_of(const ptx::Variable* target) const;

  Memory* memory;
  std::unordered_map<std::string_view, const ptx::Function*> functions;
  std::unordered_map<std::string_view, const ptx::Variable*> variables;
  std::unordered_map<const ptx::Variable*, Address> addresses;
  std::vector<const ptx::Function*> pointed_to;  // In the order of their pointers.
  std::unordered_map<const ptx::Function*, std::uint64_t> pointers;
  Address constants = 0;
  std::uint64_t constant_bytes = 0;
};

}  // namespace longhaul::interpreter
