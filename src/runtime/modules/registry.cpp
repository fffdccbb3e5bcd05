#include "runtime/modules/registry.h"

#include <utility>
#include <vector>

#include "base/log.h"

namespace longhaul::runtime {

void Registry::insert(const void* handle, Loaded loaded) {
  ++loads_;
  const std::lock_guard lock(mutex_);
  modules_[handle] = std::move(loaded);
}

Registry::Loaded Registry::find_loaded(const void* handle) {
  const std::lock_guard lock(mutex_);
  const auto found = modules_.find(handle);
  return found == modules_.end() ? Loaded{} : found->second;
}

void Registry::add_module(CUmodule handle, CUcontext context, ModuleSource source) {
  insert(handle, {std::make_shared<Module>(handle, context, std::move(source)), context});
}

void Registry::add_library(CUlibrary handle, ModuleSource source) {
  insert(handle, {std::make_shared<Module>(handle, std::move(source))});
}

void Registry::add_module_of_library(CUmodule handle, CUlibrary library, CUcontext context) {
  insert(handle, {find_loaded(library).module, context});
}

std::shared_ptr<const Identity> Registry::name_handle(const void* handle, Identity identity, bool searched,
                                                      const void* owner) {
  const std::lock_guard lock(mutex_);
  Named& named = identities_[handle];
  const bool says_less = named.identity && !identity.module && named.identity->name == identity.name;
  if (!says_less && (!named.identity || *named.identity != identity)) {
    if (named.identity) version_.advance();
    named = {.identity = std::make_shared<const Identity>(std::move(identity)), .owner = named.owner};
  }
  named.searched |= searched;
  if (owner) named.owner = owner;
  return named.identity;
}

void Registry::add_function(CUfunction handle, CUmodule module, const char* name) {
  const Loaded loaded = find_loaded(module);
  name_handle(handle, {.name = name, .module = loaded.module, .context = loaded.context}, false, module);
}

void Registry::add_kernel(CUkernel handle, CUlibrary library, const char* name) {
  name_handle(handle, {.name = name, .module = find_loaded(library).module, .is_kernel = true}, true,
              library);
}

void Registry::add_function_of_kernel(CUfunction handle, CUkernel kernel, CUcontext context) {
  if (const auto identity = identify(reinterpret_cast<CUfunction>(kernel))) {
    name_handle(handle, {.name = identity->name, .module = identity->module, .context = context}, true);
  }
}

Registry::Tables Registry::take_out(const void* handle) {
  const std::shared_ptr<Module> module = find_loaded(handle).module;
  const auto move_if = [](auto& from, auto& to, const auto& is_taken) {
    for (auto next = from.begin(); next != from.end();) {
      if (const auto entry = next++; is_taken(entry->first, entry->second)) to.insert(from.extract(entry));
    }
  };
  Tables taken;
  const std::lock_guard lock(mutex_);
  version_.advance();
  move_if(modules_, taken.modules, [&](const void* key, const Loaded& loaded) {
    return key == handle || (module && loaded.module == module);
  });
  move_if(identities_, taken.identities, [&](const void* /*key*/, const Named& named) {
    return named.identity->module ? named.identity->module == module : handle && named.owner == handle;
  });
  move_if(cache_configs_, taken.cache_configs,
          [&](const void* key, CUfunc_cache /*config*/) { return !identities_.contains(key); });
  return taken;
}

CUresult Registry::unload(const void* handle, const std::function<CUresult()>& original) {
  // The handles must be forgotten before the driver can give them to another thread's module.
  Tables taken = take_out(handle);
  const CUresult result = original();
  if (result == CUDA_SUCCESS) return result;
  const std::lock_guard lock(mutex_);
  version_.advance();
  for (auto& [key, loaded] : taken.modules) modules_[key] = std::move(loaded);
  for (auto& [key, named] : taken.identities) identities_[key] = std::move(named);
  cache_configs_.merge(taken.cache_configs);
  return result;
}

void Registry::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  version_.advance();
  std::erase_if(modules_, [&](const auto& entry) { return entry.second.context == context; });
  std::erase_if(identities_, [&](const auto& entry) { return entry.second.identity->context == context; });
  std::erase_if(cache_configs_, [&](const auto& entry) { return !identities_.contains(entry.first); });
}

