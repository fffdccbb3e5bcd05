#include "cpu_driver/loader.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "base/log.h"
#include "cpu_driver/driver.h"
#include "platform/environment.h"
#include "platform/file.h"
#include "ptx/parser.h"
#include "slicing/refusal_codes.h"
#include "store/origins.h"

namespace longhaul::cpu_driver {
namespace {

void** jit_value(const JitOptions& jit, CUjit_option option) {
  for (unsigned i = 0; i < jit.count; ++i) {
    if (jit.options[i] == option) return &jit.values[i];
  }
  return nullptr;
}

// The size option carries a number in place of a pointer: the buffer's size going in, the text's coming out.
void write_jit_log(const JitOptions& jit, CUjit_option buffer_option, CUjit_option size_option,
                   std::string_view text) {
  void** buffer = jit_value(jit, buffer_option);
  void** size = jit_value(jit, size_option);
  if (buffer == nullptr || *buffer == nullptr || size == nullptr) return;
  const auto room = static_cast<unsigned>(interpreter::address_of(*size));
  if (room == 0) return;
  const std::size_t length = text.copy(static_cast<char*>(*buffer), room - 1);
  static_cast<char*>(*buffer)[length] = '\0';
  *size = interpreter::host_pointer(length);
}

void write_jit_logs(const JitOptions& jit, std::string_view error) {
  require(jit.count == 0 || (jit.options != nullptr && jit.values != nullptr));
  write_jit_log(jit, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
  write_jit_log(jit, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, error);
}

[[noreturn]] void refuse_module(CUresult status, const JitOptions& jit, std::string_view why) {
  log_error("the CPU device cannot load a module: {}", why);
  write_jit_logs(jit, why);
  throw Failure{status};
}

std::shared_ptr<interpreter::LoadedModule> load_checked(const Result<image::Image>& image,
                                                        const JitOptions& jit) {
  if (!image) refuse_module(CUDA_ERROR_INVALID_IMAGE, jit, image.error().message);
  // The runtime warns of a wrong value.
  const auto allowed =
      slicing::parse_allowances(platform::get_environment(slicing::kAllowVariable).value_or(""));
  const auto selected = store::find_ptx(
      *image,
      {.sm = kComputeCapability, .runs_cubins = false, .allowed = allowed.value_or(slicing::Allowances{})});
  if (!selected) {
    const image::NoPtx& why = selected.error();
    refuse_module(why.code == slicing::codes::kUnreadableImage ? CUDA_ERROR_INVALID_IMAGE
                                                               : CUDA_ERROR_NO_BINARY_FOR_GPU,
                  jit, fmt::format("{}; {}", why.reason, why.refusal().cure));
  }
  Result<ptx::Module> source = ptx::parse(selected->text);
  if (!source) refuse_module(CUDA_ERROR_INVALID_PTX, jit, source.error().message);
  return load_parsed(std::move(*source), jit);
}

}  // namespace

std::shared_ptr<interpreter::LoadedModule> load_parsed(ptx::Module source, const JitOptions& jit) {
  auto code = the_driver().device().load(std::move(source));
  if (!code) {
    const std::string& why = code.error().message;
    const bool is_full = why.find(interpreter::Memory::kCannotAllocate) != std::string::npos;
    refuse_module(is_full ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_PTX, jit, why);
  }
  write_jit_logs(jit, "");
  return std::move(*code);
}

std::shared_ptr<interpreter::LoadedModule> load_image(const void* image, const JitOptions& jit) {
  require(image != nullptr);
  return load_checked(image::image_at(image), jit);
}

std::shared_ptr<interpreter::LoadedModule> load_file(const char* path, const JitOptions& jit) {
  require(path != nullptr);
  const Result<std::string> bytes = platform::read_file(path, image::kMaxImageBytes);
  if (!bytes) refuse_module(CUDA_ERROR_FILE_NOT_FOUND, jit, bytes.error().message);
  // The device runs no machine code, so a cubin's PTX may lie beside it, where the runtime does not look.
  const auto beside = platform::read_file(std::string(path) + ".ptx", image::kMaxImageBytes);
  const auto image = image::image_in(*bytes);
  const bool is_cubin = image && image->format == image::Format::Cubin;
  return load_checked(is_cubin && beside ? image::image_in(*beside) : image, jit);
}

}  // namespace longhaul::cpu_driver
