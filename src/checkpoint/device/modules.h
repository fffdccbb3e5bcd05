// Tracks the modules that the program has used in one context: what their kernels can touch, and where in the
// heap their variables are.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "checkpoint/device/relocation.h"
#include "rewrite/footprint.h"
#include "runtime/device/context.h"

namespace longhaul::checkpoint {

class Modules {
 public:
  using Handle = std::shared_ptr<runtime::Module>;

  struct KnownKernel {
    rewrite::Footprint footprint;
    std::string code;       // This is the digest of the module's PTX.
    bool may_spin = false;  // It reads memory in a way that lets it wait for other work.
  };

  // Fails, with the reason, if the kernel has no readable PTX. The result is valid until the module is
  // forgotten.
  Result<const KnownKernel*> describe(const Handle& module, const std::string& kernel,
                                      const runtime::Context& context);
  // Moves the module's variables into the heap (see relocation.h). Does nothing if they have been moved
  // already, or if the module has no PTX.
  Result<void> relocate(const Handle& module, const runtime::Context& context,
                        const std::function<CUdeviceptr(std::uint64_t bytes)>& allocate);

  bool has_moved_any() const;

  // Returns the allocation that holds the module's variables, for the caller to free, or zero if there is
  // none.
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
