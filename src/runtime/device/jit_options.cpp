#include "runtime/device/jit_options.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

constexpr std::size_t kJitLogBytes = 4096;

// Returns the value that follows `flag` in options such as "-O0", "--opt-level 0" or "-dlcm=cg".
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

// Adds what ptxas implies: a debug build is not optimised, and code that is not optimised fuses no multiply
// with an add.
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

// Returns whether JitOptions records this option, or the option cannot change the machine code.
bool is_replayed_or_harmless(CUjit_option name, std::uint32_t value) {
  switch (name) {
    case CU_JIT_MAX_REGISTERS:
    case CU_JIT_OPTIMIZATION_LEVEL:
    case CU_JIT_CACHE_MODE:
    case CU_JIT_WALL_TIME:
    case CU_JIT_INFO_LOG_BUFFER:
    case CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES:
    case CU_JIT_ERROR_LOG_BUFFER:
    case CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES:
    case CU_JIT_LOG_VERBOSE:
    case CU_JIT_TARGET_FROM_CUCONTEXT:
      return true;
    case CU_JIT_GENERATE_DEBUG_INFO:
    case CU_JIT_GENERATE_LINE_INFO:
      return value == 0;
    default:
      return false;
  }
}

// Holds the options in the arrays that the driver takes. It must outlive a link, which keeps pointers into
// it.
struct JitCall {
  explicit JitCall(const JitOptions& options) {
    add(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, kJitLogBytes);
    add(CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, kJitLogBytes);
    if (options.max_registers) add(CU_JIT_MAX_REGISTERS, options.max_registers);
    if (options.optimization_level) add(CU_JIT_OPTIMIZATION_LEVEL, *options.optimization_level);
    if (options.target_sm) add(CU_JIT_TARGET, options.target_sm);
    if (options.cache_mode) add(CU_JIT_CACHE_MODE, *options.cache_mode);
  }
  JitCall(const JitCall&) = delete;
  JitCall& operator=(const JitCall&) = delete;

  void add(CUjit_option name, std::uintptr_t value) {
    names.push_back(name);
    values.push_back(reinterpret_cast<void*>(value));
  }
  unsigned count() const { return static_cast<unsigned>(names.size()); }
  tl::unexpected<JitError> failure(const driver::Driver& api, CUresult result) const {
    return tl::unexpected(
        JitError{result, api.describe(result) + (errors[0] == '\0' ? "" : ": ") + log_on_one_line(errors)});
  }

  std::string errors = std::string(kJitLogBytes, '\0');
  std::string remarks = std::string(kJitLogBytes, '\0');
  std::vector<CUjit_option> names = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER};
  std::vector<void*> values = {errors.data(), remarks.data()};
};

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
    options.complete &= is_replayed_or_harmless(names[i], value);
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
          .fuse_multiply_add = fuse_multiply_add && other.fuse_multiply_add,
          .complete = complete && other.complete};
}

std::string JitOptions::assembler_text() const {
  std::string text = fuse_multiply_add ? "" : " --fmad false";
  if (max_registers) text += fmt::format(" -maxrregcount {}", max_registers);
  if (optimization_level) text += fmt::format(" -O{}", *optimization_level);
  if (cache_mode == std::uint32_t{CU_JIT_CACHE_OPTION_CG}) text += " -dlcm=cg";
  if (cache_mode == std::uint32_t{CU_JIT_CACHE_OPTION_CA}) text += " -dlcm=ca";
  return text;
}

tl::expected<OwnedModule, JitError> jit_compile(const driver::Driver& api, const void* image,
                                                const JitOptions& options) {
  JitCall call(options);
  if (debug_log_enabled()) call.add(CU_JIT_LOG_VERBOSE, 1);
  CUmodule module = nullptr;
  const CUresult result =
      api.cuModuleLoadDataEx(&module, image, call.count(), call.names.data(), call.values.data());
  if (call.remarks[0] != '\0') log_debug("JIT log: {}", log_on_one_line(call.remarks));
  if (result != CUDA_SUCCESS) return call.failure(api, result);
  return OwnedModule(api, module);
}

tl::expected<std::string, JitError> jit_assemble(const driver::Driver& api, const std::string& ptx,
                                                 const JitOptions& options) {
  JitCall call(options);
  CUlinkState link = nullptr;
  CUresult result = api.cuLinkCreate_v2(call.count(), call.names.data(), call.values.data(), &link);
  if (result != CUDA_SUCCESS) return call.failure(api, result);
  const Owned<CUlinkState, &driver::Driver::cuLinkDestroy> link_owner(api, link);
  // The driver only reads the text. The name is fixed, so that equal code gives equal bytes.
  result = api.cuLinkAddData_v2(link, CU_JIT_INPUT_PTX, const_cast<char*>(ptx.c_str()), ptx.size() + 1,
                                "kernel.ptx", 0, nullptr, nullptr);
  void* bytes = nullptr;
  std::size_t size = 0;
  if (result == CUDA_SUCCESS) result = api.cuLinkComplete(link, &bytes, &size);
  if (result != CUDA_SUCCESS) return call.failure(api, result);
  return std::string(static_cast<const char*>(bytes), size);
}

}  // namespace longhaul::runtime
