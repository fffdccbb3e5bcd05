#include "runtime/slicers/blocks/gated_copy.h"

#include <algorithm>

#include "base/log.h"
#include "machine_code/variables.h"
#include "runtime/device/passing.h"

namespace longhaul::runtime {
namespace {

// The gate has at most this many registers, and a multiprocessor is full before those limit it.
constexpr std::uint32_t kMostGateRegisters = 32;

tl::unexpected<slicing::Refusal> rejected_copy(const driver::Driver& api, CUresult result) {
  return reason_for(result, slicing::reasons::kJitFailed).because(api.describe(result));
}

}  // namespace

slicing::OrRefusal<std::shared_ptr<GatedCopy>> GatedCopy::load(OriginalKernel& original,
                                                               const std::string& cubin) {
  Context& context = *original.context();
  const Module& module = *original.identity()->module;
  const auto bound = machine_code::bind_variables(cubin, [&](const std::string& name, bool is_managed) {
    return module.find_variable(context.api, name, is_managed)
        .map([](const Module::Variable& found) -> std::uint64_t { return found.address; });
  });
  if (!bound) return tl::unexpected(bound.error());
  auto loaded = jit_compile(context.api, bound->bytes.data(), {});
  if (!loaded) return rejected_copy(context.api, loaded.error().result);

  auto copy = std::make_shared<GatedCopy>(context.api, original.identity()->name, std::move(*loaded));
  auto ready = copy->find_function();
  if (ready) ready = copy->check_against(original.attributes());
  if (ready) ready = copy->find_constants(module, bound->constants);
  ready ? context.load_fill_kernel() : copy->unload();
  return ready.map([&] { return copy; });
}

slicing::OrRefusal<void> GatedCopy::find_function() {
  int shared_bytes = 0;
  CUresult result = api_.cuModuleGetFunction(&function_, module_.get(), kernel_.c_str());
  if (result == CUDA_SUCCESS)
    result =
        api_.cuFuncGetAttribute(&shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function_);
  if (result != CUDA_SUCCESS) return rejected_copy(api_, result);
  settings_ = {api_, function_, shared_bytes};
  return {};
}

// A fatbin may hold several cubins that suit the GPU. This notices if the driver chose another than longhaul.
slicing::OrRefusal<void> GatedCopy::check_against(const OriginalKernel::Attributes& original) const {
  int registers = 0;
  int local_bytes = 0;
  CUresult result = api_.cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function_);
  if (result == CUDA_SUCCESS)
    result = api_.cuFuncGetAttribute(&local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function_);
  if (result != CUDA_SUCCESS) return rejected_copy(api_, result);
  if (std::cmp_greater_equal(registers, original.registers) &&
      std::cmp_less_equal(registers, std::max(original.registers, kMostGateRegisters)) &&
      std::cmp_equal(local_bytes, original.local_bytes))
    return {};
  return slicing::reasons::kUnknownMachineCode.because(
      fmt::format("its copy has {} registers and {} local bytes, where it has {} and {}", registers,
                  local_bytes, original.registers, original.local_bytes));
}

slicing::OrRefusal<void> GatedCopy::find_constants(const Module& original,
                                                   const std::vector<slicing::MirroredConstant>& constants) {
  for (const auto& [name, bytes] : constants) {
    const auto from = original.find_variable(api_, name, false);
    if (!from) return tl::unexpected(from.error());
    CUdeviceptr to = 0;
    const CUresult result = api_.cuModuleGetGlobal_v2(&to, nullptr, module_.get(), name.c_str());
    if (result != CUDA_SUCCESS) return rejected_copy(api_, result);
    constants_.push_back({from->address, to, std::min<std::size_t>(bytes, from->bytes)});
  }
  return {};
}

void GatedCopy::unload() {
  const auto unloaded = api_.check(module_.reset(), "cuModuleUnload");
  if (!unloaded) log_debug("{}: {}", kernel_, unloaded.error().message);
}

}  // namespace longhaul::runtime
