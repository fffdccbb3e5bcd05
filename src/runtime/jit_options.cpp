#include "runtime/jit_options.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

constexpr std::size_t kJitLogBytes = 4096;

// What follows `flag` in "-O0", "--opt-level 0" or "-dlcm=cg".
std::string_view flag_value(std::string_view text, std::string_view flag) {
  for (auto at = text.find(flag); at != std::string_view::npos; at = text.find(flag, at + 1)) {
    if (at > 0 && text[at - 1] != ' ') continue;
    text.remove_prefix(std::min(text.find_first_not_of(" =", at + flag.size()), text.size()));
    return text.substr(0, text.find(' '));
  }
  return {};
}

std::string_view flag_value(std::string_view text, std::string_view flag, std::string_view long_flag) {
  const std::string_view value = flag_value(text, flag);
  return value.empty() ? flag_value(text, long_flag) : value;
}

// ptxas fuses nothing when it does not optimise.
JitOptions settled(JitOptions options, bool debug) {
  if (debug) options.optimization_level = 0;
  if (options.optimization_level == 0U) options.fuse_multiply_add = false;
  return options;
}

std::string log_on_one_line(const std::string& buffer) {
  std::string line = buffer.substr(0, buffer.find('\0'));
  std::ranges::replace(line, '\n', ' ');
  return line;
}

}  // namespace

JitOptions JitOptions::from_call(unsigned count, const CUjit_option* names, void* const* values) {
  JitOptions options;
  bool debug = false;
  for (unsigned i = 0; names && values && i < count; ++i) {
    const auto value = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(values[i]));
    if (names[i] == CU_JIT_MAX_REGISTERS) options.max_registers = value;
    if (names[i] == CU_JIT_OPTIMIZATION_LEVEL) options.optimization_level = value;
    if (names[i] == CU_JIT_CACHE_MODE) options.cache_mode = value;
    if (names[i] == CU_JIT_GENERATE_DEBUG_INFO) debug = value != 0;
  }
  return settled(options, debug);
}

JitOptions JitOptions::from_assembler(const image::AssemblerOptions& assembler) {
  JitOptions options = {.max_registers = assembler.max_registers,
                        .fuse_multiply_add = assembler.fuse_multiply_add};
  const std::string_view level = flag_value(assembler.text, "-O", "--opt-level");
  if (level.size() == 1 && level[0] >= '0' && level[0] <= '4') options.optimization_level = level[0] - '0';
  const std::string_view cache = flag_value(assembler.text, "-dlcm", "--def-load-cache");
  if (cache == "cg") options.cache_mode = CU_JIT_CACHE_OPTION_CG;
  if (cache == "ca") options.cache_mode = CU_JIT_CACHE_OPTION_CA;
  return settled(options, assembler.debug);
}

JitOptions JitOptions::combined_with(const JitOptions& other) const {
  return {.max_registers = max_registers ? max_registers : other.max_registers,
          .optimization_level = optimization_level ? optimization_level : other.optimization_level,
          .cache_mode = cache_mode ? cache_mode : other.cache_mode,
          .fuse_multiply_add = fuse_multiply_add && other.fuse_multiply_add};
}

Result<CUmodule> jit_compile(const driver::Driver& api, const std::string& ptx, const JitOptions& options) {
  std::string errors(kJitLogBytes, '\0');
  std::string remarks(kJitLogBytes, '\0');
  std::vector<CUjit_option> names = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER};
  std::vector<void*> values = {errors.data(), remarks.data()};
  const auto add = [&](CUjit_option name, std::uintptr_t value) {
    names.push_back(name);
    values.push_back(reinterpret_cast<void*>(value));
  };
  add(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, kJitLogBytes);
  add(CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, kJitLogBytes);
  if (debug_log_enabled()) add(CU_JIT_LOG_VERBOSE, 1);
  if (options.max_registers) add(CU_JIT_MAX_REGISTERS, options.max_registers);
  if (options.optimization_level) add(CU_JIT_OPTIMIZATION_LEVEL, *options.optimization_level);
  if (options.cache_mode) add(CU_JIT_CACHE_MODE, *options.cache_mode);

  CUmodule module = nullptr;
  const CUresult result = api.cuModuleLoadDataEx(&module, ptx.c_str(), static_cast<unsigned>(names.size()),
                                                 names.data(), values.data());
  if (remarks[0] != '\0') log_debug("JIT log: {}", log_on_one_line(remarks));
  if (result == CUDA_SUCCESS) return module;
  return fail("{}{}{}", api.describe(result), errors[0] == '\0' ? "" : ": ", log_on_one_line(errors));
}

}  // namespace longhaul::runtime
