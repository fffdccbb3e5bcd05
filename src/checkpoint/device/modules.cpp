#include "checkpoint/device/modules.h"

#include <algorithm>
#include <utility>

#include "base/demangle.h"
#include "checkpoint/device/used_bytes.h"
#include "ptx/printer.h"
#include "rewrite/ir/extract.h"

namespace longhaul::checkpoint {
namespace {

// Leaves out the module's other kernels and its line numbers, so that editing those changes nothing. The
// options of the assembler can change how the kernel rounds.
std::string digest_of_kernel(const ptx::Module& module, const std::string& kernel,
                             const runtime::JitOptions& options) {
  ptx::Module reached = rewrite::extract_kernel(module, kernel);
  reached.files.clear();
  const std::string settings = fmt::format("{} {} {}", options.fuse_multiply_add, options.complete,
                                           options.optimization_level.value_or(3));
  return hash_parts({ptx::print(reached), settings}).hex();
}

}  // namespace

void Modules::open(std::shared_ptr<runtime::Context> context, Rules rules, bool is_simulated) {
  context_ = std::move(context);
  rules_ = rules;
  is_simulated_ = is_simulated;
}

Result<Modules::Known*> Modules::know(const Handle& module) {
  if (const auto found = known_.find(module); found != known_.end()) return &found->second;
  auto ptx = module->ptx_for(context_->target).and_then([](runtime::ModulePtx* found) {
    return found->check_variables().map([&] { return found; });
  });
  const bool must_stay_as_it_is = module->closed_library() && rules_ != Rules::SameProgram;
  if (ptx && !must_stay_as_it_is) return &(known_[module] = {.ptx = *ptx});

  image::Device target = context_->target;
  target.runs_cubins |= is_simulated_;
  const Result<std::string> cubin = module->machine_code_for(target);
  if (!cubin && ptx) return &(known_[module] = {.ptx = *ptx});
  if (!cubin) return fail("{}", ptx.error().reason);
  auto code = MachineCode::read(*cubin);
  if (!code && ptx) return &(known_[module] = {.ptx = *ptx});
  if (!code) return fail("its module runs as machine code, and {}", code.error().message);
  return &(known_[module] = {.machine_code = std::move(*code)});
}

Result<const Modules::KnownKernel*> Modules::describe(const Handle& module, const std::string& kernel) {
  const auto known = know(module);
  if (!known) return tl::unexpected(known.error());
  auto& kernels = (*known)->kernels;
  if (const auto found = kernels.find(kernel); found != kernels.end()) return &found->second;
  const auto as_machine_code = [&](const MachineCode& code) {
    return code.footprint_of(kernel).map([&](rewrite::Footprint&& footprint) {
      return KnownKernel{short_name(kernel), std::move(footprint), code.digest(), true, true};
    });
  };
  auto described =
      (*known)->ptx ? describe_ptx(*(*known)->ptx, kernel) : as_machine_code(*(*known)->machine_code);
  if (!described) return tl::unexpected(described.error());
  return &(kernels[kernel] = std::move(*described));
}

Result<Modules::KnownKernel> Modules::describe_ptx(runtime::ModulePtx& ptx, const std::string& kernel) const {
  const Result<ptx::Module>& parsed = ptx.parsed();
  if (!parsed) return tl::unexpected(parsed.error());
  const ptx::Function* function = parsed->function(kernel);
  if (!function || !function->is_kernel || !function->is_defined() || ptx.is_ambiguous(kernel))
    return fail("its PTX cannot be found");
  if (const auto checked = ptx.check_kernel(kernel); !checked) return fail("{}", checked.error().reason);
  if (function->unreadable) return fail("its PTX cannot be read: {}", function->unreadable->error);
  KnownKernel known = {short_name(kernel), rewrite::footprint_of(*parsed, kernel), ptx.digest(),
                       ptx.may_spin(kernel).value_or(false)};
  if (rules_ == Rules::SameProgram) return known;
  known.footprint.read_bytes = used_argument_bytes(*function);
  // With other PTX, a launch may run the machine code instead, which the module's digest covers too.
  if (!context_->target.allowed.other_ptx) known.code.clear();
  known.code += digest_of_kernel(*parsed, kernel, ptx.jit_options());
  return known;
}

Result<std::string_view> Modules::adopt(const Handle& module,
                                        const std::function<CUdeviceptr(std::uint64_t bytes)>& allocate) {
  const auto found = know(module);
  if (!found) return fail("the variables of a module: {}", found.error().message);
  Known& known = **found;
  if (known.digest) return *known.digest;
  if (known.machine_code) {
    auto digest = track_variables(module, *known.machine_code);
    if (!digest) return tl::unexpected(digest.error());
    return known.digest.emplace(std::move(*digest));
  }
  Result<Relocation> moved = relocate(context_->api, *known.ptx, module->was_unseen(), allocate);
  if (!moved) return tl::unexpected(moved.error());
  known.allocation = moved->allocation;
  moved->relocated.context = context_->handle;
  if (!moved->relocated.values.empty())
    module->relocate(std::make_shared<const runtime::Relocated>(std::move(moved->relocated)));
  return known.digest.emplace(std::move(moved->digest));
}

Result<std::string> Modules::track_variables(const Handle& module, const MachineCode& code) {
  if (code.variables().empty()) return std::string();
  for (const auto& [name, is_literal] : code.variables()) {
    const auto found = module->find_variable(context_->api, name, false);
    if (!found && is_literal) continue;
    if (!found) return fail("the variable {}, which the driver does not find", short_name(name));
    const auto added = variables_.add(context_->api, {.name = name,
                                                      .place = {found->address, found->bytes},
                                                      .owner = module.get(),
                                                      .kind = is_literal ? DriverVariables::Kind::Literal
                                                                         : DriverVariables::Kind::Writable});
    if (!added) return fail("the variable {} ({})", short_name(name), added.error().message);
  }
  // The number tells apart two loads of the same code.
  return fmt::format("{} {}", code.digest(), ++tracked_modules_);
}

bool Modules::has_moved_any() const {
  return std::ranges::any_of(known_, [](const auto& module) { return module.second.allocation != 0; });
}

CUdeviceptr Modules::forget(const Handle& module) {
  variables_.forget(module.get());
  const auto known = known_.extract(module);
  return known ? known.mapped().allocation : 0;
}

void Modules::forget_all() {
  for (const auto& [module, known] : known_) module->relocate(nullptr);
  known_.clear();
  variables_ = {};
  context_.reset();
}

}  // namespace longhaul::checkpoint
