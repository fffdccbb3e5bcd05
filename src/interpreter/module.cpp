#include "interpreter/module.h"

#include <utility>

#include "interpreter/decoder.h"
#include "interpreter/join_plan.h"
#include "interpreter/layout.h"
#include "interpreter/program.h"
#include "interpreter/symbols.h"

namespace longhaul::interpreter {

Kernel::Kernel(const LoadedModule& module, const ptx::Function& function)
    : module_(&module), function_(&function) {}

Kernel::~Kernel() = default;

const KernelFacts& Kernel::facts() const { return layout().facts; }

const KernelLayout& Kernel::layout() const {
  std::call_once(laid_out_,
                 [this] { layout_ = std::make_unique<KernelLayout>(lay_out_kernel(*module_, *function_)); });
  return *layout_;
}

const Program& Kernel::program() const {
  std::call_once(decoded_,
                 [this] { program_ = std::make_unique<Program>(decode(layout(), module_->symbols())); });
  return *program_;
}

const JoinPlan& Kernel::join_plan() const {
  std::call_once(planned_, [this] { join_plan_ = std::make_unique<JoinPlan>(plan_joins(*this)); });
  return *join_plan_;
}

LoadedModule::LoadedModule(ptx::Module source, Memory& memory)
    : source_(std::move(source)), symbols_(std::make_unique<Symbols>(source_, memory)) {
  for (const ptx::Function& function : source_.functions) {
    if (function.is_kernel && function.is_defined())
      kernels_.push_back(std::make_unique<Kernel>(*this, function));
  }
}

LoadedModule::~LoadedModule() = default;

const Kernel* LoadedModule::kernel(std::string_view name) const {
  for (const std::unique_ptr<Kernel>& each : kernels_) {
    if (each->name() == name) return each.get();
  }
  return nullptr;
}

std::optional<ModuleVariable> LoadedModule::variable(std::string_view name) const {
  const ptx::Variable* found = symbols_->variable(name);
  const std::optional<Address> address = symbols_->address_of(found);
  if (!address) return std::nullopt;
  const Address window = found->space == ptx::Space::Const ? symbols_->constants : 0;
  return ModuleVariable{window + *address, found->bytes(), found->space, found->managed};
}

}  // namespace longhaul::interpreter
