// A CUmodule or a CUlibrary that the program loaded. It gives access to the code's PTX and to its variables.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "image/image.h"
#include "runtime/modules/module_cubin.h"
#include "runtime/modules/module_ptx.h"

namespace longhaul::runtime {

// The image and options that a module was loaded from. Recording them decompresses and parses nothing, since
// most modules never launch a kernel.
struct ModuleSource {
  Result<image::Image> image;
  JitOptions options;
  bool was_unseen = false;  // No hook saw the load, and UnseenModules found the image.
};

// Under --checkpoint, a module's variables are moved to addresses that a restart can reproduce. This holds
// those addresses, and the values of function pointers, by name. Only companions use them.
struct Relocated {
  CUcontext context = nullptr;
  std::map<std::string, std::uint64_t> values;
};

// Any thread may use it.
class Module {
 public:
  Module(CUmodule module, CUcontext context, ModuleSource source)
      : module_(module), context_(context), source_(std::move(source)) {}
  Module(CUlibrary library, ModuleSource source) : library_(library), source_(std::move(source)) {}

  bool was_unseen() const { return source_.was_unseen; }
  std::optional<std::string_view> closed_library() const {
    return source_.image ? source_.image->closed_library : std::nullopt;
  }
  CUlibrary library() const { return library_; }  // It is null for a CUmodule.
  CUcontext context() const { return context_; }  // It is null for a CUlibrary, which all contexts share.

  // Returns the PTX that corresponds to the code which `device` runs. It lives as long as the module.
  slicing::OrRefusal<ModulePtx*> ptx_for(const image::Device& device);

  // Returns the cubin that `device` runs, which lives as long as the module. Returns null if the driver
  // compiled the module from PTX instead, or if the cubin is too old to be gated.
  ModuleCubin* cubin_for(const image::Device& device);

  struct Variable {
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
  };
  // Finds the original module's variable in the current context.
  slicing::OrRefusal<Variable> find_variable(const driver::Driver& api, const ModulePtx& ptx,
                                             const std::string& name) const;
  slicing::OrRefusal<Variable> find_variable(const driver::Driver& api, const std::string& name,
                                             bool may_be_managed) const;

  // Returns the bytes of the cubin that `device` runs. It fails if the driver compiled the module from PTX
  // instead.
  Result<std::string> machine_code_for(const image::Device& device) const;

  // Loads the module a second time, so that its variables have their initial values. A refusal means that
  // its function pointers cannot be learned in this way.
  slicing::OrRefusal<OwnedModule> load_fresh_copy(const driver::Driver& api) const;

  // Call this before any of the module's kernels is launched in that context. Null undoes the relocation.
  void relocate(std::shared_ptr<const Relocated> relocated);
  // Returns null if the variables are still where the driver put them.
  std::shared_ptr<const Relocated> relocated_in(CUcontext context) const;

 private:
  CUmodule module_ = nullptr;
  CUlibrary library_ = nullptr;
  CUcontext context_ = nullptr;
  ModuleSource source_;

  mutable std::mutex mutex_;
  std::shared_ptr<const Relocated> relocated_;
  std::map<std::uint32_t, slicing::OrRefusal<std::unique_ptr<ModulePtx>>> ptx_by_sm_;
  std::map<std::uint32_t, std::unique_ptr<ModuleCubin>> cubin_by_sm_;
};

}  // namespace longhaul::runtime
