// Which module, and which name, each of the program's handles stands for.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "runtime/device/cached.h"
#include "runtime/modules/module.h"
#include "runtime/modules/unseen_modules.h"

namespace longhaul::runtime {

// A launch takes a CUkernel, which all contexts share, in the place of a CUfunction. A handle that the driver
// has reused gets a new Identity.
struct Identity {
  std::string name;
  std::shared_ptr<Module> module;  // Null if its loading was not seen.
  bool is_kernel = false;
  CUcontext context = nullptr;  // Of a function, if known.

  bool operator==(const Identity&) const = default;
};

// Any thread may use it.
class Registry {
 public:
  // `settings` outlives it.
  Registry(const driver::Driver& api, const run_folder::Settings& settings)
      : api_(api), unseen_(api, settings) {}

  void add_module(CUmodule handle, CUcontext context, ModuleSource source);
  void add_library(CUlibrary handle, ModuleSource source);
  void add_module_of_library(CUmodule handle, CUlibrary library, CUcontext context);
  void add_function(CUfunction handle, CUmodule module, const char* name);
  void add_kernel(CUkernel handle, CUlibrary library, const char* name);
  void add_function_of_kernel(CUfunction handle, CUkernel kernel, CUcontext context);

  // These take a CUmodule or a CUlibrary. Null if it was not known.
  std::shared_ptr<Module> find(const void* handle) { return find_loaded(handle).module; }
  std::shared_ptr<Module> remove(const void* handle);
  void forget(CUcontext context);

  // Asks the driver about a handle that came from no hooked call. Null if the driver cannot name it either.
  std::shared_ptr<const Identity> identify(CUfunction handle);

  // The version changes whenever identify() may give another answer than before, unless that answer was null.
  Version version() const { return version_.current(); }

  // The driver has no call that reads this back.
  void set_cache_config(const void* handle, CUfunc_cache config);
  std::optional<CUfunc_cache> cache_config(const void* handle);

 private:
  struct Loaded {
    std::shared_ptr<Module> module;
    CUcontext context = nullptr;
  };
  struct Named {
    std::shared_ptr<const Identity> identity;
    bool searched = false;  // The driver has been asked for its missing module.
  };

  void insert(const void* handle, Loaded loaded);
  Loaded find_loaded(const void* handle);
  std::shared_ptr<const Identity> name_handle(const void* handle, Identity identity, bool searched);
  std::optional<Identity> ask_driver(CUfunction handle, const Identity* known);
  Loaded search_program(CUmodule module, const std::string& kernel);
  void search_libraries(CUfunction handle, Identity& identity);

  const driver::Driver& api_;
  VersionCounter version_;
  UnseenModules unseen_;
  std::mutex mutex_;
  std::unordered_map<const void*, Loaded> modules_;
  std::unordered_map<const void*, Named> identities_;
  std::unordered_map<const void*, CUfunc_cache> cache_configs_;
};

}  // namespace longhaul::runtime
