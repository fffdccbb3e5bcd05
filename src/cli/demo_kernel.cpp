#include "cli/demo_kernel.h"

#include <array>
#include <cstdint>
#include <string_view>

#include "cli/system_command.h"
#include "cpu_driver/environment.h"
#include "driver/driver.h"

namespace longhaul::cli {
namespace {

// Each trip needs the one before it, so only cutting the loop can shorten the launch.
constexpr const char* kDemoPtx = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry long_loop(.param .u64 out, .param .u32 trips) {
  .reg .pred %more;
  .reg .b32 %x, %high, %trip, %trips;
  .reg .b64 %out;
  ld.param.u64 %out, [out];
  ld.param.u32 %trips, [trips];
  mov.u32 %x, 1;
  mov.u32 %trip, 0;
again:
  mad.lo.u32 %x, %x, 1664525, 1013904223;
  shr.u32 %high, %x, 15;
  xor.b32 %x, %x, %high;
  add.u32 %trip, %trip, 1;
  setp.lt.u32 %more, %trip, %trips;
  @%more bra again;
  cvta.to.global.u64 %out, %out;
  st.global.u32 [%out], %x;
  ret;
}
)";

// A trip takes a GPU a few dozen cycles. That keeps the whole launch well below a real watchdog's 2 s.
constexpr std::uint32_t kTripsOnGpu = 20'000'000;
constexpr std::uint32_t kTripsOnCpuDevice = 40'000'000;

std::uint32_t answer_on_host(std::uint32_t trips) {
  std::uint32_t x = 1;
  for (std::uint32_t trip = 0; trip < trips; ++trip) {
    x = (x * 1664525U) + 1013904223U;
    x ^= x >> 15;
  }
  return x;
}

}  // namespace

Result<int> run_demo_kernel() {
  const auto loaded = driver::Driver::load();
  if (!loaded) return tl::unexpected(loaded.error());
  const driver::Driver& api = **loaded;
  CUresult result = CUDA_SUCCESS;
  const char* last_call = "";
  const auto call = [&](const char* name, auto function, auto... arguments) {
    if (result != CUDA_SUCCESS) return;
    last_call = name;
    result = function(arguments...);
  };

  CUdevice device = 0;
  std::array<char, 256> name{};
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUdeviceptr out = 0;
  std::uint32_t answer = 0;
  call("cuInit", api.cuInit, 0U);
  call("cuDeviceGet", api.cuDeviceGet, &device, 0);
  call("cuDeviceGetName", api.cuDeviceGetName, name.data(), static_cast<int>(name.size() - 1), device);
  call("cuDevicePrimaryCtxRetain", api.cuDevicePrimaryCtxRetain, &context, device);
  call("cuCtxSetCurrent", api.cuCtxSetCurrent, context);
  call("cuModuleLoadData", api.cuModuleLoadData, &module, kDemoPtx);
  call("cuModuleGetFunction", api.cuModuleGetFunction, &kernel, module, "long_loop");
  call("cuMemAlloc", api.cuMemAlloc_v2, &out, sizeof answer);
  std::uint32_t trips =
      std::string_view(name.data()) == cpu_driver::kDeviceName ? kTripsOnCpuDevice : kTripsOnGpu;
  std::array<void*, 2> arguments = {&out, &trips};
  call("cuLaunchKernel", api.cuLaunchKernel, kernel, 1U, 1U, 1U, 1U, 1U, 1U, 0U, nullptr, arguments.data(),
       nullptr);
  call("cuMemcpyDtoH", api.cuMemcpyDtoH_v2, &answer, out, sizeof answer);

  if (result == CUDA_ERROR_LAUNCH_TIMEOUT)
    return print_report(api.describe(result) + "\n").map([](int /*unused*/) { return kDemoKilledExitCode; });
  if (const auto ran = api.check(result, last_call); !ran) return tl::unexpected(ran.error());
  if (const std::uint32_t expected = answer_on_host(trips); answer != expected)
    return fail("the kernel's answer is {}, and should be {}; please report it", answer, expected);
  return print_report(fmt::format("answer {}, from {}\n", answer, name.data()));
}

}  // namespace longhaul::cli
