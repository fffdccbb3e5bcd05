#include "runtime/modules/module.h"

#include <utility>

#include "base/log.h"
#include "machine_code/instruction.h"
#include "runtime/device/passing.h"
#include "store/origins.h"

namespace longhaul::runtime {
namespace {

slicing::OrRefusal<image::SelectedPtx> select_from(const Result<image::Image>& image,
                                                   const image::Device& device) {
  if (!image) return slicing::reasons::kUnreadableImage.because(image.error().message);
  auto selected = store::find_ptx(*image, device);
  if (!selected) return tl::unexpected(selected.error().refusal());
  return std::move(*selected);
}

}  // namespace

slicing::OrRefusal<ModulePtx*> Module::ptx_for(const image::Device& device) {
  const std::lock_guard lock(mutex_);
  auto known = ptx_by_sm_.find(device.sm);
  if (known == ptx_by_sm_.end()) {
    auto ptx = select_from(source_.image, device).map([&](image::SelectedPtx&& selected) {
      log_debug("selected {} bytes of PTX for sm_{}, with the ptxas options '{}'", selected.text.size(),
                device.sm, selected.options.text);
      // The JIT options of the program's load had no effect if the driver found machine code.
      const bool ignored = source_.options != JitOptions{} && machine_code_for(device);
      return std::make_unique<ModulePtx>(std::move(selected), ignored ? JitOptions{} : source_.options,
                                         store::Cache::for_user("kernels"));
    });
    known = ptx_by_sm_.emplace(device.sm, std::move(ptx)).first;
  }
  if (!known->second) return tl::unexpected(known->second.error());
  return known->second->get();
}

ModuleCubin* Module::cubin_for(const image::Device& device) {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = cubin_by_sm_.try_emplace(device.sm);
  if (!is_new || !source_.image) return known->second.get();
  if (const auto entry = image::select_cubin(*source_.image, device);
      entry && entry->sm >= machine_code::kOldestSm)
    known->second = std::make_unique<ModuleCubin>(*entry, store::Cache::for_user("kernels"));
  return known->second.get();
}

void Module::relocate(std::shared_ptr<const Relocated> relocated) {
  const std::lock_guard lock(mutex_);
  relocated_ = std::move(relocated);
}

std::shared_ptr<const Relocated> Module::relocated_in(CUcontext context) const {
  const std::lock_guard lock(mutex_);
  return relocated_ && relocated_->context == context ? relocated_ : nullptr;
}

Result<std::string> Module::machine_code_for(const image::Device& device) const {
  return source_.image.and_then(
      [&](const image::Image& image) { return image::select_machine_code(image, device); });
}

slicing::OrRefusal<OwnedModule> Module::load_fresh_copy(const driver::Driver& api) const {
  const slicing::Reason& lasting = slicing::reasons::kFunctionPointers;
  if (!source_.image) return lasting.because(source_.image.error().message);
  if (source_.image->format != image::Format::Cubin && !source_.options.complete)
    return lasting.because("its module was loaded with JIT options that longhaul cannot repeat");
  auto copy = jit_compile(api, source_.image->bytes.data(), source_.options);
  if (!copy) return reason_for(copy.error().result, lasting).because(copy.error().message);
  return std::move(*copy);
}

slicing::OrRefusal<Module::Variable> Module::find_variable(const driver::Driver& api, const ModulePtx& ptx,
                                                           const std::string& name) const {
  if (ptx.is_ambiguous(name)) return slicing::reasons::kAmbiguousName.because(name);
  return find_variable(api, name, ptx.has_managed_variables());
}

slicing::OrRefusal<Module::Variable> Module::find_variable(const driver::Driver& api, const std::string& name,
                                                           bool may_be_managed) const {
  Variable found;
  CUresult result = CUDA_ERROR_NOT_FOUND;
  CUmodule module = module_;
  if (library_) {
    if (may_be_managed)
      result = api.cuLibraryGetManaged(&found.address, &found.bytes, library_, name.c_str());
    if (result != CUDA_SUCCESS)
      result = api.cuLibraryGetGlobal(&found.address, &found.bytes, library_, name.c_str());
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return slicing::reasons::kNoMemory.because(api.describe(result));
    // Of these calls, only cuModuleGetGlobal is known to find static variables too.
    if (result != CUDA_SUCCESS && api.cuLibraryGetModule(&module, library_) != CUDA_SUCCESS) module = nullptr;
  }
  if (module) result = api.cuModuleGetGlobal_v2(&found.address, &found.bytes, module, name.c_str());
  if (result != CUDA_SUCCESS) {
    return reason_for(result, slicing::reasons::kMissingSymbol)
        .because(fmt::format("{}, {}", name, api.describe(result)));
  }
  return found;
}

}  // namespace longhaul::runtime
