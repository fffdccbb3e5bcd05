// What each name means at the point that the parser has reached.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/ir.h"
#include "ptx/lexer.h"

namespace longhaul::ptx::syntax {

struct Meaning {
  enum class Kind : std::uint8_t {
    Register,
    Variable,
    Function,
    Prototype,
    CallTargets,
    BranchTargets,
    Unreadable
  };

  Kind kind = Kind::Variable;
  Type type = Type::B8;  // Of a register, or of a variable's elements.
  std::uint32_t vector_width = 1;
  std::uint32_t prototype = 0;
  std::string symbol;            // The name in the IR of a variable or function.
  std::vector<Operand> targets;  // Of a target list, or the functions in a variable that may be a call table.
};

Meaning meaning_of(const Variable& variable);

class Scopes {
 public:
  struct Found {
    const Meaning* meaning = nullptr;  // Valid until the next declaration.
    std::uint64_t register_key = 0;    // The same only for the same register of the same declaration.
  };

  void open() { scope_starts_.push_back(entries_.size()); }
  void close();
  std::uint32_t depth() const { return static_cast<std::uint32_t>(scope_starts_.size()); }

  // Module-level names may be declared again; the module checks that they agree.
  void declare_in_module(const std::string& name, Meaning meaning);
  void declare_function(const std::string& name);
  // With a count, declares `name0` and onward, as `name<count>` does, at no cost for those never used.
  void declare(const std::string& name, Meaning meaning, std::uint32_t line,
               std::optional<std::uint32_t> count = std::nullopt);

  Found find(std::string_view name) const;
  bool is_function(std::string_view symbol) const;

  // A name for a function's variable that no other declaration has.
  std::string mark(const std::string& name);

  // Counts copies of a name towards kMaxExpandedItems. A long name counts as several.
  void charge_expansion(std::string_view name, std::uint64_t copies, std::uint32_t line);

 private:
  struct NameHash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
    std::size_t operator()(std::string_view name) const { return std::hash<std::string_view>()(name); }
  };
  template <class Value>
  using Table = std::unordered_map<std::string, Value, NameHash, std::equal_to<>>;

  static constexpr std::size_t kNone = ~std::size_t{0};

  struct Entry {
    std::string name;
    Meaning meaning;
    std::optional<std::uint32_t> count;
    std::size_t shadowed = kNone;
    std::uint64_t serial = 0;
  };

  std::size_t find_range(std::string_view name, std::uint32_t& index) const;

  Table<Meaning> module_;
  Table<std::size_t> names_;
  Table<std::size_t> ranges_;
  std::vector<Entry> entries_;
  std::vector<std::size_t> scope_starts_;
  std::uint64_t serial_ = 0;
  std::uint64_t expanded_ = 0;
};

}  // namespace longhaul::ptx::syntax
