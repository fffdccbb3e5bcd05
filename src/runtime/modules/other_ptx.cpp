#include "runtime/modules/other_ptx.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string_view>

#include "base/demangle.h"
#include "image/bytes.h"
#include "machine_code/kernel_interface.h"
#include "rewrite/bind.h"
#include "rewrite/ir/extract.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {
namespace {

using machine_code::CubinFile;
using machine_code::KernelInterface;
using VariableSymbols = std::map<std::string_view, machine_code::Symbol>;

tl::unexpected<slicing::Refusal> builds_differ(std::string_view how) {
  return slicing::reasons::kOtherPtxDiffers.because(how);
}

VariableSymbols variables_in(const CubinFile& cubin) {
  VariableSymbols variables;
  for (const machine_code::Symbol& symbol : cubin.symbols) {
    if (machine_code::is_variable(symbol) && symbol.section != 0 && symbol.section < cubin.sections.size())
      variables.emplace(cubin.name_of(symbol), symbol);
  }
  return variables;
}

// A companion has its own literals, and each build numbers them in its own way.
bool is_shared_with_original(const ptx::Variable& variable) {
  return (variable.space == ptx::Space::Global || variable.space == ptx::Space::Const) &&
         variable.type < ptx::Type::Texref && variable.linkage != ptx::Linkage::Extern &&
         !rewrite::is_literal(variable);
}

// Only the driver knows the value of a pointer, so a variable that starts with one passes.
bool starts_alike(const ptx::Variable& variable, const CubinFile& cubin, const machine_code::Symbol& symbol) {
  const auto trimmed = [](std::string_view bytes) {
    return bytes.substr(0, bytes.find_last_not_of('\0') + 1);
  };
  const auto stored = image::slice(cubin.sections[symbol.section].bytes, symbol.value, symbol.size);
  const std::string written(variable.initial_bytes.begin(), variable.initial_bytes.end());
  return !variable.relocations.empty() || trimmed(stored.value_or("")) == trimmed(written);
}

// The device places a parameter that is aligned to over 16 bytes in its own way, so then only sizes count.
bool has_same_parameters(const ptx::Function& kernel, const KernelInterface& loaded) {
  const std::vector<ptx::Variable>& parameters = kernel.signature.parameters;
  if (parameters.size() != loaded.parameters.size()) return false;
  const ptx::ParameterLayout layout = ptx::lay_out(parameters);
  const bool over_aligned =
      std::ranges::any_of(parameters, [](const ptx::Variable& each) { return each.alignment > 16; });
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].bytes() != loaded.parameters[i].bytes) return false;
    if (!over_aligned && layout.offsets[i] != loaded.parameters[i].offset) return false;
  }
  return true;
}

std::uint64_t threads_by(const ptx::Function& kernel, std::string_view bound) {
  const ptx::Directive* directive = kernel.directive(bound);
  if (!directive) return 0;
  std::uint64_t threads = 1;
  for (const std::string& size : directive->arguments) threads *= std::strtoull(size.c_str(), nullptr, 0);
  return threads;
}

// ptxas chooses the order of the variables, so any amount of padding that their alignments allow passes.
bool has_same_shared_memory(const ptx::Module& extracted, const KernelInterface& loaded) {
  std::uint64_t bytes = 0;
  std::uint64_t padding = 0;
  for (const ptx::Variable& variable : extracted.variables) {
    if (variable.space != ptx::Space::Shared) continue;
    bytes += variable.bytes();
    padding += std::max<std::uint64_t>(variable.effective_alignment(), variable.bytes() == 0 ? 16 : 1) - 1;
  }
  return loaded.static_shared_bytes >= bytes && loaded.static_shared_bytes <= bytes + padding;
}

// A kernel whose body is inside `#if __CUDA_ARCH__ == ...` is empty in other builds, or only reports an
// error.
bool is_stub(const ptx::Function& kernel) {
  const std::vector<ptx::Variable>& parameters = kernel.signature.parameters;
  bool has_instructions = false;
  bool reads_parameter = false;
  rewrite::for_each_instruction(kernel, [&](const ptx::Instruction& instruction) {
    has_instructions = has_instructions || !ptx::ends_block(instruction);
    rewrite::for_each_operand_of(instruction, ptx::Operand::Kind::Symbol, [&](const ptx::Operand& symbol) {
      reads_parameter =
          reads_parameter || std::ranges::count(parameters, symbol.name, &ptx::Variable::name) > 0;
    });
  });
  return parameters.empty() ? !has_instructions : !reads_parameter;
}

}  // namespace

slicing::OrRefusal<void> compare_variables(const CubinFile& cubin, const ptx::Module& module) {
  const VariableSymbols loaded = variables_in(cubin);
  for (const ptx::Variable& variable : module.variables) {
    const auto found = loaded.find(variable.name);
    if (found == loaded.end() || !is_shared_with_original(variable)) continue;
    if (found->second.size != variable.bytes())
      return builds_differ(fmt::format("the variable {} has another size", short_name(variable.name)));
    if (!starts_alike(variable, cubin, found->second))
      return builds_differ(fmt::format("the variable {} has another value", short_name(variable.name)));
  }
  return {};
}

slicing::OrRefusal<void> compare_kernel(const CubinFile& cubin, const ptx::Module& module,
                                        const std::string& kernel) {
  const ptx::Function* function = module.function(kernel);
  if (!function || !function->is_kernel || !function->is_defined()) return builds_differ("the PTX lacks it");
  if (function->unreadable) return {};  // The rewriter refuses it, with a better reason.
  const auto loaded = machine_code::read_interface(cubin, kernel);
  if (!loaded) return builds_differ(loaded.error().message);
  if (!has_same_parameters(*function, *loaded)) return builds_differ("it has other parameters");
  if (threads_by(*function, "maxntid") != loaded->most_threads ||
      threads_by(*function, "reqntid") != loaded->required_threads)
    return builds_differ("it has other launch bounds");
  if (is_stub(*function)) return builds_differ("the PTX has only a stub of it");

  const ptx::Module extracted = rewrite::extract_kernel(module, kernel);
  if (!has_same_shared_memory(extracted, *loaded))
    return builds_differ("it has another amount of shared memory");
  const VariableSymbols variables = variables_in(cubin);
  for (const ptx::Variable& variable : extracted.variables) {
    if (is_shared_with_original(variable) && module.variable(variable.name) &&
        !variables.contains(variable.name))
      return builds_differ(fmt::format("only the PTX has the variable {}", short_name(variable.name)));
  }
  return {};
}

}  // namespace longhaul::runtime