std::shared_ptr<const Identity> Registry::identify(CUfunction handle) {
  if (!handle) return nullptr;
  Named known;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = identities_.find(handle); found != identities_.end()) known = found->second;
  }
  if (known.identity && (known.identity->module || known.searched)) return known.identity;
  auto identity = ask_driver(handle, known.identity.get());
  if (!identity) return nullptr;
  log_debug("asked the driver about {}: the {} {}, of a module that is {}", static_cast<void*>(handle),
            identity->is_kernel ? "kernel" : "function", identity->name,
            identity->module ? "known" : "unknown");
  return name_handle(handle, std::move(*identity), true);
}

std::optional<Identity> Registry::ask_driver(CUfunction handle, const Identity* known) {
  auto* const kernel = reinterpret_cast<CUkernel>(handle);
  const char* name = nullptr;
  Identity identity;
  if (known) {
    identity = *known;
  } else if (api_.function_name(&name, handle) == CUDA_SUCCESS && name) {
    identity.name = name;
  } else if (api_.kernel_name(&name, kernel) == CUDA_SUCCESS && name) {
    identity = {.name = name, .is_kernel = true};
  } else {
    return std::nullopt;
  }

  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  if (identity.is_kernel && api_.kernel_library(&library, kernel) == CUDA_SUCCESS) {
    identity.module = find_loaded(library).module;
  } else if (!identity.is_kernel && api_.cuFuncGetModule(&module, handle) == CUDA_SUCCESS) {
    // The program is searched only if a hook saw this function being requested by name. Otherwise the hooks
    // might miss the module's unloading too, and the record would go stale.
    const Loaded loaded = known ? search_program(module, identity.name) : find_loaded(module);
    identity.module = loaded.module;
    identity.context = loaded.context;
  }
  if (!identity.module) search_libraries(handle, identity);
  return identity;
}

// Searches the program's memory for the code of a module whose load no hook saw. A failure is remembered too,
// as an entry with a null module.
Registry::Loaded Registry::search_program(CUmodule module, const std::string& kernel) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = modules_.find(module); found != modules_.end()) return found->second;
  }
  Loaded loaded;
  if (api_.cuCtxGetCurrent(&loaded.context) != CUDA_SUCCESS) return {};
  if (auto image = unseen_.find(module, kernel)) {
    loaded.module = std::make_shared<Module>(module, loaded.context,
                                             ModuleSource{.image = std::move(image), .was_unseen = true});
  } else {
    log_debug("the code of {} was not found: {}", kernel, image.error().message);
  }
  const std::lock_guard lock(mutex_);
  return modules_.try_emplace(module, std::move(loaded)).first->second;
}

void Registry::search_libraries(CUfunction handle, Identity& identity) {
  std::vector<std::shared_ptr<Module>> libraries;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, loaded] : modules_) {
      if (loaded.module && loaded.module->library() == key) libraries.push_back(loaded.module);
    }
  }
  for (const auto& library : libraries) {
    CUkernel kernel = nullptr;
    CUfunction function = nullptr;
    if (api_.cuLibraryGetKernel(&kernel, library->library(), identity.name.c_str()) != CUDA_SUCCESS) continue;
    const bool is_kernel = reinterpret_cast<CUfunction>(kernel) == handle;
    if (is_kernel || (api_.cuKernelGetFunction(&function, kernel) == CUDA_SUCCESS && function == handle)) {
      identity.module = library;
      identity.is_kernel = is_kernel;
      if (!is_kernel && api_.cuCtxGetCurrent(&identity.context) != CUDA_SUCCESS) identity.context = nullptr;
      return;
    }
  }
}

void Registry::set_cache_config(const void* handle, CUfunc_cache config) {
  const std::lock_guard lock(mutex_);
  cache_configs_[handle] = config;
}

std::optional<CUfunc_cache> Registry::cache_config(const void* handle) {
  const std::lock_guard lock(mutex_);
  const auto found = cache_configs_.find(handle);
  return found == cache_configs_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace longhaul::runtime
