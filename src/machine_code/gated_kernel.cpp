#include "machine_code/gated_kernel.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/arithmetic.h"
#include "image/bytes.h"
#include "machine_code/constants.h"
#include "machine_code/kernel_code.h"
#include "machine_code/records.h"
#include "machine_code/remap.h"
#include "machine_code/wave_time.h"
#include "slicing/gate.h"
#include "slicing/reasons.h"

namespace longhaul::machine_code {
namespace {

constexpr std::uint32_t kAddedBytes = sizeof(slicing::GateParameters);
// Larger parameters have another kind of record, and before sm_90 another place in the bank.
constexpr std::uint32_t kSmallParameters = 4352;
constexpr std::uint32_t kLargestParameters = 32764;
constexpr std::uint32_t kPlainParameterFlags = 0x1F000;
constexpr std::size_t kInstructionsInLine = 8;  // Code is padded to cache lines of 128 bytes.
constexpr unsigned kRegistersShift = 24;        // Some cubins have the register count in their code's `info`.

std::uint32_t added_offset(const KernelCode& kernel) {
  return static_cast<std::uint32_t>(round_up(kernel.parameter_bytes, 8));
}

slicing::OrRefusal<KernelCode> extract_gateable(std::string_view cubin, const std::string& name) {
  auto kernel = KernelCode::extract(cubin, name);
  if (!kernel) return kernel;
  const std::uint32_t sm = kernel->file.sm();
  const std::uint32_t total = added_offset(*kernel) + kAddedBytes;
  if (total > kLargestParameters ||
      (sm < kHopper && total > kSmallParameters && kernel->parameter_bytes <= kSmallParameters))
    return slicing::reasons::kNoRoomForGate.because(
        fmt::format("they take {} bytes", kernel->parameter_bytes));
  for (const Instruction& instruction : kernel->code) {
    const auto read = constant_read(sm, instruction);
    if (read && read->is_certain && read->touches(DriverConstants::of(sm).grid_id, 2))
      return slicing::reasons::kGridId.because("it differs between slices");
  }
  return kernel;
}

// The gate is copied as it is, so it must need nothing but its instructions, and must never part a warp.
Result<void> check_gate(const KernelCode& gate, const KernelCode& kernel) {
  if (gate.file.sm() != kernel.file.sm() || gate.parameter_base != kernel.parameter_base ||
      gate.parameter_bytes != added_offset(kernel) + kAddedBytes)
    return fail("the compiler places its parameters differently");
  const auto is_needed = [](const Section& section) {
    return !section.bytes.empty() &&
           (section.is_relocations() ||
            (section.name.starts_with(".nv.constant") && !section.name.starts_with(".nv.constant0")));
  };
  const auto is_marker = [](const Instruction& each) { return each.operation() == PMTRIG; };
  const auto is_awkward = [&](const Instruction& each) {
    return each.operation() == CallAbs || each.operation() == CallRel || each.operation() == BSSY ||
           (is_marker(each) && each.get(field::kGuard) != kAlways);
  };
  const std::vector<std::uint32_t> frame = words_of(gate.file_attributes, Attribute::kFrameBytes);
  if (std::ranges::any_of(gate.file.sections, is_needed) || std::ranges::any_of(gate.code, is_awkward) ||
      std::ranges::none_of(gate.code, is_marker) || frame != std::vector<std::uint32_t>{gate.symbol, 0})
    return fail("the compiler made a gate that cannot be copied");
  return {};
}

void pad(Code& code) { code.resize(round_up(code.size(), kInstructionsInLine), nop()); }

// Returns the offset of the gate in bytes.
std::uint32_t append_gate(Code& code, const Code& gate, std::uint32_t sm) {
  pad(code);
  const std::size_t start = code.size();
  const std::size_t back = start + gate.size();
  for (const Instruction& each : gate)
    code.push_back(each.operation() == PMTRIG ? branch(sm, code.size(), back, kAllScoreboards) : each);
  code.push_back(nop({.stall = kLongestLatency, .wait_mask = kAllScoreboards}));
  code.push_back(code[0].with(field::kReuse, 0));
  code.push_back(branch(sm, code.size(), 1));
  code[0] = branch(sm, 0, start);
  return static_cast<std::uint32_t>(start * kInstructionBytes);
}

// Code ends with a branch to itself and a line of padding, because the GPU fetches instructions ahead.
void append_end(Code& code, std::uint32_t sm) {
  code.push_back(branch(sm, code.size(), code.size()));
  code.resize(code.size() + kInstructionsInLine, nop());
  pad(code);
}

void list_gate_instructions(Attributes& attributes, const Attributes& gate, std::uint32_t start) {
  for (const Attribute::Kind kind : {Attribute::kExits, Attribute::kBlockIndexReads}) {
    Attribute* list = find_attribute(attributes, kind);
    for (const std::uint32_t offset : words_of(gate, kind)) {
      if (list) list->bytes += bytes_of(start + offset);
    }
  }
  const auto uses_z = [](const Attribute& each) { return each.kind == Attribute::kBlockIndexZUsed; };
  if (std::ranges::none_of(attributes, uses_z))
    std::ranges::copy_if(gate, std::back_inserter(attributes), uses_z);
}

// Replaces every record of the kernel's parameters.
Result<void> add_parameter(KernelCode& kernel) {
  Section& bank = *kernel.section(".nv.constant0.");
  const auto& symbols = kernel.file.symbols;
  const auto symbol = std::ranges::find(symbols, &bank - kernel.file.sections.data(), &Symbol::section);
  if (symbol == symbols.end()) return fail("the bank of its parameters has no symbol");
  const std::uint32_t total = added_offset(kernel) + kAddedBytes;
  bank.bytes.resize(kernel.parameter_base + total);

  const bool is_large =
      total > kSmallParameters || find_attribute(kernel.attributes, Attribute::kLargeParameter);
  const std::uint8_t kind = is_large ? Attribute::kLargeParameter : Attribute::kParameter;
  std::erase_if(kernel.attributes, [&](const Attribute& each) {
    return each.kind == Attribute::kParameterBank || each.kind == Attribute::kParameterBytes ||
           (is_large && each.kind == Attribute::kParameter);
  });
  // The other parameters keep their records, unless those are of the wrong kind.
  const std::size_t kept =
      find_attribute(kernel.attributes, static_cast<Attribute::Kind>(kind)) ? kernel.parameters.size() : 0;
  kernel.parameters.push_back({added_offset(kernel), kAddedBytes});
  for (std::size_t i = kept; i < kernel.parameters.size(); ++i) {
    const auto [offset, bytes] = kernel.parameters[i];
    const ParameterRecord record = {
        0, static_cast<std::uint16_t>(i), static_cast<std::uint16_t>(offset),
        is_large ? bytes : bytes << ParameterRecord::kSizeShift | kPlainParameterFlags};
    kernel.attributes.insert(std::ranges::find(kernel.attributes, kind, &Attribute::kind),
                             {.kind = kind, .bytes = bytes_of(record)});
  }
  const ParameterBank place = {static_cast<std::uint32_t>(symbol - symbols.begin()),
                               static_cast<std::uint16_t>(kernel.parameter_base),
                               static_cast<std::uint16_t>(total)};
  kernel.attributes.push_back({Attribute::Format::Half, Attribute::kParameterBytes, place.bytes});
  kernel.attributes.push_back({.kind = Attribute::kParameterBank, .bytes = bytes_of(place)});
  return {};
}

Result<void> raise_register_count(KernelCode& kernel, const KernelCode& gate) {
  const std::vector<std::uint32_t> of_gate = words_of(gate.file_attributes, Attribute::kRegisterCount);
  if (of_gate.size() != 2) return fail("the gate has no register count");
  std::uint32_t& info = kernel.section(".text.")->record.info;
  bool is_raised = info >> kRegistersShift != 0;
  if (is_raised) info = std::max(info, of_gate[1] << kRegistersShift | (info % (1U << kRegistersShift)));
  for (Attribute& attribute : kernel.file_attributes) {
    const std::vector<std::uint32_t> words = attribute.words();
    if (attribute.kind != Attribute::kRegisterCount || words.size() != 2 || words[0] != kernel.symbol)
      continue;
    attribute.bytes = bytes_of(kernel.symbol) + bytes_of(std::max(words[1], of_gate[1]));
    is_raised = true;
  }
  return is_raised ? Result<void>() : fail("it has no register count");
}

Result<std::string> write_kernel(KernelCode& kernel) {
  auto own = write_attributes(kernel.attributes);
  auto all = write_attributes(kernel.file_attributes);
  if (!own || !all) return own ? all : own;
  kernel.section(".nv.info.")->bytes = std::move(*own);
  kernel.file.find(".nv.info")->bytes = std::move(*all);
  std::string& text = kernel.section(".text.")->bytes;
  const std::size_t old_end = std::exchange(text, bytes_of(kernel.code)).size();
  // The kernel's symbol grows, and so does that of the last function in its section.
  const std::uint16_t section = kernel.file.symbols[kernel.symbol].section;
  for (Symbol& symbol : kernel.file.symbols) {
    if (is_function(symbol) && symbol.section == section && symbol.value + symbol.size == old_end)
      symbol.size = text.size() - symbol.value;
  }
  return kernel.file.write();
}

// `gate` is null for a copy that has none.
Result<std::string> edit(KernelCode& kernel, const KernelCode* gate, unsigned remapped_axes) {
  Result<void> done = gate ? check_gate(*gate, kernel) : Result<void>();
  if (done && remapped_axes != 0)
    done = remap(kernel, kernel.parameter_base + added_offset(kernel), remapped_axes);
  if (done) done = add_parameter(kernel);
  if (done && gate) done = raise_register_count(kernel, *gate);
  if (!done) return tl::unexpected(done.error());
  if (gate)
    list_gate_instructions(kernel.attributes, gate->attributes,
                           append_gate(kernel.code, gate->code, kernel.file.sm()));
  append_end(kernel.code, kernel.file.sm());
  return write_kernel(kernel);
}

}  // namespace

slicing::OrRefusal<KernelFacts> describe_kernel(std::string_view cubin, const std::string& name) {
  auto kernel = extract_gateable(cubin, name);
  if (!kernel) return tl::unexpected(kernel.error());
  for (const Attributes* list : {&kernel->attributes, &kernel->file_attributes}) {
    const auto unknown = std::ranges::find_if_not(*list, &Attribute::allows_gate);
    if (unknown != list->end()) return unrecognised(fmt::format("it has the attribute {:#x}", unknown->kind));
  }
  KernelFacts facts = {kernel->file.sm(), kernel->parameters, kernel->parameter_bytes, longest_wave(*kernel)};
  facts.may_wait = !facts.wave_time && can_poll(*kernel);
  facts.can_remap =
      remap(*kernel, kernel->parameter_base + added_offset(*kernel), slicing::kAllAxes).has_value();
  return facts;
}

slicing::OrRefusal<std::string> make_copy(std::string_view cubin, const std::string& name,
                                          slicing::CopyForm form, const Assembler& assemble) {
  auto kernel = extract_gateable(cubin, name);
  if (!kernel) return tl::unexpected(kernel.error());
  std::optional<KernelCode> gate;
  if (form.has_gate) {
    auto made = assemble(slicing::gate_ptx(added_offset(*kernel)), kernel->file.sm())
                    .and_then([](const std::string& bytes) {
                      return KernelCode::extract(bytes, std::string(slicing::kGateKernel));
                    });
    if (!made) return tl::unexpected(made.error());
    gate = std::move(*made);
  }
  auto copy = edit(*kernel, gate ? &*gate : nullptr, form.remapped_axes);
  if (!copy) return unrecognised(copy.error().message);
  return std::move(*copy);
}

}  // namespace longhaul::machine_code
