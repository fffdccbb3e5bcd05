#include "runtime/device/fault.h"

#include "run_folder/own_page.h"
#include "runtime/device/context.h"

namespace longhaul::runtime {
namespace {

// A reset of the GPU may show as an unknown error, but so may a call that merely failed, such as cuInit.
bool unknown_error_lasts(const driver::Driver& api) {
  CUcontext context = nullptr;
  return api.cuCtxGetCurrent(&context) == CUDA_SUCCESS && context && fault_in(api, context) != CUDA_SUCCESS;
}

}  // namespace

void note_if_lasting(const driver::Driver& api, CUresult error) {
  const int code = static_cast<int>(error);
  if (run_folder::is_lasting_error(code) || (error == CUDA_ERROR_UNKNOWN && unknown_error_lasts(api)))
    run_folder::note_device_error(code);
}

}  // namespace longhaul::runtime
