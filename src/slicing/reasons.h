// These are the refusals whose words are fixed. The rewriter and the image reader word theirs for each
// kernel.
#pragma once

#include <string>
#include <string_view>

#include "slicing/refusal.h"
#include "slicing/refusal_codes.h"

namespace longhaul::slicing {

// A Reason is a Refusal that does not own its text, so it is cheap to pass and survives static destruction.
struct Reason {
  std::string_view code;
  std::string_view reason;
  std::string_view cure;

  static Reason of(const Refusal& refusal) { return {refusal.code, refusal.reason, refusal.cure}; }

  Refusal refusal() const { return {std::string(code), std::string(reason), std::string(cure)}; }
  // Returns a Refusal in which `detail` follows the reason after a colon.
  tl::unexpected<Refusal> because(std::string_view detail) const {
    return tl::unexpected(
        Refusal{std::string(code), std::string(reason) + ": " + std::string(detail), std::string(cure)});
  }
};

// Returns the refusal of a kernel that neither method can take.
inline Refusal refusal_of_both(const Reason& of_threads, const Refusal& of_blocks) {
  return {of_blocks.code,
          std::string(of_threads.reason) + ". Its grid cannot be cut either, because " + of_blocks.reason,
          std::string(of_threads.cure)};
}

namespace reasons {

constexpr std::string_view kReportIt = "report this to longhaul, with the output under LONGHAUL_LOG=debug";

constexpr Reason kOff = {codes::kOff, "slicing is off", "run without --slice off"};
constexpr Reason kInGraph = {codes::kGraph, "it is launched from a CUDA graph that cannot be taken apart",
                             "launch it directly on a stream"};
constexpr Reason kCluster = {codes::kClusterLaunch, "it is launched in clusters",
                             "launch it without clusters"};
constexpr Reason kLaunchAttribute = {codes::kLaunchAttribute,
                                     "its launch has an attribute that longhaul cannot honour",
                                     "launch it without attributes"};
constexpr Reason kOldLaunch = {codes::kDeprecatedLaunch, "it is launched through a deprecated call",
                               "launch it with cuLaunchKernel or cuLaunchCooperativeKernel"};
constexpr Reason kInvalidLaunch = {
    codes::kUnusualLaunch, "its launch shape or arguments do not fit the kernel",
    "check the grid, the block, the shared memory and the size of the arguments"};
constexpr Reason kUnseenModule = {
    codes::kUnseenModule,
    "longhaul did not see its module being loaded, and cannot tell which PTX in the program is its own",
    "build it with PTX and a name that no other file's kernel has, or with CUDA 12.0 or later"};
constexpr Reason kUnreadableImage = {codes::kDamagedImage, "its module cannot be read", kReportIt};
constexpr Reason kUnreadablePtx = {codes::kUnreadablePtx, "its PTX cannot be read", kReportIt};
constexpr Reason kNotInPtx = {codes::kNoPtx, "its module's PTX lacks it",
                              "rebuild every file with PTX, such as with nvcc -arch=sm_90"};
constexpr Reason kAmbiguousName = {codes::kAmbiguousName,
                                   "several of the linked files define a name that it needs",
                                   "give each static variable and kernel a name of its own"};
constexpr Reason kJitFailed = {codes::kJitFailed, "the driver rejected its rewritten form", kReportIt};
constexpr Reason kPtxTooNew = {codes::kPtxTooNew, "the driver rejected its PTX, which is of a newer CUDA",
                               "update the NVIDIA driver, or rebuild it with the driver's version of CUDA"};
constexpr std::string_view kAddOwnPtx = "rebuild it with PTX for this GPU's architecture";
constexpr Reason kOtherPtxDiffers = {
    codes::kOtherPtxDiffers, "its PTX is for another architecture, and does not match its machine code",
    kAddOwnPtx};
constexpr Reason kOtherPtxRejected = {
    codes::kOtherPtxRejected, "its PTX is for another architecture, and the driver rejected it for this one",
    kAddOwnPtx};
constexpr Reason kMissingSymbol = {codes::kMissingSymbol, "the driver cannot find a variable that it uses",
                                   "pass the variable's address to the kernel as an argument"};
constexpr Reason kFunctionPointers = {
    codes::kFunctionPointers, "the values of its function pointers cannot be learned",
    "build it with machine code for this GPU and without -rdc or -G, or use virtual methods"};
constexpr Reason kBlockTooLarge = {codes::kBlockTooLarge,
                                   "its rewritten form does not fit on a multiprocessor",
                                   "launch it with fewer threads a block, or less shared memory"};
constexpr Reason kNoMemory = {codes::kNoMemory, "there is no room for its saved state",
                              "leave more of the GPU's memory free"};
constexpr Reason kLoadBlocked = {codes::kLoadBlocked,
                                 "its rewritten form cannot be loaded until all other work has ended",
                                 "launch it once before starting any work that waits for it or for the host"};
constexpr Reason kStalledCall = {
    codes::kStalledCall, "a call that longhaul cannot queue came behind work that may wait for the program",
    "let the kernel end before that call"};
constexpr Reason kDriverError = {codes::kDriverError, "a driver call failed", kReportIt};

// These say why the `blocks` method cannot stand in for `threads`. The cure is always to make `threads`
// possible.
constexpr Reason kUnknownMachineCode = {codes::kUnknownMachineCode, "its machine code is not recognised"};
constexpr Reason kDeviceRuntime = {codes::kDynamicParallelism, "its module uses the device runtime"};
constexpr Reason kTextureReference = {codes::kTextureReference,
                                      "its module has a texture or surface reference"};
constexpr Reason kLinkedFunctionPointer = {codes::kFunctionPointers,
                                           "its linked code takes a function's address"};
constexpr Reason kNoRoomForGate = {codes::kParameterSpace, "its parameters leave no room for the gate's"};
constexpr Reason kGridId = {codes::kGridId, "its machine code reads the launch's identity"};
constexpr Reason kGateTestFailed = {codes::kGateTestFailed, "the gate has not passed its test on this GPU"};
constexpr Reason kGridTooLarge = {codes::kGridTooLarge,
                                  "its grid is too large to be launched again for each slice"};

}  // namespace reasons
}  // namespace longhaul::slicing
