#include "runtime/launches/kernel_table.h"

#include <vector>

#include "driver/context_id.h"

namespace longhaul::runtime {

Result<std::shared_ptr<Kernel>> KernelTable::find(CUcontext context, CUfunction handle) {
  if (services_.checkpoints) services_.checkpoints->on_kernel();
  unsigned long long id = 0;
  const CUresult asked = driver::context_id(api_, context, id);
  if (asked != CUDA_SUCCESS) return fail("{}", api_.describe(asked));

  std::unique_lock lock(mutex_);
  const auto known = contexts_.find(context);
  ContextEntry* entry = known == contexts_.end() ? nullptr : known->second.at(id);
  const bool was_reset = known != contexts_.end() && !entry;
  if (entry) {
    const auto found = entry->kernels.find(handle);
    const auto* kernel =
        found == entry->kernels.end() ? nullptr : found->second.at(services_.registry.version());
    // A nameless handle is looked up again, since it may get a name without a change in the registry's
    // version.
    if (kernel && (*kernel)->original.identity() != nameless_) return *kernel;
  }
  lock.unlock();
  if (was_reset) listener_.on_context_gone(context);
  return add(context, id, handle);
}

// Looks the handle up afresh. If it still stands for the same code, its Kernel is kept.
Result<std::shared_ptr<Kernel>> KernelTable::add(CUcontext context, Version context_id, CUfunction handle) {
  const Version version = services_.registry.version();
  auto identity = identify(handle);

  const std::lock_guard lock(mutex_);
  if (!contexts_.contains(context)) {
    auto inspected = Context::inspect(api_, context, settings_);
    if (!inspected) return tl::unexpected(inspected.error());
    contexts_[context].store(context_id, {std::move(*inspected)});
    listener_.on_new_context();
  }
  ContextEntry& entry = *contexts_[context].last();
  Cached<std::shared_ptr<Kernel>>& cached = entry.kernels[handle];
  std::shared_ptr<Kernel> kernel = cached.last() ? *cached.last() : nullptr;
  if (!kernel || kernel->original.identity() != identity) {
    kernel = std::make_shared<Kernel>(services_, entry.context, handle, std::move(identity),
                                      settings_.slicing.mode == run_folder::Slicing::Mode::Stress);
  }
  return cached.store(version, std::move(kernel));
}

std::shared_ptr<Context> KernelTable::context(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  const auto entry = contexts_.find(handle);
  return entry == contexts_.end() ? nullptr : entry->second.last()->context;
}

std::shared_ptr<const Identity> KernelTable::identify(CUfunction handle) {
  auto identity = services_.registry.identify(handle);
  return identity ? identity : nameless_;
}

CUresult KernelTable::set_attribute(const std::function<CUresult()>& original) {
  const std::lock_guard lock(services_.attribute_mutex);
  const CUresult result = original();
  attributes_changed();
  return result;
}

void KernelTable::stack_size_changed(std::size_t bytes) {
  CUcontext current = nullptr;
  if (api_.cuCtxGetCurrent(&current) != CUDA_SUCCESS) return;
  const std::lock_guard lock(mutex_);
  if (const auto entry = contexts_.find(current); entry != contexts_.end())
    entry->second.last()->context->stack_bytes = static_cast<std::uint32_t>(bytes);
}

void KernelTable::unload(const std::shared_ptr<Module>& module) {
  std::vector<std::shared_ptr<Kernel>> orphans;
  {
    const std::lock_guard lock(mutex_);
    for (auto& entry : contexts_) {
      std::erase_if(entry.second.last()->kernels, [&](const auto& known) {
        const std::shared_ptr<Kernel>* kernel = known.second.last();
        if (!kernel || (*kernel)->original.identity()->module != module) return false;
        orphans.push_back(*kernel);
        return true;
      });
    }
  }
  for (const auto& kernel : orphans) kernel->companions.unload();
}

void KernelTable::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  contexts_.erase(context);
}

}  // namespace longhaul::runtime
