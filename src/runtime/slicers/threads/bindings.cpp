#include "runtime/slicers/threads/bindings.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/log.h"
#include "image/function_table.h"
#include "runtime/device/passing.h"

namespace longhaul::runtime {
namespace {

using slicing::Binding;

// A function pointer up to this value is an offset, which is the same in every copy of a module. A larger one
// is an address, which is valid only for the copy that it was read from.
constexpr std::uint64_t kLargestCodeOffset = 0xFFFFFFFF;

using FoundValues = std::vector<std::optional<std::uint64_t>>;

// Finds the value of each binding. A function pointer is read from its *holder*, which is a variable that the
// module initialises with it, or else from the function table in the original's machine code.
class Binder {
 public:
  Binder(Context& context, const Module& original, ModulePtx& ptx, CUmodule companion)
      : context_(context), api_(context.api), original_(original), ptx_(ptx), companion_(companion) {}

  slicing::OrRefusal<void> fill_table(const slicing::Manifest& manifest) {
    const std::vector<Binding>& bindings = manifest.bindings;
    if (bindings.empty()) return {};
    const auto workspace = context_.workspaces.acquire(0);
    if (!workspace) return slicing::reasons::kNoMemory.because(workspace.error().message);

    FoundValues found;
    for (const Binding& binding : bindings) {
      const auto value = look_up(binding, **workspace);
      if (!value) return tl::unexpected(value.error());
      found.push_back(*value);
    }
    if (!relocated_ && std::ranges::any_of(bindings, &Binding::holder_may_change)) {
      const auto read = read_fresh_holders(manifest, **workspace, found);
      if (!read) return read;
    }
    if (!std::ranges::all_of(found, [](const auto& value) { return value.has_value(); })) {
      const auto read = read_from_table(manifest, found);
      if (!read) return slicing::reasons::kFunctionPointers.because(read.error().message);
    }

    std::vector<std::uint64_t> values;
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      values.push_back(found[i].value_or(0));
      log_debug("bound {} to {:#x}", bindings[i].name, values.back());
    }
    const auto bytes = std::as_bytes(std::span(values));
    const auto table = companion_variable(std::string(slicing::kBindingTable), bytes.size());
    if (!table) return tl::unexpected(table.error());
    const auto written = (*workspace)->write(api_, *table, bytes);
    if (!written) return slicing::reasons::kDriverError.because(written.error().message);
    return {};
  }

  slicing::OrRefusal<ConstantCopy> mirror(const slicing::MirroredConstant& constant) const {
    const auto at = [&](CUdeviceptr address) { return Module::Variable{address, constant.bytes}; };
    const auto from =
        relocated_ ? relocated(constant.name).map(at) : original_.find_variable(api_, ptx_, constant.name);
    if (!from) return tl::unexpected(from.error());
    if (from->bytes < constant.bytes) {
      return slicing::reasons::kMissingSymbol.because(
          fmt::format("{} has {} bytes, not {}", constant.name, from->bytes, constant.bytes));
    }
    return companion_variable(constant.name, constant.bytes).map([&](CUdeviceptr to) {
      return ConstantCopy{from->address, to, constant.bytes};
    });
  }

 private:
  slicing::OrRefusal<std::uint64_t> relocated(const std::string& name) const {
    const auto found = relocated_->values.find(name);
    if (found == relocated_->values.end()) return slicing::reasons::kMissingSymbol.because(name);
    return found->second;
  }

  slicing::OrRefusal<CUdeviceptr> companion_variable(const std::string& name, std::size_t least_bytes) const {
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
    const CUresult result = api_.cuModuleGetGlobal_v2(&address, &bytes, companion_, name.c_str());
    if (result == CUDA_SUCCESS && bytes >= least_bytes) return address;
    return (result == CUDA_SUCCESS ? slicing::reasons::kJitFailed
                                   : reason_for(result, slicing::reasons::kJitFailed))
        .because(fmt::format("{} has {} bytes, not {}; {}", name, bytes, least_bytes, api_.describe(result)));
  }

  // Returns the binding's value, or nothing for a function whose pointer cannot be read from the original.
  slicing::OrRefusal<std::optional<std::uint64_t>> look_up(const Binding& binding,
                                                           const Workspace& workspace) const {
    if (relocated_) return relocated(binding.name);
    if (binding.kind == Binding::Kind::Variable) {
      const auto variable = original_.find_variable(api_, ptx_, binding.name);
      if (!variable) return tl::unexpected(variable.error());
      return variable->address;
    }
    if (binding.holder.empty() || binding.holder_may_change) return std::nullopt;
    std::uint64_t value = 0;
    const auto holder = original_.find_variable(api_, ptx_, binding.holder);
    if (!holder && is_passing(holder.error().code)) return tl::unexpected(holder.error());
    if (!holder || binding.holder_offset + sizeof value > holder->bytes) {
      log_debug("cannot read the pointer to {} from {}", binding.name, binding.holder);
      return std::nullopt;
    }
    const auto read = workspace.read(api_, holder->address + binding.holder_offset,
                                     std::as_writable_bytes(std::span(&value, 1)));
    if (!read) return slicing::reasons::kDriverError.because(read.error().message);
    return value;
  }

