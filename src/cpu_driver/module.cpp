// Modules and libraries.
#include "cpu_driver/module.h"

#include <algorithm>
#include <utility>

#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/loader.h"

namespace longhaul::cpu_driver {
namespace {

using LoadedCode = std::shared_ptr<interpreter::LoadedModule>;

std::shared_ptr<Module> add_module(const Context& context, LoadedCode code, const Library* library) {
  Driver& driver = the_driver();
  auto module = std::make_shared<Module>(Module{context.id, context.domain, std::move(code), library});
  for (const auto& kernel : module->code->kernels()) {
    LibraryKernel* origin = library != nullptr ? library->kernels[module->functions.size()].get() : nullptr;
    module->functions.push_back(std::make_shared<Function>(Function{module.get(), kernel.get(), origin}));
    driver.functions.add(module->functions.back());
  }
  driver.modules.add(module);
  return module;
}

CUmodule load_module(const Context& context, LoadedCode code) {
  the_driver().scheduler.wait_to_load(context.domain);
  context.check();
  return the_driver().modules.of(*add_module(context, std::move(code), nullptr));
}

CUlibrary add_library(LoadedCode code) {
  Driver& driver = the_driver();
  const auto library = std::make_shared<Library>(Library{std::move(code)});
  for (const auto& kernel : library->code->kernels()) {
    library->kernels.push_back(
        std::make_shared<LibraryKernel>(LibraryKernel{library.get(), kernel.get(), library->kernels.size()}));
    driver.kernels.add(library->kernels.back());
  }
  return driver.libraries.add(library);
}

// Launches in flight keep the code and its variables until they end.
template <class Predicate>
void unload_modules(const Predicate& unwanted) {
  Driver& driver = the_driver();
  driver.functions.remove_if([&](const Function& function) { return unwanted(*function.module); });
  driver.modules.remove_if(unwanted);
  driver.engine.flush_output();
}

template <class Entry>
Entry& entry_named(const std::vector<std::shared_ptr<Entry>>& entries, const char* name) {
  require(name != nullptr);
  const auto found =
      std::ranges::find_if(entries, [&](const auto& entry) { return entry->code->name() == name; });
  require(found != entries.end(), CUDA_ERROR_NOT_FOUND);
  return **found;
}

template <class Handle, class Entry>
CUresult enumerate(Handle* handles, std::size_t room, const std::vector<std::shared_ptr<Entry>>& entries) {
  require(handles != nullptr);
  for (std::size_t i = 0; i < std::min(room, entries.size()); ++i) {
    handles[i] = Handles<Handle, Entry>::of(*entries[i]);
  }
  return CUDA_SUCCESS;
}

CUresult answer_variable(CUdeviceptr* address, size_t* bytes, const Module& module, const char* name,
                         bool only_managed) {
  require(name != nullptr && (address != nullptr || bytes != nullptr));
  const std::optional<interpreter::ModuleVariable> variable = module.code->variable(name);
  if (!variable || (only_managed && !variable->managed)) return CUDA_ERROR_NOT_FOUND;
  answer_if_asked(address, variable->address);
  answer_if_asked(bytes, variable->bytes);
  return CUDA_SUCCESS;
}

}  // namespace

std::shared_ptr<Module> module_of(Library& library) {
  const std::shared_ptr<Context> context = usable_context();
  if (library.modules[context->id].expired()) the_driver().scheduler.wait_to_load(context->domain);
  context->check();
  std::shared_ptr<Module> module = library.modules[context->id].lock();
  if (module) return module;
  module = add_module(*context, library.code_in_use ? load_parsed(library.code->source(), {}) : library.code,
                      &library);
  library.code_in_use = true;
  library.modules[context->id] = module;
  return module;
}

void load_function(Function& function) {
  if (function.loaded) return;
  if (std::exchange(function.module->has_loaded_function, true))
    the_driver().scheduler.wait_to_load(function.module->domain);
  function.loaded = true;
}

std::shared_ptr<Function> function_or_kernel(CUfunction handle) {
  Driver& driver = the_driver();
  const auto kernel = driver.kernels.find(reinterpret_cast<CUkernel>(handle));
  std::shared_ptr<Function> function =
      kernel ? module_of(*kernel->library)->functions[kernel->index] : driver.functions.at(handle);
  load_function(*function);
  return function;
}

void unload_modules_of(std::uint64_t context_id) {
  unload_modules([&](const Module& module) { return module.context_id == context_id; });
}

CUresult api::cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                                 void** values) {
  const std::shared_ptr<Context> context = usable_context();
  require(module != nullptr);
  return answer(module, load_module(*context, load_image(image, {count, options, values})));
}

