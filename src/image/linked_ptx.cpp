#include "image/linked_ptx.h"

#include <algorithm>
#include <utility>

#include "ptx/parser.h"
#include "ptx/printer.h"
#include "ptx/symbols.h"

namespace longhaul::image {
namespace {

bool may_fuse(const ptx::Instruction& instruction) {
  const auto has_any = [&](std::initializer_list<std::string_view> modifiers) {
    return std::any_of(modifiers.begin(), modifiers.end(),
                       [&](std::string_view modifier) { return instruction.has(modifier); });
  };
  return (instruction.opcode == "add" || instruction.opcode == "sub" || instruction.opcode == "mul") &&
         has_any({"f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"}) &&
         !has_any({"rn", "rz", "rm", "rp"});
}

// ptxas fuses no instruction that names its rounding, so this keeps one file's `--fmad false` in a module
// that is assembled without it.
void forbid_fusing(ptx::Module& module) {
  for (ptx::Function& function : module.functions) {
    for (ptx::Block& block : function.blocks) {
      for (ptx::Instruction& instruction : block.code) {
        if (may_fuse(instruction)) instruction.modifiers.insert(instruction.modifiers.begin(), "rn");
      }
    }
  }
}

// The loosest of the files' options.
AssemblerOptions joint_options(const std::vector<SelectedPtx>& files) {
  bool fuses = false;
  bool debug = true;
  bool capped = true;
  std::uint32_t max_registers = 0;
  for (const SelectedPtx& file : files) {
    fuses = fuses || file.options.fuse_multiply_add;
    debug = debug && file.options.debug;
    capped = capped && file.options.max_registers != 0;
    max_registers = std::max(max_registers, file.options.max_registers);
  }
  return parse_assembler_options(std::string(fuses ? "" : " --fmad false") + (debug ? " -g" : "") +
                                 (capped ? " -maxrregcount=" + std::to_string(max_registers) : ""));
}

void drop_overridden(ptx::Module& module, const ptx::NameSet& overriders) {
  for (ptx::Function& function : module.functions) {
    if (function.linkage != ptx::Linkage::Weak || !overriders.contains(function.name)) continue;
    function = {.name = function.name,
                .linkage = ptx::Linkage::Extern,
                .is_kernel = function.is_kernel,
                .signature = function.signature};
  }
}

}  // namespace

Result<SelectedPtx> link_ptx(const std::vector<SelectedPtx>& files,
                             const std::vector<std::string>& foreign_functions) {
  const AssemblerOptions options = joint_options(files);
  std::vector<ptx::Module> modules;
  for (const SelectedPtx& file : files) {
    auto module = ptx::parse_for_linking(file.text);
    if (!module) return fail("linked file {}: {}", modules.size() + 1, module.error().message);
    if (options.fuse_multiply_add && !file.options.fuse_multiply_add) forbid_fusing(*module);
    modules.push_back(std::move(*module));
  }
  auto linked = ptx::link(std::move(modules));
  if (!linked) return tl::unexpected(linked.error());
  drop_overridden(linked->module, {foreign_functions.begin(), foreign_functions.end()});
  const std::string& target = linked->module.target;
  return SelectedPtx{.text = ptx::print(linked->module),
                     .target = "compute" + target.substr(target.find('_')),
                     .options = options,
                     .linked = true,
                     .lowered = std::ranges::any_of(files, &SelectedPtx::lowered),
                     .is_other = std::ranges::any_of(files, &SelectedPtx::is_other),
                     .renamings = std::move(linked->renamings)};
}

}  // namespace longhaul::image
