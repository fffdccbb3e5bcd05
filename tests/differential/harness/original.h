#pragma once

#include <map>
#include <string>
#include <vector>

#include "differential/harness/executor.h"
#include "ptx/ir.h"

namespace longhaul::differential {

// All that a run leaves behind: the array "out", the text "printf", and the module's global variables.
using Output = std::map<std::string, std::vector<std::byte>>;

// Names the first word that differs.
Result<void> compare(const Output& expected, const Output& actual);

// A case's own module and memory on one executor. Both must outlive it.
class Original {
 public:
  static Result<Original> load(Executor& executor, const Case& subject);

  Executor& executor() const { return *executor_; }
  const Case& subject() const { return *subject_; }
  const ptx::Module& source() const { return source_; }
  ModuleId module() const { return module_; }
  const KernelLaunch& launch() const { return launch_; }
  const KernelFit& fit() const { return fit_; }

  // Brings memory to what the kernel starts with.
  Result<void> reset() const;
  Result<Output> output() const;
  Result<Output> run(const Dim3& grid) const;

 private:
  struct Variable {
    std::string name;
    DeviceRange range;
    std::vector<std::byte> initial;
    bool is_output = false;
  };

  Original(Executor& executor, const Case& subject) : executor_(&executor), subject_(&subject) {}
  Result<void> shape_launch();
  Result<void> allocate_arguments();
  Result<void> find_variables();
  KernelLaunch with_parameters(KernelLaunch launch) const;

  Executor* executor_;
  const Case* subject_;
  ptx::Module source_;
  ModuleId module_ = 0;
  KernelLaunch launch_;
  KernelFit fit_;
  DeviceRange out_;
  DeviceRange in_;
  std::vector<Variable> variables_;
};

}  // namespace longhaul::differential
