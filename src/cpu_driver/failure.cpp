#include "cpu_driver/failure.h"

#include "base/log.h"

namespace longhaul::cpu_driver {

void unsupported(std::string_view what) {
  log_error("the CPU device does not support {}; run this program on a GPU", what);
  throw Failure{CUDA_ERROR_NOT_SUPPORTED};
}

}  // namespace longhaul::cpu_driver
