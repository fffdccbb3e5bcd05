// Several GPUs.
#include "cpu_driver/settings_fixture.h"

namespace longhaul::cpu_driver {
namespace {

// The first byte of a UUID tells the GPUs apart: 'l' is the first, and 'm' the second.
void expect_visible(const char* variable, const std::string& expected) {
  expect_with({{kGpusVariable, "2"}, {"CUDA_VISIBLE_DEVICES", variable}}, [&] {
    EXPECT_EQ(cuInit(0), expected.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS);
    std::string found;
    for (CUuuid uuid; cuDeviceGetUuid(&uuid, static_cast<int>(found.size())) == CUDA_SUCCESS;)
      found += uuid.bytes[0];
    EXPECT_EQ(found, expected);
  });
}

TEST(GpusDeathTest, AreChosenByNumberOrUuid) {
  expect_visible("1,0", "ml");
  expect_visible("GPU-6d6f6e67-6861-756c-2d63-707500000000", "m");
  expect_visible("GPU-6d,0", "ml");
  expect_visible("0,2,1", "l");
  expect_visible("GPU-6", "");
  expect_visible("1,1", "");
}

TEST(GpusDeathTest, HaveTheirOwnMemoryWatchdogAndFaults) {
  expect_with(
      {{kGpusVariable, "2"}, {kWatchdogVariable, "off,10s"}},
      [] {
        const Session session;
        CUcontext second = nullptr;
        ASSERT_OK(cuCtxCreate(&second, nullptr, 0, 1));
        int device = 0, watched = 0;
        EXPECT_OK(cuCtxGetDevice(&device));
        EXPECT_EQ(device, 1);
        for (device = 0; device < 2; ++device) {
          EXPECT_OK(cuDeviceGetAttribute(&watched, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, device));
          EXPECT_EQ(watched, device);
        }
        constexpr std::size_t kMoreThanHalf = std::size_t{5} << 30;
        CUdeviceptr foreign = 0, own = 0;
        EXPECT_OK(cuMemAlloc(&foreign, kMoreThanHalf));
        EXPECT_EQ(cuMemAlloc(&own, kMoreThanHalf), CUDA_ERROR_OUT_OF_MEMORY);
        EXPECT_OK(cuCtxPopCurrent(nullptr));
        EXPECT_OK(cuMemAlloc(&own, kMoreThanHalf));
        EXPECT_OK(cuMemcpyDtoD(own, foreign, 4));

        EXPECT_OK(session.launch("append", foreign, 1));
        EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
        EXPECT_OK(cuCtxSynchronize_v2(second));
      },
      "belongs to another GPU");
}

}  // namespace
}  // namespace longhaul::cpu_driver
