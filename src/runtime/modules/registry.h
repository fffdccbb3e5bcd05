// Maps the program's handles (CUmodule, CUlibrary, CUfunction and CUkernel) to the module and the kernel name
// that they stand for. The hooks fill it in as the program loads code.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "runtime/device/cached.h"
#include "runtime/modules/module.h"
#include "runtime/modules/unseen_modules.h"

namespace longhaul::runtime {

// Says which kernel a handle stands for. If the driver reuses a handle, it gets a new Identity.
struct Identity {
  std::string name;
  std::shared_ptr<Module> module;  // It is null if the module's code is unknown.
  // The handle is a CUkernel, which all contexts share, and which a launch accepts in place of a CUfunction.
  bool is_kernel = false;
  CUcontext context = nullptr;  // This is the context of a CUfunction, if that is known.

  bool operator==(const Identity&) const = default;
};

// Any thread may use it.
class Registry {
 public:
  // `settings` must outlive the registry.
  Registry(const driver::Driver& api, const run_folder::Settings& settings)
      : api_(api), unseen_(api, settings) {}

  void add_module(CUmodule handle, CUcontext context, ModuleSource source);
  void add_library(CUlibrary handle, ModuleSource source);
  void add_module_of_library(CUmodule handle, CUlibrary library, CUcontext context);
  void add_function(CUfunction handle, CUmodule module, const char* name);
  void add_kernel(CUkernel handle, CUlibrary library, const char* name);
  void add_function_of_kernel(CUfunction handle, CUkernel kernel, CUcontext context);

  // Takes a CUmodule or a CUlibrary, and returns null if it is not known.
  std::shared_ptr<Module> find(const void* handle) { return find_loaded(handle).module; }
  // Makes the program's call that unloads a CUmodule or a CUlibrary. If it succeeds, the registry has
  // forgotten the handle and its kernels.
  CUresult unload(const void* handle, const std::function<CUresult()>& original);
  void forget(CUcontext context);

  // Returns the identity of a CUfunction or a CUkernel. If no hook saw the handle, the driver is asked.
  // Returns null if the driver cannot name it either.
  std::shared_ptr<const Identity> identify(CUfunction handle);

  // The version changes whenever identify() may give another answer than before, unless that answer was null.
  Version version() const { return version_.current(); }
  // Returns how many modules and libraries have ever been added.
  std::uint64_t loads() const { return loads_; }

  // The registry remembers each function's cache configuration, because no driver call reads it back.
  void set_cache_config(const void* handle, CUfunc_cache config);
  std::optional<CUfunc_cache> cache_config(const void* handle);

 private:
  struct Loaded {
    std::shared_ptr<Module> module;
    CUcontext context = nullptr;
  };
  struct Named {
    std::shared_ptr<const Identity> identity;
    bool searched = false;        // The search for its module has been made, and is not repeated.
    const void* owner = nullptr;  // This is the CUmodule or CUlibrary that the program got the handle from.
  };
  struct Tables {
    std::unordered_map<const void*, Loaded> modules;
    std::unordered_map<const void*, Named> identities;
    std::unordered_map<const void*, CUfunc_cache> cache_configs;
  };

  void insert(const void* handle, Loaded loaded);
  Loaded find_loaded(const void* handle);
  std::shared_ptr<const Identity> name_handle(const void* handle, Identity identity, bool searched,
                                              const void* owner = nullptr);
  Tables take_out(const void* handle);
  std::optional<Identity> ask_driver(CUfunction handle, const Identity* known);
  Loaded search_program(CUmodule module, const std::string& kernel);
  void search_libraries(CUfunction handle, Identity& identity);

  const driver::Driver& api_;
  VersionCounter version_;
  std::atomic<std::uint64_t> loads_ = 0;
  UnseenModules unseen_;
  std::mutex mutex_;
  std::unordered_map<const void*, Loaded> modules_;
  std::unordered_map<const void*, Named> identities_;
  std::unordered_map<const void*, CUfunc_cache> cache_configs_;
};

}  // namespace longhaul::runtime
