#include "checkpoint/device/generic_windows.h"

#include <algorithm>

#include "checkpoint/device/heap.h"
#include "driver/library_names.h"
#include "platform/restart.h"

namespace longhaul::checkpoint {
namespace {

constexpr Span kPinnedReservation = {0x3000'0000'0000, std::uint64_t{64} << 30};

constexpr const char* kWindowProbe = R"(
.version 6.0
.target sm_52
.address_size 64
.visible .global .align 8 .u64 windows[2];
.visible .entry probe() {
  .local .align 8 .b8 in_local[8];
  .shared .align 8 .b8 in_shared[8];
  .reg .u64 %a;
  mov.u64 %a, in_local;
  cvta.local.u64 %a, %a;
  st.global.u64 [windows], %a;
  mov.u64 %a, in_shared;
  cvta.shared.u64 %a, %a;
  st.global.u64 [windows+8], %a;
  ret;
})";

}  // namespace

void pin_windows() { platform::place_large_reservation(driver::kDriverLibrary, kPinnedReservation.start); }

Result<std::vector<std::uint64_t>> probe_windows(const driver::Driver& api) {
  std::vector<std::uint64_t> windows(2);
  CUmodule module = nullptr;
  CUfunction probe = nullptr;
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  CUresult result = api.cuModuleLoadData(&module, kWindowProbe);
  if (result == CUDA_SUCCESS) result = api.cuModuleGetFunction(&probe, module, "probe");
  if (result == CUDA_SUCCESS) result = api.cuModuleGetGlobal_v2(&address, &bytes, module, "windows");
  if (result == CUDA_SUCCESS)
    result = api.cuLaunchKernel(probe, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  if (result == CUDA_SUCCESS) result = api.cuMemcpyDtoH_v2(windows.data(), address, bytes);
  if (module) api.cuModuleUnload(module);
  return api.check(result, "finding the addresses of local and shared memory").map([&] { return windows; });
}

bool are_pinned(const std::vector<std::uint64_t>& windows) {
  return std::ranges::all_of(windows,
                             [](std::uint64_t address) { return kPinnedReservation.contains(address); });
}

}  // namespace longhaul::checkpoint
