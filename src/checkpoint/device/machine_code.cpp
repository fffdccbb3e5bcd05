#include "checkpoint/device/machine_code.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/demangle.h"
#include "base/hash.h"
#include "machine_code/kernel_interface.h"
#include "rewrite/bind.h"
#include "rewrite/prepare/support.h"

namespace longhaul::checkpoint {
namespace {

constexpr std::uint8_t kManagedSymbol = 4;
// These types of relocation give the target of a call.
constexpr std::uint32_t kCallTypes[] = {58, 75};

bool holds_variables(const machine_code::Section& section) {
  return section.name.starts_with(".nv.global") || section.name == ".nv.constant3";
}

}  // namespace

Result<MachineCode> MachineCode::read(std::string_view cubin) {
  auto file = machine_code::CubinFile::read(cubin);
  if (!file) return tl::unexpected(file.error());
  MachineCode code;
  code.file_ = std::move(*file);
  if (auto known = code.read_symbols().and_then([&] { return code.check_function_pointers(); }); !known)
    return tl::unexpected(known.error());
  code.digest_ = hash_bytes(cubin).hex();
  // A framework has hundreds of megabytes of code, and only the lists of parameters are needed again.
  std::erase_if(code.file_.sections,
                [](const machine_code::Section& section) { return !section.name.starts_with(".nv.info."); });
  code.file_.symbols = {};
  return code;
}

Result<void> MachineCode::read_symbols() {
  std::set<std::string_view> names;
  for (const machine_code::Symbol& symbol : file_.symbols) {
    const std::string_view name = file_.name_of(symbol);
    if (machine_code::is_function(symbol) && symbol.section == 0) {
      of_module_.prints |= name == "vprintf";
      of_module_.uses_heap |= name == "malloc" || name == "free";
      if (!rewrite::is_system_call(name)) of_module_.external_call = name;
    }
    if (!machine_code::is_variable(symbol) || !holds_variables(file_.sections[symbol.section]) ||
        symbol.size == 0) {
      continue;
    }
    if ((symbol.other & kManagedSymbol) != 0) return fail("it has the managed variable {}", short_name(name));
    const bool is_literal = rewrite::is_literal({.name = std::string(name)});
    if (names.insert(name).second) {
      variables_.push_back({std::string(name), is_literal});
    } else if (!is_literal) {
      return fail("it has several variables named {}", short_name(name));
    }
  }
  return {};
}

// The address of linked code differs from run to run, and a kernel could leave it anywhere in memory.
Result<void> MachineCode::check_function_pointers() const {
  for (const machine_code::Section& section : file_.sections) {
    const machine_code::Section& owner = file_.sections[section.owner()];
    if (!owner.is_code() && !owner.name.starts_with(".nv.constant") && !holds_variables(owner)) continue;
    for (const machine_code::Relocation& relocation : machine_code::relocations_in(section)) {
      // An address in a function's own section is that of a return.
      const machine_code::Symbol& symbol = file_.symbols[relocation.symbol];
      if (machine_code::is_function(symbol) && symbol.section != 0 && symbol.section != section.owner() &&
          std::ranges::count(kCallTypes, relocation.type) == 0) {
        return fail("it takes the address of {}", short_name(file_.name_of(symbol)));
      }
    }
  }
  return {};
}

Result<rewrite::Footprint> MachineCode::footprint_of(const std::string& kernel) const {
  return machine_code::read_interface(file_, kernel).map([&](machine_code::KernelInterface&& found) {
    rewrite::Footprint footprint = of_module_;
    footprint.parameters = std::move(found.parameters);
    for (const auto& [offset, bytes] : footprint.parameters) {
      footprint.read_bytes.resize(std::max<std::size_t>(footprint.read_bytes.size(), offset + bytes));
      std::fill_n(footprint.read_bytes.begin() + offset, bytes, true);
    }
    return footprint;
  });
}

}  // namespace longhaul::checkpoint
