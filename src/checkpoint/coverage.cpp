#include "checkpoint/coverage.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace longhaul::checkpoint {
namespace {

// A final '*' matches any ending. Launches need no hook, because the runtime itself passes them to Launches.
// Pools change nothing, because all allocations come from longhaul's heap.
// clang-format off
constexpr std::string_view kHarmlessCalls[] = {
    "cuInit", "cuGetError*", "cuGetExportTable", "cuGetProcAddress", "cuDriverGetVersion", "cuLogs*", "cuCoredump*",
    "cuDeviceGet*", "cuDeviceTotalMem", "cuDeviceComputeCapability", "cuDeviceCanAccessPeer",
    "cuDeviceRegisterAsyncNotification", "cuDeviceUnregisterAsyncNotification",
    "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxGetState", "cuDevicePrimaryCtxSetFlags",
    "cuCtxCreate", "cuCtxAttach", "cuCtxGet*", "cuCtxSetCurrent", "cuCtxPushCurrent", "cuCtxPopCurrent",
    "cuCtxSetLimit", "cuCtxSetFlags", "cuCtxSetCacheConfig", "cuCtxSetSharedMemConfig",
    "cuCtxResetPersistingL2Cache",
    "cuModuleLoad*", "cuModuleGetFunction*", "cuModuleGetLoadingMode", "cuModuleEnumerateFunctions",
    "cuLibraryLoad*", "cuLibraryGetKernel*", "cuLibraryGetModule", "cuLibraryEnumerateKernels", "cuLink*",
    "cuKernelGet*", "cuKernelSetCacheConfig", "cuFuncGet*",
    "cuFuncSetCacheConfig", "cuFuncSetSharedMemConfig", "cuFuncIsLoaded", "cuFuncLoad", "cuOccupancy*",
    "cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel",
    "cuPointerGet*", "cuMemHostGetFlags", "cuMemHostGetDevicePointer", "cuMemGetAllocationGranularity",
    "cuMemPoolGet*", "cuMemPoolSetAttribute", "cuMemPoolTrimTo", "cuMemPoolDestroy", "cuDeviceSetMemPool",
    "cuMemPrefetchAsync", "cuMemAdvise", "cuMemRangeGet*", "cuStreamAttachMemAsync",
    "cuTexObjectGet*", "cuTexObjectDestroy", "cuProfilerStart", "cuProfilerStop",
    "cuStreamDestroy", "cuStreamGet*", "cuStreamSetAttribute", "cuStreamCopyAttributes",
    "cuStreamIsCapturing", "cuStreamQuery", "cuStreamWaitEvent", "cuThreadExchangeStreamCaptureMode",
    "cuEventCreate", "cuEventQuery", "cuEventDestroy",
};

// Each pair maps a part of a call's name to the CUDA feature that it belongs to. The first match counts.
constexpr std::pair<std::string_view, std::string_view> kFeatureOfCall[] = {
    {"Managed", "managed variables"}, {"Graphics", "graphics interoperation"}, {"Graph", "graphs"},
    {"Capture", "graphs"}, {"Array", "CUDA arrays"}, {"Surf", "surfaces"}, {"Peer", "a second context or GPU"},
    {"Ipc", "memory or events shared with other processes"}, {"Pool", "memory pools that are shared or on the host"},
    {"MemAddress", "virtual memory management"}, {"MemCreate", "virtual memory management"},
};
// clang-format on

}  // namespace

bool is_harmless(std::string_view name) {
  return std::ranges::any_of(kHarmlessCalls, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
  });
}

std::string describe_call(std::string_view name) {
  for (const auto& [part, feature] : kFeatureOfCall) {
    if (name.find(part) != std::string_view::npos) return fmt::format("{} ({})", feature, name);
  }
  return fmt::format("the driver call {}", name);
}

}  // namespace longhaul::checkpoint
