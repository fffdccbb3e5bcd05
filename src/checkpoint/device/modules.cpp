#include "checkpoint/device/modules.h"

#include <algorithm>

namespace longhaul::checkpoint {

Result<const Modules::KnownKernel*> Modules::describe(const Handle& module, const std::string& kernel,
                                                      const runtime::Context& context) {
  auto& kernels = known_[module].kernels;
  if (const auto found = kernels.find(kernel); found != kernels.end()) return &found->second;
  const auto ptx = module->ptx_for(context.target);
  if (!ptx) return fail("{}", ptx.error().reason);
  const Result<ptx::Module>& parsed = (*ptx)->parsed();
  if (!parsed) return tl::unexpected(parsed.error());
  const ptx::Function* function = parsed->function(kernel);
  if (!function || !function->is_kernel || !function->is_defined() || (*ptx)->is_ambiguous(kernel))
    return fail("its PTX cannot be found");
  if (const auto checked = (*ptx)->check_kernel(kernel); !checked) return fail("{}", checked.error().reason);
  if (function->unreadable) return fail("its PTX cannot be read: {}", function->unreadable->error);
  return &(kernels[kernel] = {rewrite::footprint_of(*parsed, kernel), (*ptx)->digest(),
                              (*ptx)->may_spin(kernel).value_or(false)});
}

Result<void> Modules::relocate(const Handle& module, const runtime::Context& context,
                               const std::function<CUdeviceptr(std::uint64_t bytes)>& allocate) {
  Known& known = known_[module];
  if (known.relocated) return {};
  const auto ptx = module->ptx_for(context.target);
  if (!ptx || !(*ptx)->check_variables()) return {};
  Result<Relocation> moved = checkpoint::relocate(context.api, **ptx, module->was_unseen(), allocate);
  if (!moved) return tl::unexpected(moved.error());
  known.relocated = true;
  known.allocation = moved->allocation;
  moved->relocated.context = context.handle;
  if (!moved->relocated.values.empty())
    module->relocate(std::make_shared<const runtime::Relocated>(std::move(moved->relocated)));
  return {};
}

bool Modules::has_moved_any() const {
  return std::ranges::any_of(known_, [](const auto& module) { return module.second.allocation != 0; });
}

CUdeviceptr Modules::forget(const Handle& module) {
  const auto known = known_.extract(module);
  return known ? known.mapped().allocation : 0;
}

void Modules::forget_all() {
  for (const auto& [module, known] : known_) module->relocate(nullptr);
  known_.clear();
}

}  // namespace longhaul::checkpoint
