#pragma once

#include <optional>
#include <string>

#include "base/result.h"

namespace longhaul::platform {

// A cheap view of a library that stays loaded until the process ends: drivers keep threads and exit handlers,
// so unloading one is never safe.
class SharedLibrary {
 public:
  // `name` is a path, or a file name for the system's search. Its symbols do not enter the global scope.
  static Result<SharedLibrary> load(const std::string& name);

  // Returns the library of that name only if the process has loaded it.
  static std::optional<SharedLibrary> find_loaded(const std::string& name);

  // Null when missing. This goes through dlsym, and so through any hook on dlsym.
  void* symbol(const char* name) const;

  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

  void* native_handle() const { return handle_; }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace longhaul::platform
