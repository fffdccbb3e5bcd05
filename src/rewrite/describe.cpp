#include "rewrite/describe.h"

#include <algorithm>
#include <cstddef>

#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

bool may_contend(const Function& function) {
  bool contends = !function.is_defined() && function.name != "__assertfail";
  for_each_instruction(function, [&](const Instruction& instruction) {
    const std::string_view opcode = instruction.opcode;
    contends = contends ||
               ((opcode == "atom" || opcode == "red" || opcode == "sured") && !instruction.has("shared"));
  });
  return contends;
}

}  // namespace

Manifest describe_original(const ptx::Module& extracted) {
  const Function& kernel = extracted.functions.back();
  Manifest manifest = {.kernel = kernel.name};
  const ptx::ParameterLayout layout = ptx::lay_out(kernel.signature.parameters);
  for (std::size_t i = 0; i < layout.offsets.size(); ++i) {
    manifest.parameters.push_back(
        {layout.offsets[i], static_cast<std::uint32_t>(kernel.signature.parameters[i].bytes())});
  }
  manifest.parameter_bytes = layout.bytes;
  manifest.has_over_aligned_parameter = std::ranges::any_of(
      kernel.signature.parameters, [](const ptx::Variable& each) { return each.alignment > 16; });
  manifest.may_contend = std::ranges::any_of(extracted.functions, may_contend);
  return manifest;
}

void describe_state(const SlicedKernel& kernel, const Saves& saves, const Origins& origins,
                    Manifest& manifest) {
  const SavedState& state = saves.state;
  for (std::size_t i = 0; i < kernel.sites.size(); ++i) {
    Safepoint& safepoint = manifest.safepoints.emplace_back(origins.locate(kernel.sites[i]));
    safepoint.number = saves.sites[i].number;
    safepoint.saved_bytes = 4 * (state.common_words() + saves.sites[i].register_words);
  }
  std::ranges::stable_sort(manifest.safepoints, {}, &Safepoint::ptx_line);
  manifest.thread_bytes = 4 * state.row_words();
  manifest.static_shared_bytes = state.static_shared_bytes();
  manifest.saves_dynamic_shared = state.has_dynamic_shared();
}

}  // namespace longhaul::rewrite
