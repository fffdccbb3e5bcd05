#include "machine_code/variables.h"

#include <functional>
#include <set>
#include <utility>

#include "image/bytes.h"
#include "machine_code/kernel_code.h"
#include "machine_code/records.h"
#include "slicing/reasons.h"

namespace longhaul::machine_code {
namespace {

// These are types of relocation. The first two fill a 64-bit word. The others put a half of the address in an
// instruction's immediate operand.
constexpr std::uint32_t kAddress = 2;
constexpr std::uint32_t kGenericAddress = 4;
constexpr std::uint32_t kLowHalf = 56;
constexpr std::uint32_t kHighHalf = 57;
constexpr std::uint64_t kImmediateOffset = 4;
constexpr std::uint8_t kManagedFlag = 4;

bool holds_globals(const Section& section) { return section.name.starts_with(".nv.global"); }

bool holds_constants(const Section& section) { return section.name == ".nv.constant3"; }

// Variables are found by name, so one that the copy needs must not share its name. Linked files often have
// strings of the same name.
using Names = std::multiset<std::string, std::less<>>;

Names names_of_variables(const CubinFile& file) {
  Names names;
  for (const Symbol& symbol : file.symbols) {
    const Section& section = file.sections[symbol.section];
    if (is_variable(symbol) && (holds_globals(section) || holds_constants(section)))
      names.emplace(file.name_of(symbol));
  }
  return names;
}

Result<void> apply(const Relocation& relocation, bool has_addend, std::uint64_t address, std::string& bytes) {
  const bool is_half = relocation.type == kLowHalf || relocation.type == kHighHalf;
  if (!is_half && relocation.type != kAddress && relocation.type != kGenericAddress)
    return fail("it has a relocation of type {}", relocation.type);
  const auto word = image::read_record<std::uint64_t>(bytes, relocation.offset);
  // Without an addend in the record, the field holds it. How half an address would take that is not known.
  if (!word || (is_half && !has_addend && *word >> 32 != 0))
    return fail("it has a relocation that cannot be applied");
  address += has_addend || is_half ? relocation.addend : *word;
  const std::string value =
      is_half ? bytes_of(static_cast<std::uint32_t>(relocation.type == kHighHalf ? address >> 32 : address))
              : bytes_of(address);
  bytes.replace(relocation.offset + (is_half ? kImmediateOffset : 0), value.size(), value);
  return {};
}

slicing::OrRefusal<void> bind_section(CubinFile& file, Section& relocations, const Names& names,
                                      const VariableFinder& find) {
  std::vector<Relocation> left;
  for (const Relocation& relocation : relocations_in(relocations)) {
    const Symbol& symbol = file.symbols[relocation.symbol];
    if (!holds_globals(file.sections[symbol.section])) {
      left.push_back(relocation);
      continue;
    }
    const std::string name(file.name_of(symbol));
    if (names.count(name) > 1) return slicing::reasons::kAmbiguousName.because(name);
    const auto address = find(name, (symbol.other & kManagedFlag) != 0);
    if (!address) return tl::unexpected(address.error());
    const auto applied = apply(relocation, relocations.name.starts_with(".rela."), *address,
                               file.sections[relocations.owner()].bytes);
    if (!applied) return unrecognised(applied.error().message);
  }
  set_relocations(relocations, left);
  return {};
}

// Returns the __constant__ variables.
slicing::OrRefusal<std::vector<slicing::MirroredConstant>> list_constants(const CubinFile& file,
                                                                          const Names& names) {
  std::vector<slicing::MirroredConstant> constants;
  for (const Symbol& symbol : file.symbols) {
    if (!is_variable(symbol) || !holds_constants(file.sections[symbol.section]) || symbol.size == 0) continue;
    const std::string_view name = file.name_of(symbol);
    if (names.count(name) > 1) return slicing::reasons::kAmbiguousName.because(name);
    constants.push_back({std::string(name), symbol.size});
  }
  return constants;
}

}  // namespace

slicing::OrRefusal<BoundCubin> bind_variables(std::string_view cubin, const VariableFinder& find) {
  auto file = CubinFile::read(cubin);
  if (!file) return unrecognised(file.error().message);
  const Names names = names_of_variables(*file);
  auto constants = list_constants(*file, names);
  if (!constants) return tl::unexpected(constants.error());
  for (Section& section : file->sections) {
    if (!section.is_relocations() || holds_globals(file->sections[section.owner()])) continue;
    if (const auto bound = bind_section(*file, section, names, find); !bound)
      return tl::unexpected(bound.error());
  }
  if (const auto removed = file->remove_sections(holds_globals); !removed)
    return unrecognised(removed.error().message);
  return BoundCubin{file->write(), std::move(*constants)};
}

}  // namespace longhaul::machine_code
