#include "runtime/launches/kernel_table.h"

#include <vector>

#include "base/log.h"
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

std::shared_ptr<Context> KernelTable::known_context(CUcontext handle) {
  std::unique_lock lock(mutex_);
  if (!contexts_.contains(handle)) return nullptr;
  lock.unlock();
  unsigned long long id = 0;
  if (driver::context_id(api_, handle, id) != CUDA_SUCCESS) return nullptr;
  lock.lock();
  const auto known = contexts_.find(handle);
  if (known == contexts_.end()) return nullptr;
  if (const ContextEntry* entry = known->second.at(id)) return entry->context;
  lock.unlock();
  listener_.on_context_gone(handle);
  return nullptr;
}

bool KernelTable::make_room() {
  std::vector<std::shared_ptr<Context>> contexts;
  {
    const std::lock_guard lock(mutex_);
    for (auto& entry : contexts_) contexts.push_back(entry.second.last()->context);
  }
  // Mappings belong to no context, so this scope only protects a stream capture.
  CUcontext current = nullptr;
  api_.cuCtxGetCurrent(&current);
  const driver::ContextScope scope(api_, current);
  bool released = false;
  for (const auto& context : contexts) released = context->workspaces.release_idle_arenas() || released;
  if (released) log_debug("gave back idle saved state, because memory is full");
  return released;
}

// Removes the module's kernels, and returns them. Kernels whose module is unknown go too, since they may be
// its own and are cheap to make again.
std::vector<std::shared_ptr<Kernel>> KernelTable::take_orphans(const Module* module) {
  std::vector<std::shared_ptr<Kernel>> orphans;
  const std::lock_guard lock(mutex_);
  for (auto& entry : contexts_) {
    std::erase_if(entry.second.last()->kernels, [&](const auto& known) {
      const std::shared_ptr<Kernel>* kernel = known.second.last();
      if (!kernel) return true;
      const Module* owner = (*kernel)->original.identity()->module.get();
      if (owner && owner != module) return false;
      orphans.push_back(*kernel);
      return true;
    });
  }
  return orphans;
}

CUresult KernelTable::unload(const void* handle, const std::function<CUresult()>& original) {
  const std::shared_ptr<Module> module = services_.registry.find(handle);
  const CUresult result = services_.registry.unload(handle, original);
  if (result != CUDA_SUCCESS) return result;
  for (const auto& kernel : take_orphans(module.get())) {
    kernel->companions.unload();
    kernel->gated.unload();
  }
  return result;
}

void KernelTable::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  contexts_.erase(context);
}

}  // namespace longhaul::runtime
