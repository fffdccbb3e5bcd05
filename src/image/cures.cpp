#include "image/cures.h"

#include <fmt/core.h>

namespace longhaul::image {

std::string add_ptx_cure(std::string_view target, Builder builder) {
  const std::string_view architecture = target.substr(target.find('_') + 1);
  if (builder == Builder::PyTorch) {
    const std::size_t minor = architecture.find_last_of("0123456789");
    return fmt::format(
        "rebuild a PyTorch extension with TORCH_CUDA_ARCH_LIST={}.{}+PTX, or give each call of a library "
        "less work",
        architecture.substr(0, minor), architecture.substr(minor));
  }
  const std::string setting = builder == Builder::VisualStudio
                                  ? fmt::format("{0},{0} in Visual Studio's Code Generation", target)
                                  : fmt::format("-gencode arch={0},code={0} in NVCC_APPEND_FLAGS", target);
  return fmt::format("rebuild it with {}, or {}-virtual in CMAKE_CUDA_ARCHITECTURES", setting, architecture);
}

}  // namespace longhaul::image
