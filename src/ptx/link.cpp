#include "ptx/link.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "ptx/symbols.h"

namespace longhaul::ptx {
namespace {

template <class Visitor>
void for_each_module_item(Module& module, const Visitor& visit) {
  for (Variable& variable : module.variables) visit(variable);
  for (Function& function : module.functions) visit(function);
}

std::vector<Renaming> separate_internal_names(std::vector<Module>& modules) {
  std::unordered_map<std::string, std::size_t> users;
  NameSet taken;
  for (Module& module : modules) {
    for_each_module_item(module, [&](const auto& item) {
      ++users[item.name];
      taken.insert(item.name);
    });
    for (const Function& function : module.functions) {
      for_each_own_variable(function, [&](const Variable& variable) { taken.insert(variable.name); });
    }
  }

  UniqueNames names(taken);
  std::vector<Renaming> renamings;
  for (std::size_t index = 0; index < modules.size(); ++index) {
    NameMap new_names;
    for_each_module_item(modules[index], [&](auto& item) {
      if (item.linkage != Linkage::Internal || users[item.name] == 1) return;
      renamings.push_back({names.claim(item.name), item.name, index});
      new_names[item.name] = renamings.back().name;
      item.name = renamings.back().name;
    });
    redirect_uses(modules[index], new_names);
  }
  return renamings;
}

enum class Strength : std::uint8_t { Declared, Weak, Common, Strong };

Strength strength_of(Linkage linkage, bool defined) {
  if (!defined) return Strength::Declared;
  if (linkage == Linkage::Weak) return Strength::Weak;
  return linkage == Linkage::Common ? Strength::Common : Strength::Strong;
}
Strength strength_of(const Variable& item) {
  return strength_of(item.linkage, item.linkage != Linkage::Extern);
}
Strength strength_of(const Function& item) {
  // Even a declaration has an instruction if it is unreadable.
  const bool has_body = item.unreadable ? item.unreadable->body.front() != ";" : item.is_defined();
  return strength_of(item.linkage, has_body);
}

void merge_equals(Function& /*kept*/, const Function& /*other*/) {}
void merge_equals(Variable& kept, const Variable& other) {
  const std::uint32_t alignment = std::max(kept.effective_alignment(), other.effective_alignment());
  if (kept.linkage == Linkage::Common && other.bytes() > kept.bytes()) kept = other;
  if (alignment > kept.effective_alignment()) kept.alignment = alignment;
}

template <class Item>
Result<void> resolve(std::vector<Module>& modules, std::vector<Item> Module::* list,
                     std::vector<Item>& linked) {
  std::unordered_map<std::string, std::size_t> places;
  for (Module& module : modules) {
    for (Item& item : module.*list) {
      const auto [place, is_new] = places.try_emplace(item.name, linked.size());
      if (is_new) {
        linked.push_back(std::move(item));
        continue;
      }
      Item& kept = linked[place->second];
      if (strength_of(item) > strength_of(kept)) {
        kept = std::move(item);
      } else if (strength_of(item) == Strength::Strong) {
        return fail("{} is defined in two of the linked files", quote(item.name));
      } else if (strength_of(item) == strength_of(kept)) {
        merge_equals(kept, item);
      }
    }
  }
  return {};
}

void merge_source_files(Module& from, Module& into) {
  std::unordered_map<std::uint32_t, std::uint32_t> numbers;
  for (SourceFile& file : from.files) {
    const auto number = static_cast<std::uint32_t>(into.files.size() + 1);
    numbers[file.index] = number;
    into.files.push_back({number, std::move(file.path)});
  }
  for (Function& function : from.functions) {
    for (Block& block : function.blocks) {
      for (Instruction& instruction : block.code) {
        for (SourceLocation* source : {&instruction.source, &instruction.outer_source}) {
          const auto number = numbers.find(source->file);
          if (number == numbers.end() || source->line == 0) {
            *source = {};
          } else {
            source->file = number->second;
          }
        }
      }
    }
  }
}

void add_missing(const std::vector<std::string>& from, std::vector<std::string>& into) {
  NameSet present(into.begin(), into.end());
  for (const std::string& text : from) {
    if (present.insert(text).second) into.push_back(text);
  }
}

void merge_preamble(Module& from, Module& into) {
  into.version = std::max(into.version, from.version);
  // At one number, "sm_100a" can do all that "sm_100f" can, and that all that "sm_100" can.
  const auto reach = [](const Module& module) {
    return std::tuple(module.sm(), module.target.ends_with('a'), module.target.ends_with('f'));
  };
  if (reach(from) > reach(into)) into.target = from.target;
  add_missing(from.target_options, into.target_options);
  add_missing(from.pragmas, into.pragmas);
  merge_source_files(from, into);
}

}  // namespace

Result<LinkedModule> link(std::vector<Module> modules) {
  if (modules.empty()) return fail("there are no modules to link");
  LinkedModule linked{.renamings = separate_internal_names(modules)};
  Module& whole = linked.module;
  whole.address_size = modules.front().address_size;
  for (Module& module : modules) {
    if (module.address_size != whole.address_size) return fail("32-bit and 64-bit modules cannot be linked");
    merge_preamble(module, whole);
  }
  if (auto done = resolve(modules, &Module::variables, whole.variables); !done)
    return tl::unexpected(done.error());
  if (auto done = resolve(modules, &Module::functions, whole.functions); !done)
    return tl::unexpected(done.error());

  const NameSet names = module_level_names(whole);
  if (names.size() != whole.variables.size() + whole.functions.size()) {
    return fail("a name is a variable in one of the linked files and a function in another");
  }
  for (Function& function : whole.functions) rename_own_variables(function, names);
  return linked;
}

}  // namespace longhaul::ptx
