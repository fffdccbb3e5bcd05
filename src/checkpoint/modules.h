// The program's modules that have been used in one context.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "checkpoint/relocation.h"
#include "rewrite/footprint.h"
#include "runtime/device/context.h"

namespace longhaul::checkpoint {

class Modules {
 public:
  using Handle = std::shared_ptr<runtime::Module>;

  struct KnownKernel {
    rewrite::Footprint footprint;
    std::string code;  // Names the module's PTX.
  };

  // The error says why there is no PTX. The result lasts until the module is forgotten.
  Result<const KnownKernel*> describe(const Handle& module, const std::string& kernel,
                                      const runtime::Context& context);
  // Does nothing the second time, or to a module with no PTX. See relocation.h.
  Result<void> relocate(const Handle& module, const runtime::Context& context,
                        const std::function<CUdeviceptr(std::uint64_t bytes)>& allocate);

  bool has_moved_any() const;

  // Returns the allocation of its variables, or zero.
  CUdeviceptr forget(const Handle& module);
  void forget_all();

 private:
  struct Known {
    bool relocated = false;
    CUdeviceptr allocation = 0;
    std::map<std::string, KnownKernel> kernels;
  };

  std::map<Handle, Known> known_;
};

}  // namespace longhaul::checkpoint
