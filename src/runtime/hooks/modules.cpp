// The hooks of the calls that load and link code, get handles to its kernels, and set their attributes.
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "base/log.h"
#include "platform/file.h"
#include "runtime/hooks/releases.h"
#include "runtime/modules/host_code.h"
#include "runtime/modules/link_records.h"
#include "store/origins.h"

namespace longhaul::runtime::hooks {
namespace {

Result<image::Image> image_in_memory(const void* pointer, bool preserved) {
  auto image = image::image_at(pointer);
  if (image) image->closed_library = closed_library_loading(pointer);
  return image && !preserved ? image::copy_of(*image) : image;
}

Result<image::Image> image_in_file(const char* path) {
  return platform::read_file(path, image::kMaxImageBytes).and_then([](const std::string& bytes) {
    auto image = image::image_in(bytes);
    if (image) image->closed_library = closed_library_loading(nullptr);
    return image.map(image::copy_of);
  });
}

ModuleSource source_of(const void* handle, Result<image::Image> image, const JitOptions& options) {
  log_debug("loaded module {}: {}", handle,
            image ? fmt::format("{} bytes, {}", image->bytes.size(),
                                image->storage ? "copied" : "kept by the program")
                  : image.error().message);
  return {std::move(image), options};
}

// Returns the current context. If a reset that no hook saw has replaced it, the runtime forgets the old one
// now. Doing that later would forget the handles of the new one too.
CUcontext live_context(Runtime& runtime) {
  CUcontext context = current_context();
  runtime.kernels().known_context(context);
  return context;
}

void add_module(Runtime& runtime, CUmodule module, Result<image::Image> image,
                const JitOptions& options = {}) {
  runtime.registry().add_module(module, live_context(runtime), source_of(module, std::move(image), options));
}

// Makes a call that loads a module, or one that may load a kernel, so that jobs go on while it waits.
CUresult loading(const OriginalCall& original) {
  return with_runtime(original, [&](Runtime& runtime) {
    return runtime.launcher().loads().load_module([&] { return with_memory(runtime, original); });
  });
}

CUresult loading(const void* owner, const char* name, const OriginalCall& original) {
  return with_runtime(original, [&](Runtime& runtime) {
    return runtime.launcher().loads().load_kernel(owner, name,
                                                  [&] { return with_memory(runtime, original); });
  });
}

CUresult load_module_file(CUmodule* module, const char* path) {
  return after(loading([&] { return api().cuModuleLoad(module, path); }),
               [&](Runtime& runtime) { add_module(runtime, *module, image_in_file(path)); });
}

template <auto Real>
CUresult load_module(CUmodule* module, const void* image) {
  return after(loading([&] { return (api().*Real)(module, image); }),
               [&](Runtime& runtime) { add_module(runtime, *module, image_in_memory(image, false)); });
}

CUresult load_module_with_options(CUmodule* module, const void* image, unsigned count, CUjit_option* names,
                                  void** values) {
  const JitOptions options = JitOptions::from_call(count, names, values);
  return after(
      loading([&] { return api().cuModuleLoadDataEx(module, image, count, names, values); }),
      [&](Runtime& runtime) { add_module(runtime, *module, image_in_memory(image, false), options); });
}

bool is_preserved(const CUlibraryOption* names, void* const* values, unsigned count) {
  for (unsigned i = 0; names && values && i < count; ++i) {
    if (names[i] == CU_LIBRARY_BINARY_IS_PRESERVED && values[i]) return true;
  }
  return false;
}

CUresult load_library(CUlibrary* library, const void* code, CUjit_option* jit_names, void** jit_values,
                      unsigned jit_count, CUlibraryOption* names, void** values, unsigned count) {
  const JitOptions options = JitOptions::from_call(jit_count, jit_names, jit_values);
  return after(with_room([&] {
                 return api().cuLibraryLoadData(library, code, jit_names, jit_values, jit_count, names,
                                                values, count);
               }),
               [&](Runtime& runtime) {
                 auto image = image_in_memory(code, is_preserved(names, values, count));
                 runtime.registry().add_library(*library, source_of(*library, std::move(image), options));
               });
}

CUresult load_library_file(CUlibrary* library, const char* path, CUjit_option* jit_names, void** jit_values,
                           unsigned jit_count, CUlibraryOption* names, void** values, unsigned count) {
  const JitOptions options = JitOptions::from_call(jit_count, jit_names, jit_values);
  return after(with_room([&] {
                 return api().cuLibraryLoadFromFile(library, path, jit_names, jit_values, jit_count, names,
                                                    values, count);
               }),
               [&](Runtime& runtime) {
                 runtime.registry().add_library(*library, source_of(*library, image_in_file(path), options));
               });
}

CUresult get_function(CUfunction* function, CUmodule module, const char* name) {
  return after(loading(module, name, [&] { return api().cuModuleGetFunction(function, module, name); }),
               [&](Runtime& runtime) {
                 runtime.registry().add_function(*function, module, name);
                 runtime.launcher().loads().note(*function);
               });
}

CUresult get_kernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return after(with_room([&] { return api().cuLibraryGetKernel(kernel, library, name); }),
               [&](Runtime& runtime) {
                 runtime.registry().add_kernel(*kernel, library, name);
                 runtime.launcher().loads().note(*kernel);
               });
}

CUresult get_library_module(CUmodule* module, CUlibrary library) {
  return after(loading(library, nullptr, [&] { return api().cuLibraryGetModule(module, library); }),
               [&](Runtime& runtime) {
                 runtime.registry().add_module_of_library(*module, library, live_context(runtime));
               });
}

CUresult get_kernel_function(CUfunction* function, CUkernel kernel) {
  return after(loading(kernel, nullptr, [&] { return api().cuKernelGetFunction(function, kernel); }),
               [&](Runtime& runtime) {
                 runtime.registry().add_function_of_kernel(*function, kernel, live_context(runtime));
                 runtime.launcher().loads().note(*function);
               });
}

template <auto Real, class... Args>
CUresult set_attribute(Args... args) {
  const auto original = [&] { return (api().*Real)(args...); };
  return with_runtime(original, [&](Runtime& runtime) { return runtime.kernels().set_attribute(original); });
}

template <auto Real, class Handle, class... Device>
CUresult set_cache_config(Handle handle, CUfunc_cache config, Device... device) {
  return after((api().*Real)(handle, config, device...), [&](Runtime& runtime) {
    runtime.registry().set_cache_config(handle, config);
    runtime.kernels().attributes_changed();
  });
}

template <auto Real>
CUresult create_link(unsigned count, CUjit_option* names, void** values, CUlinkState* link) {
  const JitOptions options = JitOptions::from_call(count, names, values);
  return after((api().*Real)(count, names, values, link), [&](Runtime& /*runtime*/) {
    LinkRecords::instance().begin(*link, {"-Xptxas=" + options.assembler_text()});
  });
}

template <auto Real>
CUresult add_link_data(CUlinkState link, CUjitInputType type, void* data, std::size_t size, const char* name,
                       unsigned count, CUjit_option* names, void** values) {
  const JitOptions options = JitOptions::from_call(count, names, values);
  return after((api().*Real)(link, type, data, size, name, count, names, values), [&](Runtime& /*runtime*/) {
    LinkRecords::instance().add(link, {.bytes = std::string(static_cast<const char*>(data), size),
                                       .assembler_options = options.assembler_text()});
  });
}

template <auto Real>
CUresult add_link_file(CUlinkState link, CUjitInputType type, const char* path, unsigned count,
                       CUjit_option* names, void** values) {
  const JitOptions options = JitOptions::from_call(count, names, values);
  return after((api().*Real)(link, type, path, count, names, values), [&](Runtime& /*runtime*/) {
    LinkRecords::instance().add(link, {.bytes = platform::read_file(path, image::kMaxImageBytes),
                                       .assembler_options = options.assembler_text()});
  });
}

CUresult complete_link(CUlinkState handle, void** cubin, std::size_t* size) {
  return after(api().cuLinkComplete(handle, cubin, size), [&](Runtime& /*runtime*/) {
    const std::optional<LinkRecord> link = LinkRecords::instance().take(handle);
    const auto output = image::image_at(cubin ? *cubin : nullptr);
    if (link && output) store::record_origin(output->bytes, origin_of_inputs(*link, output->bytes));
  });
}

CUresult destroy_link(CUlinkState link) {
  LinkRecords::instance().take(link);
  return api().cuLinkDestroy(link);
}

}  // namespace

