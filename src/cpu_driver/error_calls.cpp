#include <algorithm>

#include "cpu_driver/api.h"
#include "cpu_driver/failure.h"

namespace longhaul::cpu_driver {
namespace {

struct ErrorText {
  CUresult status;
  const char* name;
  const char* description;
};

// Worded as on a GPU, since programs print them. Those of hardware that this device lacks are left out.
#define LONGHAUL_ERROR(status, description) {status, #status, description}
constexpr ErrorText kErrorTexts[] = {
    LONGHAUL_ERROR(CUDA_SUCCESS, "no error"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    LONGHAUL_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    LONGHAUL_ERROR(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    LONGHAUL_ERROR(CUDA_ERROR_DEINITIALIZED, "driver shutting down"),
    LONGHAUL_ERROR(CUDA_ERROR_STUB_LIBRARY, "CUDA driver is a stub library"),
    LONGHAUL_ERROR(CUDA_ERROR_DEVICE_UNAVAILABLE, "CUDA-capable device(s) is/are busy or unavailable"),
    LONGHAUL_ERROR(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    LONGHAUL_ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    LONGHAUL_ERROR(CUDA_ERROR_UNSUPPORTED_LIMIT, "limit is not supported on this architecture"),
    LONGHAUL_ERROR(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
                   "peer access is not supported between these two devices"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_PTX, "a PTX JIT compilation failed"),
    LONGHAUL_ERROR(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                   "the provided PTX was compiled with an unsupported toolchain."),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_SOURCE, "device kernel image is invalid"),
    LONGHAUL_ERROR(CUDA_ERROR_FILE_NOT_FOUND, "file not found"),
    LONGHAUL_ERROR(CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND, "shared object symbol not found"),
    LONGHAUL_ERROR(CUDA_ERROR_SHARED_OBJECT_INIT_FAILED, "shared object initialization failed"),
    LONGHAUL_ERROR(CUDA_ERROR_OPERATING_SYSTEM, "OS call failed or operation not supported on this OS"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    LONGHAUL_ERROR(CUDA_ERROR_ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    LONGHAUL_ERROR(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    LONGHAUL_ERROR(CUDA_ERROR_NOT_READY, "device not ready"),
    LONGHAUL_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    LONGHAUL_ERROR(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    LONGHAUL_ERROR(CUDA_ERROR_LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    LONGHAUL_ERROR(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    LONGHAUL_ERROR(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "peer access has not been enabled"),
    LONGHAUL_ERROR(CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE, "cannot set while device is active in this process"),
    LONGHAUL_ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    LONGHAUL_ERROR(CUDA_ERROR_ASSERT, "device-side assert triggered"),
    LONGHAUL_ERROR(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                   "part or all of the requested memory range is already mapped"),
    LONGHAUL_ERROR(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
                   "pointer does not correspond to a registered memory region"),
    LONGHAUL_ERROR(CUDA_ERROR_HARDWARE_STACK_ERROR, "hardware stack error"),
    LONGHAUL_ERROR(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    LONGHAUL_ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_ADDRESS_SPACE,
                   "operation not supported on global/shared address space"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_PC, "invalid program counter"),
    LONGHAUL_ERROR(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    LONGHAUL_ERROR(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "too many blocks in cooperative launch"),
    LONGHAUL_ERROR(CUDA_ERROR_NOT_PERMITTED, "operation not permitted"),
    LONGHAUL_ERROR(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    LONGHAUL_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    LONGHAUL_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                   "operation failed due to a previous error during capture"),
    LONGHAUL_ERROR(CUDA_ERROR_STREAM_CAPTURE_MERGE,
                   "operation would result in a merge of separate capture sequences"),
    LONGHAUL_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                   "capture was not ended in the same stream as it began"),
    LONGHAUL_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    LONGHAUL_ERROR(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                   "dependency created on uncaptured work in another stream"),
    LONGHAUL_ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                   "operation would make the legacy stream depend on a capturing blocking stream"),
    LONGHAUL_ERROR(CUDA_ERROR_CAPTURED_EVENT,
                   "operation not permitted on an event last recorded in a capturing stream"),
    LONGHAUL_ERROR(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                   "attempt to terminate a thread-local capture sequence from another thread"),
    LONGHAUL_ERROR(CUDA_ERROR_TIMEOUT, "wait operation timed out"),
    LONGHAUL_ERROR(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE,
                   "the graph update was not performed because it included changes which violated "
                   "constraints specific to instantiated graph update"),
    LONGHAUL_ERROR(CUDA_ERROR_INVALID_CLUSTER_SIZE,
                   "a kernel launch error has occurred due to cluster misconfiguration"),
    LONGHAUL_ERROR(CUDA_ERROR_UNKNOWN, "unknown error"),
};
#undef LONGHAUL_ERROR

CUresult describe_error(CUresult status, const char* ErrorText::* part, const char** text) {
  const ErrorText* found = std::ranges::find(kErrorTexts, status, &ErrorText::status);
  answer(text, found != std::end(kErrorTexts) ? found->*part : nullptr);
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult api::cuGetErrorName(CUresult status, const char** text) {
  return describe_error(status, &ErrorText::name, text);
}

CUresult api::cuGetErrorString(CUresult status, const char** text) {
  return describe_error(status, &ErrorText::description, text);
}

}  // namespace longhaul::cpu_driver
