#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "image/image.h"
#include "runtime/modules/module_ptx.h"

namespace longhaul::runtime {

// What a module was made from. Recording it decompresses and parses nothing, since most modules never launch
// a kernel.
struct ModuleSource {
  Result<image::Image> image;
  JitOptions options;
  bool was_unseen = false;  // It was recognised in the program, and no hook saw it load.
};

// New places for all of a module's variables in one context, and new values for its function pointers. Only
// companions know of them.
struct Relocated {
  CUcontext context = nullptr;
  std::map<std::string, std::uint64_t> values;
};

// A module or a library that the program loaded.
class Module {
 public:
  Module(CUmodule module, CUcontext context, ModuleSource source)
      : module_(module), context_(context), source_(std::move(source)) {}
  Module(CUlibrary library, ModuleSource source) : library_(library), source_(std::move(source)) {}

  bool was_unseen() const { return source_.was_unseen; }
  CUlibrary library() const { return library_; }  // Null for a module.
  CUcontext context() const { return context_; }  // Null for a library, which all contexts share.

  // The PTX that stands for what `device` runs. It lives as long as the module.
  slicing::OrRefusal<ModulePtx*> ptx_for(const image::Device& device);

  struct Variable {
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
  };
  // The program's own copy in the current context.
  slicing::OrRefusal<Variable> find_variable(const driver::Driver& api, const ModulePtx& ptx,
                                             const std::string& name) const;

  // What `device` runs, unless the driver compiled it from PTX.
  Result<std::string> machine_code_for(const image::Device& device) const;

  // Loads the same machine code again, with variables that the program has not touched.
  Result<OwnedModule> load_fresh_copy(const driver::Driver& api) const;

  // Before any of its kernels has been launched in that context. Null takes it back.
  void relocate(std::shared_ptr<const Relocated> relocated);
  // Null if it is where the driver put it.
  std::shared_ptr<const Relocated> relocated_in(CUcontext context) const;

 private:
  CUmodule module_ = nullptr;
  CUlibrary library_ = nullptr;
  CUcontext context_ = nullptr;
  ModuleSource source_;

  mutable std::mutex mutex_;
  std::shared_ptr<const Relocated> relocated_;
  std::map<std::uint32_t, slicing::OrRefusal<std::unique_ptr<ModulePtx>>> ptx_by_sm_;
};

}  // namespace longhaul::runtime
