#include "checkpoint/device/relocation.h"

#include <algorithm>
#include <cstring>

#include "base/demangle.h"
#include "base/hash.h"
#include "rewrite/bind.h"
#include "rewrite/ir/extract.h"

namespace longhaul::checkpoint {
namespace {

using Values = std::map<std::string, std::uint64_t>;

// Function pointers must be even, because a pointer to a member function keeps a flag in its lowest bit.
constexpr std::uint64_t kFunctionSpacing = 16;

std::vector<const ptx::Variable*> static_variables(const ptx::Module& module) {
  std::vector<const ptx::Variable*> found;
  const auto collect = [&](const std::vector<ptx::Variable>& variables) {
    for (const ptx::Variable& variable : variables) {
      const bool lasts = variable.space == ptx::Space::Global || variable.space == ptx::Space::Const;
      if (lasts && variable.type < ptx::Type::Texref) found.push_back(&variable);
    }
  };
  collect(module.variables);
  for (const ptx::Function& function : module.functions) collect(function.variables);
  return found;
}

Result<std::vector<std::uint8_t>> initial_value(const ptx::Variable& variable, const Values& values) {
  std::vector<std::uint8_t> bytes = variable.initial_bytes;
  for (const ptx::Relocation& relocation : variable.relocations) {
    const auto target = values.find(relocation.symbol);
    if (target == values.end()) return fail("a pointer to {}", short_name(relocation.symbol));
    const std::uint64_t pointer = (target->second + relocation.addend) >> (8 * relocation.byte.value_or(0));
    const std::size_t size = relocation.byte ? 1 : sizeof pointer;
    bytes.resize(std::max<std::size_t>(bytes.size(), relocation.offset + size));
    std::memcpy(&bytes[relocation.offset], &pointer, size);
  }
  bytes.resize(std::min<std::uint64_t>(bytes.size(), variable.bytes()));
  return bytes;
}

}  // namespace

Result<Relocation> relocate(const driver::Driver& api, runtime::ModulePtx& ptx, bool was_unseen,
                            const std::function<CUdeviceptr(std::uint64_t bytes)>& allocate) {
  const Result<ptx::Module>& module = ptx.parsed();
  if (!module) return fail("PTX that longhaul cannot read ({})", module.error().message);
  const std::vector<const ptx::Variable*> variables = static_variables(*module);

  Relocation result;
  Values& values = result.relocated.values;
  std::uint64_t bytes = 0;
  for (const ptx::Variable* variable : variables) {
    const std::uint64_t alignment = std::max<std::uint64_t>(variable->effective_alignment(), 16);
    bytes = (bytes + alignment - 1) / alignment * alignment;
    if (variable->managed) return fail("the managed variable {}", short_name(variable->name));
    if (variable->linkage == ptx::Linkage::Extern || alignment > Heap::kAlignment ||
        !values.emplace(variable->name, bytes).second ||
        ((was_unseen || ptx.is_ambiguous(variable->name)) && !rewrite::is_literal(*variable))) {
      return fail("the variable {}, which longhaul cannot move", short_name(variable->name));
    }
    bytes += std::max<std::uint64_t>(variable->bytes(), 1);
  }
  if (bytes > 0) result.allocation = allocate(bytes);
  if (bytes > 0 && !result.allocation)
    return fail("{} bytes of variables, for which there is no room", bytes);
  for (auto& [name, value] : values) value += result.allocation;
  std::uint64_t pointer = 0;
  for (const std::string& name : rewrite::address_taken_functions(*module))
    values[name] = pointer += kFunctionSpacing;
  for (const auto& [name, value] : values)
    result.digest = hash_parts({result.digest, name, std::to_string(value)}).hex();
  if (bytes == 0) return result;

  CUresult written = api.cuMemsetD8_v2(result.allocation, 0, bytes);
  for (const ptx::Variable* variable : variables) {
    const auto value = initial_value(*variable, values);
    if (!value) return tl::unexpected(value.error());
    const std::string_view initial(reinterpret_cast<const char*>(value->data()), value->size());
    result.digest = hash_parts({result.digest, std::to_string(variable->bytes()), initial}).hex();
    if (written == CUDA_SUCCESS && !value->empty())
      written = api.cuMemcpyHtoD_v2(values[variable->name], value->data(), value->size());
  }
  if (written == CUDA_SUCCESS) written = api.cuCtxSynchronize();
  if (written != CUDA_SUCCESS) return fail("variables that could not be set: {}", api.describe(written));
  return result;
}

}  // namespace longhaul::checkpoint
