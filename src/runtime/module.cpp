#include "runtime/module.h"

#include <utility>

#include "base/log.h"
#include "ptx/link.h"
#include "ptx/parser.h"
#include "ptx/printer.h"

namespace longhaul::runtime {
namespace {

Verdict<image::SelectedPtx> select_from(const Result<image::Image>& image, const image::Device& device) {
  if (!image) return reasons::kUnreadableImage.because(image.error().message);
  auto selected = image::select_ptx(*image, device);
  if (!selected)
    return tl::unexpected(Refusal{selected.error().code, selected.error().reason, selected.error().cure});
  return std::move(*selected);
}

// Every input needs PTX: one that had none could override a weak definition in the others.
Verdict<image::SelectedPtx> select_and_link(const ModuleSource& source, const image::Device& device) {
  if (source.images.empty()) return reasons::kNotInPtx.because("it was linked from libraries only");
  if (source.images.size() == 1) return select_from(source.images[0], device);

  image::SelectedPtx all = {.linked = true};
  std::vector<ptx::Module> modules;
  for (const auto& image : source.images) {
    const auto selected = select_from(image, device);
    if (!selected) return selected;
    auto module = ptx::parse(selected->text);
    if (!module) return reasons::kUnreadablePtx.because(module.error().message);
    if (modules.empty()) all.options = selected->options;
    if (all.options.fuse_multiply_add != selected->options.fuse_multiply_add) {
      return tl::unexpected(Refusal{"mixed-options", "its files were compiled with different --fmad settings",
                                    "compile all of them with the same one"});
    }
    all.renamings.insert(all.renamings.end(), selected->renamings.begin(), selected->renamings.end());
    modules.push_back(std::move(*module));
  }
  const auto linked = ptx::link(std::move(modules));
  if (!linked) return reasons::kUnreadablePtx.because(linked.error().message);
  all.text = ptx::print(linked->module);
  all.renamings.insert(all.renamings.end(), linked->renamings.begin(), linked->renamings.end());
  return all;
}

}  // namespace

Verdict<ModulePtx*> Module::ptx_for(const image::Device& device) {
  const std::lock_guard lock(mutex_);
  auto known = ptx_by_sm_.find(device.sm);
  if (known == ptx_by_sm_.end()) {
    auto ptx = select_and_link(source_, device).map([&](image::SelectedPtx&& selected) {
      log_debug("selected {} bytes of PTX for sm_{}, with the ptxas options '{}'", selected.text.size(),
                device.sm, selected.options.text);
      return std::make_unique<ModulePtx>(std::move(selected), source_.options,
                                         store::Cache::for_user("kernels"));
    });
    known = ptx_by_sm_.emplace(device.sm, std::move(ptx)).first;
  }
  if (!known->second) return tl::unexpected(known->second.error());
  return known->second->get();
}

Result<std::string> Module::machine_code_for(const image::Device& device) const {
  if (source_.linker_output) return image::select_machine_code(*source_.linker_output, device);
  return source_.images.at(0).and_then(
      [&](const image::Image& image) { return image::select_machine_code(image, device); });
}

Result<CUmodule> Module::load_fresh_copy(const driver::Driver& api) const {
  if (source_.linker_output) return jit_compile(api, source_.linker_output->bytes.data(), {});
  return source_.images.at(0).and_then([&](const image::Image& image) -> Result<CUmodule> {
    if (image.format != image::Format::Cubin && !source_.options.complete) {
      return fail("its module was loaded with JIT options that longhaul cannot repeat");
    }
    return jit_compile(api, image.bytes.data(), source_.options);
  });
}

Verdict<Module::Variable> Module::find_variable(const driver::Driver& api, const ModulePtx& ptx,
                                                const std::string& name) const {
  if (ptx.is_ambiguous(name)) return reasons::kAmbiguousName.because(name);
  Variable found;
  CUresult result = CUDA_ERROR_NOT_FOUND;
  CUmodule module = module_;
  if (library_) {
    if (ptx.has_managed_variables()) {
      result = api.cuLibraryGetManaged(&found.address, &found.bytes, library_, name.c_str());
    }
    if (result != CUDA_SUCCESS)
      result = api.cuLibraryGetGlobal(&found.address, &found.bytes, library_, name.c_str());
    // The module's call is the one known to find static variables too.
    if (result != CUDA_SUCCESS && api.cuLibraryGetModule(&module, library_) != CUDA_SUCCESS) module = nullptr;
  }
  if (module) result = api.cuModuleGetGlobal_v2(&found.address, &found.bytes, module, name.c_str());
  if (result != CUDA_SUCCESS) {
    return reasons::kMissingSymbol.because(fmt::format("{}, {}", name, api.describe(result)));
  }
  return found;
}

}  // namespace longhaul::runtime