  // Reads the holders that the program may have overwritten, from a newly loaded copy of the module.
  slicing::OrRefusal<void> read_fresh_holders(const slicing::Manifest& manifest, const Workspace& workspace,
                                              FoundValues& found) const {
    const auto copy = original_.load_fresh_copy(api_);
    if (!copy) return tl::unexpected(copy.error());
    // The pointers are offsets into this kernel, and the driver loads it only when it is asked for.
    CUfunction kernel = nullptr;
    const CUresult loaded = api_.cuModuleGetFunction(&kernel, copy->get(), manifest.kernel.c_str());
    if (loaded != CUDA_SUCCESS)
      return reason_for(loaded, slicing::reasons::kFunctionPointers).because(api_.describe(loaded));
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!manifest.bindings[i].holder_may_change) continue;
      const auto value = read_holder(copy->get(), manifest.bindings[i], workspace);
      if (!value) return tl::unexpected(value.error());
      found[i] = *value;
    }
    return {};
  }

  slicing::OrRefusal<std::uint64_t> read_holder(CUmodule module, const Binding& binding,
                                                const Workspace& workspace) const {
    const slicing::Reason& lasting = slicing::reasons::kFunctionPointers;
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
    std::uint64_t value = 0;
    CUresult result = api_.cuModuleGetGlobal_v2(&address, &bytes, module, binding.holder.c_str());
    if (result == CUDA_SUCCESS &&
        (ptx_.is_ambiguous(binding.holder) || binding.holder_offset + sizeof value > bytes))
      result = CUDA_ERROR_NOT_FOUND;
    if (result != CUDA_SUCCESS) {
      return reason_for(result, lasting)
          .because(
              fmt::format("the driver cannot find {}, which points to {}", binding.holder, binding.name));
    }
    const auto read =
        workspace.read(api_, address + binding.holder_offset, std::as_writable_bytes(std::span(&value, 1)));
    if (!read) return slicing::reasons::kDriverError.because(read.error().message);
    if (value > kLargestCodeOffset)
      return lasting.because(fmt::format("that of {} is an address, {:#x}", binding.name, value));
    return value;
  }

  // Returns the pointer of each function. The CPU device has no machine code, and numbers functions in order
  // of their first mention.
  Result<image::FunctionTable> function_table(const slicing::Manifest& manifest) const {
    if (!context_.compiler.empty()) {
      return original_.machine_code_for(context_.target).and_then([&](const std::string& cubin) {
        return image::read_function_table(cubin, manifest.kernel);
      });
    }
    image::FunctionTable table;
    for (const Binding& binding : manifest.bindings) {
      if (binding.kind == Binding::Kind::Function)
        table[binding.name] = sizeof(std::uint64_t) * (binding.mention + 1);
    }
    return table;
  }

  // Fills in the pointers that have no holder from the function table, and checks the others against it.
  Result<void> read_from_table(const slicing::Manifest& manifest, FoundValues& found) const {
    const auto table = function_table(manifest);
    if (!table) return tl::unexpected(table.error());
    for (std::size_t i = 0; i < found.size(); ++i) {
      const Binding& binding = manifest.bindings[i];
      if (binding.kind != Binding::Kind::Function) continue;
      const auto entry = table->find(binding.name);
      if (entry == table->end()) return fail("its machine code has no table entry for {}", binding.name);
      if (const std::uint64_t held = found[i].value_or(entry->second); held != entry->second) {
        return fail("that of {} is {:#x} in {} and {:#x} in the machine code", binding.name, held,
                    binding.holder, entry->second);
      }
      found[i] = entry->second;
    }
    return {};
  }

  Context& context_;
  const driver::Driver& api_;
  const Module& original_;
  ModulePtx& ptx_;
  CUmodule companion_;
  std::shared_ptr<const Relocated> relocated_ = original_.relocated_in(context_.handle);
};

}  // namespace

slicing::OrRefusal<std::vector<ConstantCopy>> bind_companion(Context& context, const Module& original,
                                                             ModulePtx& ptx, CUmodule companion,
                                                             const slicing::Manifest& manifest) {
  Binder binder(context, original, ptx, companion);
  if (const auto filled = binder.fill_table(manifest); !filled) return tl::unexpected(filled.error());
  std::vector<ConstantCopy> copies;
  for (const slicing::MirroredConstant& constant : manifest.constants) {
    if (constant.bytes == 0) continue;
    const auto copy = binder.mirror(constant);
    if (!copy) return tl::unexpected(copy.error());
    copies.push_back(*copy);
  }
  return copies;
}

}  // namespace longhaul::runtime