CUresult api::cuModuleLoadData(CUmodule* module, const void* image) {
  return api::cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

CUresult api::cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return api::cuModuleLoadData(module, image);
}

CUresult api::cuModuleLoad(CUmodule* module, const char* path) {
  const std::shared_ptr<Context> context = usable_context();
  require(module != nullptr);
  return answer(module, load_module(*context, load_file(path, {})));
}

CUresult api::cuModuleUnload(CUmodule handle) {
  const std::shared_ptr<Module> module = the_driver().modules.at(handle);
  require(module->library == nullptr, CUDA_ERROR_NOT_PERMITTED);
  the_driver().scheduler.wait_to_load(module->domain);
  unload_modules([&](const Module& other) { return &other == module.get(); });
  return CUDA_SUCCESS;
}

CUresult api::cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  Driver& driver = the_driver();
  const std::shared_ptr<Module> held = driver.modules.at(module);
  Function& found = entry_named(held->functions, name);
  load_function(found);
  return answer(function, driver.functions.of(found));
}

CUresult api::cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return answer(count, the_driver().modules.at(module)->functions.size());
}

CUresult api::cuModuleEnumerateFunctions(CUfunction* functions, unsigned room, CUmodule module) {
  return enumerate(functions, room, the_driver().modules.at(module)->functions);
}

CUresult api::cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return answer_variable(address, bytes, *the_driver().modules.at(module), name, false);
}

CUresult api::cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* options, void** values,
                                unsigned count, CUlibraryOption* /*library_options*/,
                                void** /*library_values*/, unsigned /*library_count*/) {
  require(library != nullptr);
  return answer(library, add_library(load_image(image, {count, options, values})));
}

CUresult api::cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* options,
                                    void** values, unsigned count, CUlibraryOption* /*library_options*/,
                                    void** /*library_values*/, unsigned /*library_count*/) {
  require(library != nullptr);
  return answer(library, add_library(load_file(path, {count, options, values})));
}

CUresult api::cuLibraryUnload(CUlibrary handle) {
  Driver& driver = the_driver();
  const std::shared_ptr<Library> library = driver.libraries.at(handle);
  for (const auto& [context_id, entry] : library->modules) {
    if (const std::shared_ptr<Module> module = entry.lock()) driver.scheduler.wait_to_load(module->domain);
  }
  unload_modules([&](const Module& module) { return module.library == library.get(); });
  for (const auto& kernel : library->kernels) driver.kernels.remove(driver.kernels.of(*kernel));
  driver.libraries.remove(handle);
  return CUDA_SUCCESS;
}

CUresult api::cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  Driver& driver = the_driver();
  return answer(kernel, driver.kernels.of(entry_named(driver.libraries.at(library)->kernels, name)));
}

CUresult api::cuLibraryGetKernelCount(unsigned* count, CUlibrary library) {
  return answer(count, the_driver().libraries.at(library)->kernels.size());
}

CUresult api::cuLibraryEnumerateKernels(CUkernel* kernels, unsigned room, CUlibrary library) {
  return enumerate(kernels, room, the_driver().libraries.at(library)->kernels);
}

CUresult api::cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  Driver& driver = the_driver();
  return answer(module, driver.modules.of(*module_of(*driver.libraries.at(library))));
}

CUresult api::cuLibraryGetGlobal(CUdeviceptr* address, size_t* bytes, CUlibrary library, const char* name) {
  return answer_variable(address, bytes, *module_of(*the_driver().libraries.at(library)), name, false);
}

CUresult api::cuLibraryGetManaged(CUdeviceptr* address, size_t* bytes, CUlibrary library, const char* name) {
  return answer_variable(address, bytes, *module_of(*the_driver().libraries.at(library)), name, true);
}

}  // namespace longhaul::cpu_driver
