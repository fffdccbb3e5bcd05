#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/fault.h"
#include "interpreter/memory.h"
#include "ptx/ir.h"

namespace longhaul::interpreter {

class LoadedModule;
struct JoinPlan;
struct KernelLayout;
struct Program;
struct Symbols;

struct KernelParameter {
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

struct KernelFacts {
  std::vector<KernelParameter> parameters;
  std::uint32_t parameter_bytes = 0;
  std::uint64_t static_shared_bytes = 0;
  std::uint64_t local_bytes = 0;     // The `.local` variables of the kernel and of all that it calls.
  std::uint64_t constant_bytes = 0;  // Of the whole module.
  std::uint32_t max_threads_per_block = 1024;  // Lowered by `.maxntid` and `.reqntid`.
  std::optional<Dim3> required_block;          // From `.reqntid`.
};

// Lives as long as its module. Safe to use from any thread.
class Kernel {
 public:
  Kernel(const LoadedModule& module, const ptx::Function& function);
  ~Kernel();

  const std::string& name() const { return function_->name; }
  const ptx::Function& function() const { return *function_; }
  const LoadedModule& module() const { return *module_; }
  const KernelFacts& facts() const;

  // For the interpreter's own use. Each is worked out when first asked for.
  const KernelLayout& layout() const;
  const Program& program() const;
  const JoinPlan& join_plan() const;

 private:
  const LoadedModule* module_;
  const ptx::Function* function_;
  mutable std::once_flag laid_out_, decoded_, planned_;
  mutable std::unique_ptr<KernelLayout> layout_;
  mutable std::unique_ptr<Program> program_;
  mutable std::unique_ptr<JoinPlan> join_plan_;
};

// A `.global` or `.const` variable.
struct ModuleVariable {
  Address address = 0;
  std::uint64_t bytes = 0;
  ptx::Space space = ptx::Space::Global;
  bool managed = false;
};

// A module with its own copy of its variables, which are freed with it. It must outlive its launches, and not
// outlive its device. Made by Device::load().
class LoadedModule {
 public:
  LoadedModule(ptx::Module source, Memory& memory);
  ~LoadedModule();

  const ptx::Module& source() const { return source_; }
  const std::vector<std::unique_ptr<Kernel>>& kernels() const { return kernels_; }
  const Kernel* kernel(std::string_view name) const;
  std::optional<ModuleVariable> variable(std::string_view name) const;

  // For the interpreter's own use.
  const Symbols& symbols() const { return *symbols_; }

 private:
  friend class Device;

  ptx::Module source_;
  std::unique_ptr<Symbols> symbols_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace longhaul::interpreter