void* find_module_hook(std::string_view symbol) {
  static const std::array hooks = {
      LONGHAUL_HOOK(cuModuleLoad, load_module_file),
      LONGHAUL_HOOK_OF(cuModuleLoadData, load_module),
      LONGHAUL_HOOK_OF(cuModuleLoadFatBinary, load_module),
      LONGHAUL_HOOK(cuModuleLoadDataEx, load_module_with_options),
      LONGHAUL_HOOK(cuLibraryLoadData, load_library),
      LONGHAUL_HOOK(cuLibraryLoadFromFile, load_library_file),
      LONGHAUL_HOOK(cuModuleGetFunction, get_function),
      LONGHAUL_HOOK(cuLibraryGetKernel, get_kernel),
      LONGHAUL_HOOK(cuLibraryGetModule, get_library_module),
      LONGHAUL_HOOK(cuKernelGetFunction, get_kernel_function),
      LONGHAUL_HOOK_OF(cuFuncSetAttribute, set_attribute),
      LONGHAUL_HOOK_OF(cuKernelSetAttribute, set_attribute),
      LONGHAUL_HOOK_OF(cuFuncSetCacheConfig, set_cache_config),
      LONGHAUL_HOOK_OF(cuKernelSetCacheConfig, set_cache_config),
      LONGHAUL_HOOK_OF(cuLinkCreate, create_link),
      LONGHAUL_HOOK_OF(cuLinkCreate_v2, create_link),
      LONGHAUL_HOOK_OF(cuLinkAddData, add_link_data),
      LONGHAUL_HOOK_OF(cuLinkAddData_v2, add_link_data),
      LONGHAUL_HOOK_OF(cuLinkAddFile, add_link_file),
      LONGHAUL_HOOK_OF(cuLinkAddFile_v2, add_link_file),
      LONGHAUL_HOOK(cuLinkComplete, complete_link),
      LONGHAUL_HOOK(cuLinkDestroy, destroy_link),
  };
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
