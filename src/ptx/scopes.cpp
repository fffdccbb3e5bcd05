#include "ptx/scopes.h"

#include <charconv>
#include <utility>

#include "ptx/limits.h"
#include "ptx/symbols.h"

namespace longhaul::ptx::syntax {

Meaning meaning_of(const Variable& variable) {
  Meaning meaning{.type = variable.type, .vector_width = variable.vector_width, .symbol = variable.name};
  if (variable.space == Space::Reg) meaning.kind = Meaning::Kind::Register;
  for (const Relocation& relocation : variable.relocations) {
    if (relocation.byte.value_or(0) != 0) continue;
    meaning.targets.push_back({.kind = Operand::Kind::Symbol, .name = relocation.symbol});
  }
  return meaning;
}

void Scopes::close() {
  for (; entries_.size() > scope_starts_.back(); entries_.pop_back()) {
    const Entry& entry = entries_.back();
    Table<std::size_t>& table = entry.count ? ranges_ : names_;
    if (entry.shadowed == kNone) {
      table.erase(entry.name);
    } else {
      table[entry.name] = entry.shadowed;
    }
  }
  scope_starts_.pop_back();
}

void Scopes::declare_in_module(const std::string& name, Meaning meaning) {
  module_.insert_or_assign(name, std::move(meaning));
}

void Scopes::declare_function(const std::string& name) {
  declare_in_module(name, {.kind = Meaning::Kind::Function, .symbol = name});
}

void Scopes::declare(const std::string& name, Meaning meaning, std::uint32_t line,
                     std::optional<std::uint32_t> count) {
  std::size_t& latest = (count ? ranges_ : names_).try_emplace(name, kNone).first->second;
  if (latest != kNone && latest >= scope_starts_.back()) {
    fail_for_mistake(line, cite(name) + " is declared twice in one scope");
  }
  entries_.push_back({name, std::move(meaning), count, latest, ++serial_});
  latest = entries_.size() - 1;
}

std::size_t Scopes::find_range(std::string_view name, std::uint32_t& index) const {
  std::size_t digits = name.size();
  while (digits > 0 && name[digits - 1] >= '0' && name[digits - 1] <= '9') --digits;
  if (std::from_chars(name.data() + digits, name.data() + name.size(), index).ec != std::errc()) return kNone;
  const auto found = ranges_.find(name.substr(0, digits));
  std::size_t entry = found == ranges_.end() ? kNone : found->second;
  while (entry != kNone && index >= entries_[entry].count) entry = entries_[entry].shadowed;
  return entry;
}

Scopes::Found Scopes::find(std::string_view name) const {
  std::uint32_t index = 0;
  std::size_t entry = find_range(name, index);
  const auto exact = names_.find(name);
  if (exact != names_.end() && (entry == kNone || exact->second > entry)) {
    entry = exact->second;
    index = 0;
  }
  if (entry != kNone) return {&entries_[entry].meaning, entries_[entry].serial << 32 | index};
  const auto in_module = module_.find(name);
  return {in_module == module_.end() ? nullptr : &in_module->second};
}

bool Scopes::is_function(std::string_view symbol) const {
  const auto found = module_.find(symbol);
  return found != module_.end() && found->second.kind == Meaning::Kind::Function;
}

std::string Scopes::mark(const std::string& name) { return name + kScopeMark + std::to_string(++serial_); }

void Scopes::charge_expansion(std::string_view name, std::uint64_t copies, std::uint32_t line) {
  expanded_ += copies * (1 + name.size() / 256);
  if (expanded_ > kMaxExpandedItems) {
    fail_for_mistake(line, "the module's target lists and numbered variables pass the limit of " +
                               std::to_string(kMaxExpandedItems) + " items");
  }
}

}  // namespace longhaul::ptx::syntax
