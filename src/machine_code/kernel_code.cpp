#include "machine_code/kernel_code.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "image/bytes.h"
#include "machine_code/kernel_interface.h"
#include "machine_code/records.h"
#include "slicing/reasons.h"

namespace longhaul::machine_code {
namespace {

// The copy does without debug information. It must not have Mercury's sections either, which hold the same
// kernel a second time from sm_100 on: a driver that ran those would skip the gate.
constexpr auto kDroppedSections =
    std::to_array<std::string_view>({".debug_", ".nv_debug", ".nv.merc.", ".nv.capmerc."});
constexpr auto kKnownSections = std::to_array<std::string_view>(
    {".text.", ".nv.info", ".nv.constant", ".nv.shared", ".nv.local", ".nv.global", ".rel.", ".rela.",
     ".note.nv.", ".nv.compat", ".nv.callgraph", ".nv.prototype", ".nv.rel.action", ".nv.metadata",
     ".nv.host", ".shstrtab", ".strtab"});
// The gate runs these in another place. None depends on its address. Only code for sm_87 starts with ISETP.
constexpr auto kMovableOperations =
    std::to_array<unsigned>({MOV, ISETP, IMAD, LDC, ULDC, LDCU, S2R, S2UR, CS2R, NOP});
// These relocations give the target of a call.
constexpr auto kCallRelocations = std::to_array<std::uint32_t>({58, 75});
constexpr std::uint8_t kFirstTextureType = 10;  // The types of samplers and surfaces follow.

bool has_prefix(std::string_view name, std::span<const std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

// The records of these two sections are pairs of numbers. The first is a function's symbol, or 0 in a
// heading.
void forget_removed_functions(CubinFile& file) {
  for (const std::string_view name : {".nv.callgraph", ".nv.prototype"}) {
    Section* section = file.find(name);
    if (!section) continue;
    auto pairs = records_in<std::array<std::uint32_t, 2>>(section->bytes);
    std::erase_if(pairs, [&](const auto& pair) { return file.was_removed(pair[0]); });
    section->bytes = bytes_of(pairs);
  }
}

Result<void> remove_other_kernels(KernelCode& kernel) {
  CubinFile& file = kernel.file;
  std::vector<bool> is_other(file.sections.size());
  for (const Symbol& symbol : file.symbols) {
    if (is_kernel(symbol)) is_other[symbol.section] = symbol.section != file.symbols[kernel.symbol].section;
  }
  const Section* first = file.sections.data();
  auto removed = file.remove_sections([&](const Section& section) {
    return is_other[static_cast<std::size_t>(&section - first)] || has_prefix(section.name, kDroppedSections);
  });
  if (removed) forget_removed_functions(file);
  return removed;
}

Result<void> read_parts(KernelCode& kernel) {
  const Section* text = kernel.section(".text.");
  const Section* info = kernel.section(".nv.info.");
  const Section* file_info = kernel.file.find(".nv.info");
  const Symbol& symbol = kernel.file.symbols[kernel.symbol];
  if (!text || !info || !file_info || text != &kernel.file.sections[symbol.section] || symbol.value != 0)
    return fail("its cubin lacks one of its sections");
  if (text->bytes.empty() || text->bytes.size() % kInstructionBytes != 0 ||
      text->bytes.size() > kMostInstructions * kInstructionBytes)
    return fail("it has {} bytes of code", text->bytes.size());
  kernel.code = records_in<Instruction>(text->bytes);

  auto own = read_attributes(info->bytes);
  auto all = read_attributes(file_info->bytes);
  if (!own || !all) return tl::unexpected(own ? all.error() : own.error());
  kernel.attributes = std::move(*own);
  kernel.file_attributes = std::move(*all);
  std::erase_if(kernel.file_attributes, [&](const Attribute& attribute) {
    const std::vector<std::uint32_t> words = attribute.words();
    return words.size() == 2 && kernel.file.was_removed(words[0]);
  });
  return {};
}

Result<void> read_parameters(KernelCode& kernel) {
  const Section* bank = kernel.section(".nv.constant0.");
  if (!bank) return fail("its cubin has no bank for its parameters");
  kernel.parameter_base = static_cast<std::uint32_t>(bank->bytes.size());
  if (const Attribute* attribute = find_attribute(kernel.attributes, Attribute::kParameterBank)) {
    const auto place = image::read_record<ParameterBank>(attribute->bytes).value_or(ParameterBank{});
    kernel.parameter_base = place.base;
    kernel.parameter_bytes = place.bytes;
  }
  if (bank->bytes.size() >= kernel.parameter_base + kernel.parameter_bytes + sizeof(std::uint32_t))
    return fail("it has constants after its parameters");

  std::uint32_t end = 0;
  for (const ParameterRecord& record : parameter_records(kernel.attributes)) {
    if (record.ordinal != kernel.parameters.size() || record.offset < end || record.size == 0)
      return fail("its parameter {} is out of order", record.ordinal);
    kernel.parameters.push_back({record.offset, record.size});
    end = record.offset + record.size;
  }
  if (end > kernel.parameter_bytes) return fail("its parameters do not fit their bank");
  return {};
}

Result<void> check_sections(const KernelCode& kernel) {
  for (const Section& section : std::span(kernel.file.sections).subspan(1)) {
    if (section.name != ".symtab" && !has_prefix(section.name, kKnownSections))
      return fail("its cubin has the section {}", section.name);
  }
  return {};
}

// The first instruction moves behind the gate, so nothing may refer to its place.
Result<void> check_code(const KernelCode& kernel) {
  const std::uint32_t sm = kernel.file.sm();
  const Code& code = kernel.code;
  if (std::ranges::count(kMovableOperations, code[0].operation()) == 0)
    return fail("it starts with the opcode {:#x}", code[0].get(field::kOpcode));
  for (std::size_t i = 0; i < code.size(); ++i) {
    if (has_target(code[i]) && target_of(sm, code, i) == 0)
      return fail("it branches to its first instruction");
    if (sm >= kBlackwell && code[i].operation() == UGETNEXTWORKID)
      return fail("its blocks take over others that have not started");
  }
  for (const Section& section : kernel.file.sections) {
    if (section.owner() != kernel.file.symbols[kernel.symbol].section) continue;
    for (const Relocation& relocation : relocations_in(section)) {
      if (relocation.offset < kInstructionBytes) return fail("its first instruction is relocated");
    }
  }
  return {};
}

// Refuses what ties the kernel to its own module, in a way that a copy cannot share.
slicing::OrRefusal<void> check_symbols(const CubinFile& file) {
  for (const Symbol& symbol : file.symbols) {
    const std::string_view name = file.name_of(symbol);
    if (name.starts_with("__cudaCDP") || name.starts_with("cudaLaunchDevice") ||
        name.starts_with("cudaGraph"))
      return slicing::reasons::kDeviceRuntime.because(name);
    if (const unsigned type = symbol.info % 16; type >= kFirstTextureType && type < kFirstTextureType + 3)
      return slicing::reasons::kTextureReference.because(name);
  }
  return {};
}

// A linked function has another address in the copy. The module's variables may hold any, since the copy uses
// the original's.
slicing::OrRefusal<void> check_function_pointers(const CubinFile& file) {
  for (const Section& section : file.sections) {
    if (file.sections[section.owner()].name.starts_with(".nv.global")) continue;
    for (const Relocation& relocation : relocations_in(section)) {
      // An address in a function's own section is that of a return.
      const Symbol& symbol = file.symbols[relocation.symbol];
      if (is_function(symbol) && symbol.section != 0 && symbol.section != section.owner() &&
          std::ranges::count(kCallRelocations, relocation.type) == 0)
        return slicing::reasons::kLinkedFunctionPointer.because(file.name_of(symbol));
    }
  }
  return {};
}

}  // namespace

tl::unexpected<slicing::Refusal> unrecognised(std::string_view what) {
  return slicing::reasons::kUnknownMachineCode.because(what);
}

slicing::OrRefusal<KernelCode> KernelCode::extract(std::string_view cubin, const std::string& name) {
  auto file = CubinFile::read(cubin);
  if (!file) return unrecognised(file.error().message);
  if (file->sm() < kOldestSm || file->sm() > kNewestSm)
    return unrecognised(fmt::format("it is for sm_{}", file->sm()));
  KernelCode kernel = {.file = std::move(*file), .name = name};
  const std::vector<Symbol>& symbols = kernel.file.symbols;
  const auto is_wanted = [&](const Symbol& symbol) {
    return is_kernel(symbol) && kernel.file.name_of(symbol) == name;
  };
  const auto matches = std::ranges::count_if(symbols, is_wanted);
  if (matches > 1) return slicing::reasons::kAmbiguousName.because(name);
  if (matches == 0) return unrecognised("its cubin lacks it");
  kernel.symbol = static_cast<std::uint32_t>(std::ranges::find_if(symbols, is_wanted) - symbols.begin());
  if (const auto shareable = check_symbols(kernel.file); !shareable) return tl::unexpected(shareable.error());

  Result<void> known = remove_other_kernels(kernel);
  if (known) known = read_parts(kernel);
  if (known) known = read_parameters(kernel);
  if (known) known = check_sections(kernel);
  if (known) known = check_code(kernel);
  if (!known) return unrecognised(known.error().message);
  return check_function_pointers(kernel.file).map([&] { return std::move(kernel); });
}

bool KernelCode::calls_only(std::initializer_list<std::string_view> functions) const {
  const auto calls_out = [](const Instruction& each) { return each.operation() == CallAbs; };
  if (std::ranges::none_of(code, calls_out)) return true;
  const std::vector<std::uint32_t> external = words_of(attributes, Attribute::kExternalFunctions);
  return !external.empty() && std::ranges::count_if(file.sections, &Section::is_code) == 1 &&
         std::ranges::all_of(external, [&](std::uint32_t callee) {
           return callee < file.symbols.size() &&
                  std::ranges::count(functions, file.name_of(file.symbols[callee])) > 0;
         });
}

}  // namespace longhaul::machine_code
