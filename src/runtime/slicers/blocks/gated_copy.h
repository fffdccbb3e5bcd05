// A *gated copy* is the module that holds a kernel's own machine code behind the gate. It is loaded into a
// context beside the original.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/slicers/function_settings.h"
#include "runtime/slicers/slice_runner.h"

namespace longhaul::runtime {

// The context must be current for every call that changes a copy, and only one thread at a time may make such
// calls.
class GatedCopy {
 public:
  GatedCopy(const driver::Driver& api, std::string kernel, OwnedModule module)
      : api_(api), kernel_(std::move(kernel)), module_(std::move(module)) {}
  GatedCopy(const GatedCopy&) = delete;
  GatedCopy& operator=(const GatedCopy&) = delete;
  // Unloading waits for running kernels, and the context may be gone, so only unload() unloads the module.
  ~GatedCopy() { module_.disown(); }

  // Binds the result of machine_code::make_copy() to the original's variables, and loads it. The caller must
  // hold the original's lock.
  static slicing::OrRefusal<std::shared_ptr<GatedCopy>> load(OriginalKernel& original,
                                                             const std::string& cubin);
  // Looks the kernel up in the module, which makes the driver load it.
  slicing::OrRefusal<void> find_function();

  const std::string& kernel() const { return kernel_; }
  CUfunction function() const { return function_; }
  const std::vector<ConstantCopy>& constants() const { return constants_; }
  FunctionSettings& settings() { return settings_; }

  // Call this only when no job is using the copy.
  void unload();

 private:
  slicing::OrRefusal<void> check_against(const OriginalKernel::Attributes& original) const;
  slicing::OrRefusal<void> find_constants(const Module& original,
                                          const std::vector<slicing::MirroredConstant>& constants);

  const driver::Driver& api_;
  std::string kernel_;
  OwnedModule module_;
  CUfunction function_ = nullptr;
  std::vector<ConstantCopy> constants_;
  FunctionSettings settings_;
};

}  // namespace longhaul::runtime
