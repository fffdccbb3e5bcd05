#include "cpu_cudart/registry.h"

#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "cpu_cudart/driver_link.h"

namespace longhaul::cpu_cudart {
namespace {

struct ManagedVariable {
  void** pointer;
  const char* name;
};

struct Binary {
  const void* fatbin = nullptr;
  CUlibrary library = nullptr;
  std::vector<ManagedVariable> managed;
  bool managed_bound = false;
};

struct Symbol {
  Binary* binary = nullptr;
  const char* name = nullptr;
  CUkernel kernel = nullptr;
};

struct Registry {
  std::mutex mutex;
  std::list<Binary> binaries;
  std::map<const void*, Symbol> kernels;
  std::map<const void*, Symbol> variables;
};

// Never destroyed: fatbins are unregistered from exit handlers.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

Binary& binary_of(void** handle) { return *reinterpret_cast<Binary*>(handle); }

CUlibrary library_of(Binary& binary) {
  if (binary.library == nullptr) {
    check(IN_CONTEXT(cuLibraryLoadData, &binary.library, binary.fatbin, nullptr, nullptr, 0, nullptr, nullptr,
                     0));
  }
  return binary.library;
}

void bind_managed_variables(Binary& binary) {
  for (const ManagedVariable& variable : binary.managed) {
    registry().variables.erase(*variable.pointer);
    check(IN_CONTEXT(cuLibraryGetManaged, as_device_address(variable.pointer), nullptr, library_of(binary),
                     variable.name));
    registry().variables[*variable.pointer] = {&binary, variable.name};
  }
  binary.managed_bound = true;
}

template <class Body>
cudaError_t with_registry(const Body& body) {
  return guarded(false, [&] {
    const std::lock_guard lock(registry().mutex);
    body(registry());
    return cudaSuccess;
  });
}

}  // namespace

CUkernel kernel_of(const void* function) {
  require(function != nullptr, cudaErrorInvalidDeviceFunction);
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().kernels.find(function);
  if (found == registry().kernels.end()) return static_cast<CUkernel>(const_cast<void*>(function));
  Symbol& symbol = found->second;
  if (symbol.kernel == nullptr) {
    check(IN_CONTEXT(cuLibraryGetKernel, &symbol.kernel, library_of(*symbol.binary), symbol.name));
  }
  return symbol.kernel;
}

CUfunction function_of(const void* function) {
  CUfunction result = nullptr;
  const cudaError_t status = IN_CONTEXT(cuKernelGetFunction, &result, kernel_of(function));
  check(status == cudaErrorInvalidResourceHandle ? cudaErrorInvalidDeviceFunction : status);
  return result;
}

DeviceVariable variable_of(const void* symbol) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().variables.find(symbol);
  require(found != registry().variables.end(), cudaErrorInvalidSymbol);
  DeviceVariable variable;
  const cudaError_t status = IN_CONTEXT(cuLibraryGetGlobal, &variable.address, &variable.bytes,
                                        library_of(*found->second.binary), found->second.name);
  check(status == cudaErrorSymbolNotFound ? cudaErrorInvalidSymbol : status);
  return variable;
}

void rebind_managed_variables() {
  const std::lock_guard lock(registry().mutex);
  for (Binary& binary : registry().binaries) {
    if (binary.managed_bound) bind_managed_variables(binary);
  }
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): nvcc chose these names.

LONGHAUL_EXPORTED void** __cudaRegisterFatBinary(void* fatbin) {
  Binary* binary = nullptr;
  with_registry([&](Registry& all) { binary = &all.binaries.emplace_back(Binary{fatbin}); });
  return reinterpret_cast<void**>(binary);
}

LONGHAUL_EXPORTED void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}

LONGHAUL_EXPORTED void __cudaUnregisterFatBinary(void** handle) {
  with_registry([&](Registry& all) {
    const Binary* binary = &binary_of(handle);
    if (binary->library != nullptr) (void)DRIVER_CALL(cuLibraryUnload, binary->library);
    const auto belongs = [&](const auto& entry) { return entry.second.binary == binary; };
    std::erase_if(all.kernels, belongs);
    std::erase_if(all.variables, belongs);
    all.binaries.remove_if([&](const Binary& other) { return &other == binary; });
  });
}

// Several files may instantiate one template. Its host address is then the same, and any copy will do.
LONGHAUL_EXPORTED void __cudaRegisterFunction(void** handle, const char* host_function,
                                              char* /*device_function*/, const char* name,
                                              int /*thread_limit*/, uint3* /*thread*/, uint3* /*block*/,
                                              dim3* /*block_size*/, dim3* /*grid_size*/, int* /*warp_size*/) {
  with_registry([&](Registry& all) { all.kernels.emplace(host_function, Symbol{&binary_of(handle), name}); });
}

LONGHAUL_EXPORTED void __cudaRegisterVar(void** handle, char* host_variable, char* /*device_address*/,
                                         const char* name, int /*external*/, size_t /*bytes*/,
                                         int /*constant*/, int /*global*/) {
  with_registry(
      [&](Registry& all) { all.variables.emplace(host_variable, Symbol{&binary_of(handle), name}); });
}

LONGHAUL_EXPORTED void __cudaRegisterManagedVar(void** handle, void** host_pointer, char* /*device_address*/,
                                                const char* name, int /*external*/, size_t /*bytes*/,
                                                int /*constant*/, int /*global*/) {
  with_registry([&](Registry&) { binary_of(handle).managed.push_back({host_pointer, name}); });
}

// Called before the host's first use of a `__managed__` variable.
LONGHAUL_EXPORTED char __cudaInitModule(void** handle) {
  return with_registry([&](Registry&) { bind_managed_variables(binary_of(handle)); }) == cudaSuccess ? 1 : 0;
}

// Generated code keeps the handle for good and ignores an error here, so the host address serves as the
// handle, and a failure to load shows at each launch.
LONGHAUL_EXPORTED cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(function));
  return cudaSuccess;
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace longhaul::cpu_cudart
