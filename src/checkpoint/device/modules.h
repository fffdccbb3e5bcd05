// Tracks the modules that the program has used in one context: what their kernels can touch, and where their
// variables are.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "checkpoint/device/driver_variables.h"
#include "checkpoint/device/machine_code.h"
#include "checkpoint/device/relocation.h"
#include "checkpoint/journal/journal.h"
#include "rewrite/footprint.h"
#include "runtime/device/context.h"

namespace longhaul::checkpoint {

class Modules {
 public:
  using Handle = std::shared_ptr<runtime::Module>;

  struct KnownKernel {
    std::string name;  // This is the short name, for messages.
    rewrite::Footprint footprint;
    std::string code;       // This is a digest of the code that the kernel can reach.
    bool may_spin = false;  // It reads memory in a way that lets it wait for other work.
    bool is_machine_code = false;
  };

  // Call this before the others. A simulated device runs no cubin, but stands in for one that does.
  void open(std::shared_ptr<runtime::Context> context, Rules rules, bool is_simulated);

  // Fails, with the reason, if a checkpoint cannot hold what the kernel does. The result is valid until the
  // module is forgotten.
  Result<const KnownKernel*> describe(const Handle& module, const std::string& kernel);
  // Makes the module's variables part of checkpoints, unless they are already. If the module has PTX, they
  // are moved into the heap (see relocation.h). Otherwise they join variables(). Returns a digest of where
  // they are and of their initial values, which is empty if there are none.
  Result<std::string_view> adopt(const Handle& module,
                                 const std::function<CUdeviceptr(std::uint64_t bytes)>& allocate);

  DriverVariables& variables() { return variables_; }
  bool has_moved_any() const;

  // Returns the allocation that holds the module's variables, for the caller to free, or zero if there is
  // none.
  CUdeviceptr forget(const Handle& module);
  void forget_all();

 private:
  struct Known {
    // One of these two is set.
    runtime::ModulePtx* ptx = nullptr;
    std::optional<MachineCode> machine_code;

    std::optional<std::string> digest;  // This is set by adopt().
    CUdeviceptr allocation = 0;
    std::map<std::string, KnownKernel> kernels;
  };

  Result<Known*> know(const Handle& module);
  Result<KnownKernel> describe_ptx(runtime::ModulePtx& ptx, const std::string& kernel) const;
  Result<std::string> track_variables(const Handle& module, const MachineCode& code);

  std::shared_ptr<runtime::Context> context_;
  Rules rules_ = Rules::SameCalls;
  bool is_simulated_ = false;
  std::map<Handle, Known> known_;
  DriverVariables variables_;
  std::uint64_t tracked_modules_ = 0;
};

}  // namespace longhaul::checkpoint
