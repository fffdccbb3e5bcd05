#include "driver/call_class.h"

#include <algorithm>

#include "driver/entry_points.h"

namespace longhaul::driver {
namespace {

// clang-format off
constexpr std::string_view kCustomCalls[] = {
    "cuCtxDestroy", "cuCtxDetach", "cuCtxGetLimit", "cuCtxSetLimit", "cuCtxSynchronize",
    "cuDestroyExternalSemaphore", "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset",
    "cuDevicePrimaryCtxRetain", "cuDeviceSetMemPool", "cuEventCreate", "cuEventDestroy", "cuEventElapsedTime",
    "cuEventQuery", "cuEventSynchronize", "cuFuncSetAttribute", "cuFuncSetCacheConfig",
    "cuGraphExecBatchMemOpNodeSetParams", "cuGraphExecChildGraphNodeSetParams", "cuGraphExecDestroy",
    "cuGraphExecEventRecordNodeSetEvent", "cuGraphExecEventWaitNodeSetEvent",
    "cuGraphExecExternalSemaphoresSignalNodeSetParams", "cuGraphExecExternalSemaphoresWaitNodeSetParams",
    "cuGraphExecHostNodeSetParams", "cuGraphExecKernelNodeSetParams", "cuGraphExecMemcpyNodeSetParams",
    "cuGraphExecMemsetNodeSetParams", "cuGraphExecNodeSetParams", "cuGraphExecUpdate", "cuGraphInstantiate",
    "cuGraphInstantiateWithFlags", "cuGraphInstantiateWithParams", "cuGraphLaunch", "cuGraphNodeSetEnabled",
    "cuGreenCtxCreate", "cuImportExternalSemaphore", "cuInit", "cuIpcGetEventHandle", "cuIpcOpenEventHandle",
    "cuKernelGetFunction", "cuKernelSetAttribute", "cuKernelSetCacheConfig", "cuLaunch",
    "cuLaunchCooperativeKernel", "cuLaunchCooperativeKernelMultiDevice", "cuLaunchGrid", "cuLaunchGridAsync",
    "cuLaunchKernel", "cuLaunchKernelEx", "cuLibraryGetKernel", "cuLibraryGetModule", "cuLibraryLoadData",
    "cuLibraryLoadFromFile", "cuLibraryUnload", "cuLinkAddData", "cuLinkAddFile", "cuLinkComplete",
    "cuLinkCreate", "cuLinkDestroy", "cuMemAddressFree", "cuMemAddressReserve", "cuMemFree", "cuMemFreeHost",
    "cuMemMap", "cuMemSetMemPool", "cuMemUnmap", "cuModuleGetFunction", "cuModuleLoad", "cuModuleLoadData",
    "cuModuleLoadDataEx", "cuModuleLoadFatBinary", "cuModuleUnload", "cuStreamBeginCapture",
    "cuStreamBeginCaptureToGraph", "cuStreamDestroy", "cuStreamQuery", "cuStreamSynchronize",
    "cuSurfObjectDestroy", "cuTexObjectDestroy",
};

constexpr std::string_view kStreamOrderedCalls[] = {
    "cuEventRecord", "cuEventRecordWithFlags", "cuGraphUpload", "cuGraphicsMapResources",
    "cuGraphicsUnmapResources", "cuLaunchHostFunc", "cuMemAllocAsync", "cuMemAllocFromPoolAsync",
    "cuMemBatchDecompressAsync", "cuMemDiscardAndPrefetchBatchAsync", "cuMemDiscardBatchAsync",
    "cuMemFreeAsync", "cuMemMapArrayAsync", "cuMemPrefetchAsync", "cuMemPrefetchBatchAsync", "cuMemcpy",
    "cuMemcpy2D", "cuMemcpy2DAsync", "cuMemcpy2DUnaligned", "cuMemcpy3D", "cuMemcpy3DAsync",
    "cuMemcpy3DBatchAsync", "cuMemcpy3DPeerAsync", "cuMemcpyAsync", "cuMemcpyAtoA", "cuMemcpyAtoD",
    "cuMemcpyAtoH", "cuMemcpyAtoHAsync", "cuMemcpyBatchAsync", "cuMemcpyDtoA", "cuMemcpyDtoD",
    "cuMemcpyDtoDAsync", "cuMemcpyDtoH", "cuMemcpyDtoHAsync", "cuMemcpyHtoA", "cuMemcpyHtoAAsync",
    "cuMemcpyHtoD", "cuMemcpyHtoDAsync", "cuMemcpyPeerAsync", "cuMemsetD16", "cuMemsetD16Async",
    "cuMemsetD2D16", "cuMemsetD2D16Async", "cuMemsetD2D32", "cuMemsetD2D32Async", "cuMemsetD2D8",
    "cuMemsetD2D8Async", "cuMemsetD32", "cuMemsetD32Async", "cuMemsetD8", "cuMemsetD8Async",
    "cuSignalExternalSemaphoresAsync", "cuStreamAddCallback", "cuStreamAttachMemAsync", "cuStreamBatchMemOp",
    "cuStreamWaitEvent", "cuStreamWaitValue32", "cuStreamWaitValue64", "cuStreamWriteValue32",
    "cuStreamWriteValue64", "cuWaitExternalSemaphoresAsync",
};

constexpr std::string_view kSynchronisingCalls[] = {
    "cuArrayDestroy", "cuCheckpointProcessCheckpoint", "cuCheckpointProcessLock", "cuCtxDisablePeerAccess",
    "cuEGLStreamConsumerDisconnect", "cuEGLStreamProducerDisconnect", "cuGLUnregisterBufferObject",
    "cuGraphicsUnregisterResource", "cuGreenCtxDestroy", "cuIpcCloseMemHandle", "cuMemHostUnregister",
    "cuMipmappedArrayDestroy", "cuMulticastUnbind",
};

// A held launch would see a later change to a texture reference. Peer copies and the events of a context are
// ordered with more than one stream. The calls of OpenGL and EGL hand memory to another API as they return.
constexpr std::string_view kStallingCalls[] = {
    "cuCtxRecordEvent", "cuCtxWaitEvent", "cuEGLStreamConsumerAcquireFrame",
    "cuEGLStreamConsumerReleaseFrame", "cuEGLStreamProducerPresentFrame", "cuEGLStreamProducerReturnFrame",
    "cuGLMapBufferObject", "cuGLMapBufferObjectAsync", "cuGLUnmapBufferObject", "cuGLUnmapBufferObjectAsync",
    "cuGreenCtxRecordEvent", "cuGreenCtxWaitEvent", "cuMemcpy3DPeer", "cuMemcpyPeer", "cuSurfRefSetArray",
    "cuTexRefDestroy", "cuTexRefSetAddress", "cuTexRefSetAddress2D", "cuTexRefSetAddressMode",
    "cuTexRefSetArray", "cuTexRefSetBorderColor", "cuTexRefSetFilterMode", "cuTexRefSetFlags",
    "cuTexRefSetFormat", "cuTexRefSetMaxAnisotropy", "cuTexRefSetMipmapFilterMode",
    "cuTexRefSetMipmapLevelBias", "cuTexRefSetMipmapLevelClamp", "cuTexRefSetMipmappedArray",
};

constexpr std::string_view kAllocatingCalls[] = {
    "cuArray3DCreate", "cuArrayCreate", "cuCtxCreate", "cuCtxEnablePeerAccess", "cuFuncGetAttribute",
    "cuFuncLoad", "cuIpcOpenMemHandle", "cuKernelGetAttribute", "cuLibraryGetGlobal", "cuLibraryGetManaged",
    "cuMemAlloc", "cuMemAllocHost", "cuMemAllocManaged", "cuMemAllocPitch", "cuMemCreate", "cuMemHostAlloc",
    "cuMemHostRegister", "cuMemPoolCreate", "cuMemSetAccess", "cuMipmappedArrayCreate", "cuModuleGetGlobal",
    "cuStreamCreate", "cuStreamCreateWithPriority", "cuSurfObjectCreate", "cuTexObjectCreate",
};

// Trimming or destroying a pool releases only memory whose free the driver has seen, and cuMemRelease only
// memory that is no longer mapped. So none of them takes memory from unfinished work.
constexpr std::string_view kIndependentCalls[] = {
    "cuArray3DGetDescriptor", "cuArrayGetDescriptor", "cuArrayGetMemoryRequirements", "cuArrayGetPlane",
    "cuArrayGetSparseProperties", "cuCheckpointProcessGetRestoreThreadId", "cuCheckpointProcessGetState",
    "cuCheckpointProcessRestore", "cuCheckpointProcessUnlock", "cuCoredumpGetAttribute",
    "cuCoredumpGetAttributeGlobal", "cuCoredumpSetAttribute", "cuCoredumpSetAttributeGlobal", "cuCtxAttach",
    "cuCtxFromGreenCtx", "cuCtxGetApiVersion", "cuCtxGetCacheConfig", "cuCtxGetCurrent",
    "cuCtxGetDevResource", "cuCtxGetDevice", "cuCtxGetExecAffinity", "cuCtxGetFlags", "cuCtxGetId",
    "cuCtxGetSharedMemConfig", "cuCtxGetStreamPriorityRange", "cuCtxPopCurrent",
    "cuCtxPushCurrent", "cuCtxResetPersistingL2Cache", "cuCtxSetCacheConfig", "cuCtxSetCurrent",
    "cuCtxSetFlags", "cuCtxSetSharedMemConfig", "cuDestroyExternalMemory", "cuDevResourceGenerateDesc",
    "cuDevSmResourceSplitByCount", "cuDeviceCanAccessPeer", "cuDeviceComputeCapability", "cuDeviceGet",
    "cuDeviceGetAttribute", "cuDeviceGetByPCIBusId", "cuDeviceGetCount", "cuDeviceGetDefaultMemPool",
    "cuDeviceGetDevResource", "cuDeviceGetExecAffinitySupport", "cuDeviceGetGraphMemAttribute",
    "cuDeviceGetHostAtomicCapabilities", "cuDeviceGetLuid", "cuDeviceGetMemPool", "cuDeviceGetName",
    "cuDeviceGetNvSciSyncAttributes", "cuDeviceGetP2PAtomicCapabilities", "cuDeviceGetP2PAttribute",
    "cuDeviceGetPCIBusId", "cuDeviceGetProperties", "cuDeviceGetTexture1DLinearMaxWidth", "cuDeviceGetUuid",
    "cuDeviceGraphMemTrim", "cuDevicePrimaryCtxGetState", "cuDevicePrimaryCtxSetFlags",
    "cuDeviceRegisterAsyncNotification", "cuDeviceSetGraphMemAttribute", "cuDeviceTotalMem",
    "cuDeviceUnregisterAsyncNotification", "cuDriverGetVersion", "cuEGLStreamConsumerConnect",
    "cuEGLStreamConsumerConnectWithFlags", "cuEGLStreamProducerConnect", "cuEventCreateFromEGLSync",
    "cuExternalMemoryGetMappedBuffer", "cuExternalMemoryGetMappedMipmappedArray",
    "cuFlushGPUDirectRDMAWrites", "cuFuncGetModule", "cuFuncGetName", "cuFuncGetParamInfo", "cuFuncIsLoaded",
    "cuFuncSetBlockShape", "cuFuncSetSharedMemConfig", "cuFuncSetSharedSize", "cuGLCtxCreate",
    "cuGLGetDevices", "cuGLInit", "cuGLRegisterBufferObject", "cuGLSetBufferObjectMapFlags", "cuGetErrorName",
    "cuGetErrorString", "cuGetExportTable", "cuGetProcAddress", "cuGraphAddBatchMemOpNode",
    "cuGraphAddChildGraphNode", "cuGraphAddDependencies", "cuGraphAddEmptyNode", "cuGraphAddEventRecordNode",
    "cuGraphAddEventWaitNode", "cuGraphAddExternalSemaphoresSignalNode",
    "cuGraphAddExternalSemaphoresWaitNode", "cuGraphAddHostNode", "cuGraphAddKernelNode",
    "cuGraphAddMemAllocNode", "cuGraphAddMemFreeNode", "cuGraphAddMemcpyNode", "cuGraphAddMemsetNode",
    "cuGraphAddNode", "cuGraphBatchMemOpNodeGetParams", "cuGraphBatchMemOpNodeSetParams",
    "cuGraphChildGraphNodeGetGraph", "cuGraphClone", "cuGraphConditionalHandleCreate", "cuGraphCreate",
    "cuGraphDebugDotPrint", "cuGraphDestroy", "cuGraphDestroyNode", "cuGraphEventRecordNodeGetEvent",
    "cuGraphEventRecordNodeSetEvent", "cuGraphEventWaitNodeGetEvent", "cuGraphEventWaitNodeSetEvent",
    "cuGraphExecGetFlags", "cuGraphExternalSemaphoresSignalNodeGetParams",
    "cuGraphExternalSemaphoresSignalNodeSetParams", "cuGraphExternalSemaphoresWaitNodeGetParams",
    "cuGraphExternalSemaphoresWaitNodeSetParams", "cuGraphGetEdges", "cuGraphGetNodes", "cuGraphGetRootNodes",
    "cuGraphHostNodeGetParams", "cuGraphHostNodeSetParams", "cuGraphKernelNodeCopyAttributes",
    "cuGraphKernelNodeGetAttribute", "cuGraphKernelNodeGetParams", "cuGraphKernelNodeSetAttribute",
    "cuGraphKernelNodeSetParams", "cuGraphMemAllocNodeGetParams", "cuGraphMemFreeNodeGetParams",
    "cuGraphMemcpyNodeGetParams", "cuGraphMemcpyNodeSetParams", "cuGraphMemsetNodeGetParams",
    "cuGraphMemsetNodeSetParams", "cuGraphNodeFindInClone", "cuGraphNodeGetDependencies",
    "cuGraphNodeGetDependentNodes", "cuGraphNodeGetEnabled", "cuGraphNodeGetType", "cuGraphNodeSetParams",
    "cuGraphReleaseUserObject", "cuGraphRemoveDependencies", "cuGraphRetainUserObject",
    "cuGraphicsEGLRegisterImage", "cuGraphicsGLRegisterBuffer", "cuGraphicsGLRegisterImage",
    "cuGraphicsResourceGetMappedEglFrame", "cuGraphicsResourceGetMappedMipmappedArray",
    "cuGraphicsResourceGetMappedPointer", "cuGraphicsResourceSetMapFlags",
    "cuGraphicsSubResourceGetMappedArray", "cuGraphicsVDPAURegisterOutputSurface",
    "cuGraphicsVDPAURegisterVideoSurface", "cuGreenCtxGetDevResource", "cuGreenCtxGetId",
    "cuGreenCtxStreamCreate", "cuImportExternalMemory", "cuIpcGetMemHandle", "cuKernelGetLibrary",
    "cuKernelGetName", "cuKernelGetParamInfo", "cuLibraryEnumerateKernels", "cuLibraryGetKernelCount",
    "cuLibraryGetUnifiedFunction", "cuLogsCurrent", "cuLogsDumpToFile", "cuLogsDumpToMemory",
    "cuLogsRegisterCallback", "cuLogsUnregisterCallback", "cuMemAdvise", "cuMemExportToShareableHandle",
    "cuMemGetAccess", "cuMemGetAddressRange", "cuMemGetAllocationGranularity",
    "cuMemGetAllocationPropertiesFromHandle", "cuMemGetDefaultMemPool", "cuMemGetHandleForAddressRange",
    "cuMemGetInfo", "cuMemGetMemPool", "cuMemHostGetDevicePointer", "cuMemHostGetFlags",
    "cuMemImportFromShareableHandle", "cuMemPoolDestroy", "cuMemPoolExportPointer",
    "cuMemPoolExportToShareableHandle", "cuMemPoolGetAccess", "cuMemPoolGetAttribute",
    "cuMemPoolImportFromShareableHandle", "cuMemPoolImportPointer", "cuMemPoolSetAccess",
    "cuMemPoolSetAttribute", "cuMemPoolTrimTo", "cuMemRangeGetAttribute", "cuMemRangeGetAttributes",
    "cuMemRelease", "cuMemRetainAllocationHandle", "cuMipmappedArrayGetLevel",
    "cuMipmappedArrayGetMemoryRequirements", "cuMipmappedArrayGetSparseProperties",
    "cuModuleEnumerateFunctions", "cuModuleGetFunctionCount", "cuModuleGetLoadingMode", "cuModuleGetSurfRef",
    "cuModuleGetTexRef", "cuMulticastAddDevice", "cuMulticastBindAddr", "cuMulticastBindMem",
    "cuMulticastCreate", "cuMulticastGetGranularity", "cuOccupancyAvailableDynamicSMemPerBlock",
    "cuOccupancyMaxActiveBlocksPerMultiprocessor", "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
    "cuOccupancyMaxActiveClusters", "cuOccupancyMaxPotentialBlockSize",
    "cuOccupancyMaxPotentialBlockSizeWithFlags", "cuOccupancyMaxPotentialClusterSize", "cuParamSetSize",
    "cuParamSetTexRef", "cuParamSetf", "cuParamSeti", "cuParamSetv", "cuPointerGetAttribute",
    "cuPointerGetAttributes", "cuPointerSetAttribute", "cuProfilerInitialize", "cuProfilerStart",
    "cuProfilerStop", "cuStreamCopyAttributes", "cuStreamEndCapture", "cuStreamGetAttribute",
    "cuStreamGetCaptureInfo", "cuStreamGetCtx", "cuStreamGetDevice", "cuStreamGetFlags",
    "cuStreamGetGreenCtx", "cuStreamGetId", "cuStreamGetPriority", "cuStreamIsCapturing",
    "cuStreamSetAttribute", "cuStreamUpdateCaptureDependencies", "cuSurfObjectGetResourceDesc",
    "cuSurfRefGetArray", "cuTensorMapEncodeIm2col", "cuTensorMapEncodeIm2colWide", "cuTensorMapEncodeTiled",
    "cuTensorMapReplaceAddress", "cuTexObjectGetResourceDesc", "cuTexObjectGetResourceViewDesc",
    "cuTexObjectGetTextureDesc", "cuTexRefCreate", "cuTexRefGetAddress", "cuTexRefGetAddressMode",
    "cuTexRefGetArray", "cuTexRefGetBorderColor", "cuTexRefGetFilterMode", "cuTexRefGetFlags",
    "cuTexRefGetFormat", "cuTexRefGetMaxAnisotropy", "cuTexRefGetMipmapFilterMode",
    "cuTexRefGetMipmapLevelBias", "cuTexRefGetMipmapLevelClamp", "cuTexRefGetMipmappedArray",
    "cuThreadExchangeStreamCaptureMode", "cuUserObjectCreate", "cuUserObjectRelease", "cuUserObjectRetain",
    "cuVDPAUCtxCreate", "cuVDPAUGetDevice", "cuWGLGetDevice",
};

// CUDA 13.1 to 13.5 added these. A build with older headers has no hook for them, so there the independent
// ones go straight to the driver, and the others wait for all jobs.
constexpr int kNewestCuda = 13050;
constexpr std::string_view kNewCustomCalls[] = {"cuStreamBeginRecaptureToGraph"};
constexpr std::string_view kNewStreamOrderedCalls[] = {
    "cuFabricCpyBatchAsync", "cuMemcpy3DWithAttributesAsync", "cuMemcpyWithAttributesAsync",
};
constexpr std::string_view kNewSynchronisingCalls[] = {"cuLogicalEndpointDestroy", "cuLogicalEndpointUnbind"};
constexpr std::string_view kNewStallingCalls[] = {"cuStreamBeginCaptureToCig", "cuStreamEndCaptureToCig"};
constexpr std::string_view kNewIndependentCalls[] = {
    "cuCheckpointOperationComplete", "cuCoredumpDeregisterCompleteCallback",
    "cuCoredumpDeregisterStartCallback", "cuCoredumpRegisterCompleteCallback",
    "cuCoredumpRegisterStartCallback", "cuDevSmResourceSplit", "cuDeviceGetCliqueCount",
    "cuDeviceGetCliqueInfo", "cuDeviceGetFabricClusterUuid", "cuFuncGetParamCount", "cuGraphExecGetId",
    "cuGraphGetId", "cuGraphNodeGetContainingGraph", "cuGraphNodeGetLocalId", "cuGraphNodeGetParams",
    "cuGraphNodeGetToolsId", "cuKernelGetParamCount", "cuLogicalEndpointAddDevice",
    "cuLogicalEndpointBindAddr", "cuLogicalEndpointBindMem", "cuLogicalEndpointCreate",
    "cuLogicalEndpointExport", "cuLogicalEndpointGetLimits", "cuLogicalEndpointIdRelease",
    "cuLogicalEndpointIdReserve", "cuLogicalEndpointImport", "cuLogicalEndpointQuery", "cuMemGetLocationInfo",
    "cuStreamGetDevResource", "cuTensorMapSetAllocationClass",
};
// clang-format on

constexpr ClassifiedCalls kClassifiedCalls[] = {
    {CallClass::Custom, kCustomCalls},
    {CallClass::StreamOrdered, kStreamOrderedCalls},
    {CallClass::Synchronising, kSynchronisingCalls},
    {CallClass::Stalling, kStallingCalls},
    {CallClass::Allocating, kAllocatingCalls},
    {CallClass::Independent, kIndependentCalls},
    {CallClass::Custom, kNewCustomCalls, kNewestCuda},
    {CallClass::StreamOrdered, kNewStreamOrderedCalls, kNewestCuda},
    {CallClass::Synchronising, kNewSynchronisingCalls, kNewestCuda},
    {CallClass::Stalling, kNewStallingCalls, kNewestCuda},
    {CallClass::Independent, kNewIndependentCalls, kNewestCuda}};

}  // namespace

std::span<const ClassifiedCalls> classified_calls() { return kClassifiedCalls; }

CallClass classify(std::string_view name) {
  for (const ClassifiedCalls& calls : kClassifiedCalls) {
    if (std::ranges::find(calls.names, name) != calls.names.end()) return calls.call_class;
  }
  return CallClass::Synchronising;
}

bool is_independent_extension(std::string_view symbol) {
  constexpr std::string_view kSecondVersion = "_v2";
  if (symbol.ends_with(kSecondVersion)) symbol.remove_suffix(kSecondVersion.size());
  return classify(symbol) == CallClass::Independent && !find_entry_point(symbol);
}

}  // namespace longhaul::driver
