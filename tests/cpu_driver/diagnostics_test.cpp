// The call that fails on request, and the report of what is left.
#include "cpu_driver/settings_fixture.h"

namespace longhaul::cpu_driver {
namespace {

TEST(DiagnosticsDeathTest, OnlyTheChosenCallFails) {
  expect_with(
      {{kFailCallVariable, "cuEventCreate:2"}},
      [] {
        const Session session;
        CUevent event = nullptr;
        for (const CUresult expected : {CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS}) {
          EXPECT_EQ(cuEventCreate(&event, 0), expected);
        }
      },
      "fails call 2, cuEventCreate,");
}

TEST(DiagnosticsDeathTest, AFaultEndsRunningKernelsAndIsSticky) {
  expect_with(
      {{kFailCallVariable, "cuCtxSynchronize:1"}, {kFailWithVariable, "fault"}},
      [] {
        const Session session;
        session.hold(nullptr);
        EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
        EXPECT_EQ(session.launch("append", session.word, 1), CUDA_ERROR_LAUNCH_FAILED);
      },
      "fails call 1, cuCtxSynchronize,");
}

TEST(DiagnosticsDeathTest, TheReportCountsCallsAndWhatIsLeft) {
  expect_with(
      {{kReportVariable, "on"}, {kFailCallVariable, "4"}},
      [] {
        CUcontext context = nullptr;
        CUmodule module = nullptr;
        CUdeviceptr address = 0;
        EXPECT_OK(cuInit(0));
        EXPECT_OK(cuCtxCreate(&context, nullptr, 0, 0));
        EXPECT_OK(cuModuleLoadData(&module, test_ptx()));
        EXPECT_OK(cuMemAlloc(&address, 4));
        EXPECT_EQ(cuMemFree(address), CUDA_ERROR_OUT_OF_MEMORY);
        EXPECT_OK(cuEventDestroy(Session::new_event()));
        Session::new_stream();
      },
      "calls=7 allocations=1 mappings=0 streams=1 events=0 modules=1 ");
}

}  // namespace
}  // namespace longhaul::cpu_driver
