// This is the one table of refusal codes. Reports, `inspect` and the library show them, and users' programs
// compare them, so a code is never renamed. A test checks that the manual explains each.
#pragma once

namespace longhaul::slicing::codes {

// These say that there is no PTX to rewrite.
constexpr const char* kNoPtx = "no-ptx";
constexpr const char* kPtxOfOtherArchitecture = "ptx-of-other-architecture";
constexpr const char* kOtherPtxDiffers = "other-ptx-differs";
constexpr const char* kOtherPtxRejected = "other-ptx-rejected";
constexpr const char* kPtxTooNew = "ptx-too-new";
constexpr const char* kNoCodeForDevice = "no-code-for-device";
constexpr const char* kLinkTimeOptimised = "link-time-optimised";
constexpr const char* kUnreadableImage = "unreadable-image";
constexpr const char* kDamagedImage = "damaged-image";
constexpr const char* kUnreadablePtx = "unreadable-ptx";
constexpr const char* kUnseenModule = "unseen-module";
constexpr const char* kAmbiguousName = "ambiguous-name";

// This says that the kernel must not be modified.
constexpr const char* kClosedLibrary = "closed-library";

// These say that the rewriter cannot make the kernel resumable.
constexpr const char* kUnknownInstruction = "unknown-instruction";
constexpr const char* kMalformed = "malformed";
constexpr const char* k32Bit = "32-bit";
constexpr const char* kClusters = "clusters";
constexpr const char* kMbarrier = "mbarrier";
constexpr const char* kBulkCopy = "bulk-copy";
constexpr const char* kWgmma = "wgmma";
constexpr const char* kTensorMemory = "tensor-memory";
constexpr const char* kDynamicStack = "dynamic-stack";
constexpr const char* kGridId = "grid-id";
constexpr const char* kDynamicParallelism = "dynamic-parallelism";
constexpr const char* kExternalFunction = "external-function";
constexpr const char* kConstantPointer = "constant-pointer";
constexpr const char* kTextureReference = "texture-reference";
constexpr const char* kFusedArithmetic = "fused-arithmetic";
constexpr const char* kWarpSynchronous = "warp-synchronous";
constexpr const char* kParameterSpace = "parameter-space";
constexpr const char* kParameterAlignment = "parameter-alignment";
constexpr const char* kTooLarge = "too-large";

// These say that the companion cannot be loaded or run.
constexpr const char* kJitFailed = "jit-failed";
constexpr const char* kMissingSymbol = "missing-symbol";
constexpr const char* kFunctionPointers = "function-pointers";
constexpr const char* kBlockTooLarge = "block-too-large";
constexpr const char* kNoMemory = "no-memory";
constexpr const char* kDriverError = "driver-error";

// These say that the kernel's machine code cannot be gated. So may some of the above.
constexpr const char* kUnknownMachineCode = "unknown-machine-code";
constexpr const char* kGateTestFailed = "gate-test-failed";
constexpr const char* kGridTooLarge = "grid-too-large";

// These concern one launch, and not its kernel.
constexpr const char* kOff = "off";
constexpr const char* kGraph = "graph";
constexpr const char* kClusterLaunch = "cluster-launch";
constexpr const char* kLaunchAttribute = "launch-attribute";
constexpr const char* kDeprecatedLaunch = "deprecated-launch";
constexpr const char* kLoadBlocked = "load-blocked";
constexpr const char* kStalledCall = "stalled-call";
constexpr const char* kUnusualLaunch = "unusual-launch";

}  // namespace longhaul::slicing::codes
