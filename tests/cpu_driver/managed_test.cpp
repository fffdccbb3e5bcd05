// Managed memory under LONGHAUL_CPU_MANAGED=exclusive.
#include <cstdio>

#include "cpu_driver/settings_fixture.h"

namespace longhaul::cpu_driver {
namespace {

Variables exclusive() { return {{kManagedVariable, "exclusive"}}; }

volatile std::uint32_t& on_host(CUdeviceptr address) {
  return *reinterpret_cast<volatile std::uint32_t*>(address);  // NOLINT(performance-no-int-to-ptr)
}

CUdeviceptr managed_word(CUstream stream = nullptr, unsigned flags = CU_MEM_ATTACH_GLOBAL) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAllocManaged(&address, 4, CU_MEM_ATTACH_GLOBAL));
  on_host(address) = 0;
  EXPECT_OK(cuStreamAttachMemAsync(stream, address, 0, flags));
  return address;
}

// `prepare` returns an address that the host must not be able to touch.
void expect_touch_faults(const std::function<CUdeviceptr(const Session&)>& prepare) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto touch = [&] {
    const Session session;
    const CUdeviceptr address = prepare(session);
    std::fputs("touching\n", stderr);
    on_host(address) = 1;
    std::_Exit(0);
  };
  EXPECT_DEATH(run_and_exit(exclusive(), touch), "touching");
}

TEST(ManagedDeathTest, AnyKernelKeepsTheHostOutUntilItIsSynchronised) {
  expect_touch_faults([](const Session& session) {
    const CUdeviceptr address = managed_word();
    session.launch("append", session.word, 1, Session::new_stream());
    return address;
  });
}

TEST(ManagedDeathTest, AKernelInItsOwnStreamKeepsTheHostOutOfAttachedMemory) {
  expect_touch_faults([](const Session& session) {
    CUstream stream = Session::new_stream();
    const CUdeviceptr address = managed_word(stream, CU_MEM_ATTACH_SINGLE);
    session.hold(stream);
    return address;
  });
}

TEST(ManagedDeathTest, DestroyingAStreamDetachesItsMemory) {
  expect_touch_faults([](const Session& session) {
    CUstream stream = Session::new_stream();
    const CUdeviceptr address = managed_word(stream, CU_MEM_ATTACH_SINGLE);
    cuStreamDestroy(stream);
    session.hold(nullptr);
    return address;
  });
}

TEST(ManagedDeathTest, AttachedMemoryIsOpenWhileOtherStreamsRun) {
  expect_with(exclusive(), [] {
    const Session session;
    int concurrent = 1;
    EXPECT_OK(cuDeviceGetAttribute(&concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 0));
    EXPECT_EQ(concurrent, 0);
    CUstream stream = Session::new_stream();
    const CUdeviceptr global = managed_word(), single = managed_word(stream, CU_MEM_ATTACH_SINGLE),
                      host = managed_word(stream, CU_MEM_ATTACH_HOST);
    session.hold(Session::new_stream());
    on_host(host) = 1;
    on_host(single) = 2;
    EXPECT_OK(session.launch("append", single, 3, stream));
    EXPECT_OK(cuMemcpyDtoDAsync(global, single, 4, stream));
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(+on_host(single), 23U);
    session.open_gate();
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_EQ(+on_host(global), 23U);
  });
}

TEST(ManagedDeathTest, AHostFunctionBetweenKernelsMayTouchIt) {
  expect_with(exclusive(), [] {
    const Session session;
    CUstream stream = Session::new_stream();
    CUdeviceptr address = managed_word();
    session.hold(stream);
    EXPECT_OK(cuLaunchHostFunc(
        stream, [](void* data) { on_host(*static_cast<CUdeviceptr*>(data)) = 4; }, &address));
    EXPECT_OK(session.launch("append", address, 2, stream));
    session.open_gate();
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(+on_host(address), 42U);
  });
}

TEST(ManagedDeathTest, AKernelInAnotherStreamFaults) {
  expect_with(
      exclusive(),
      [] {
        const Session session;
        const CUdeviceptr address = managed_word(Session::new_stream(), CU_MEM_ATTACH_SINGLE);
        EXPECT_EQ(cuStreamAttachMemAsync(nullptr, address, 0, CU_MEM_ATTACH_SINGLE),
                  CUDA_ERROR_INVALID_VALUE);
        EXPECT_OK(session.launch("append", address, 1, Session::new_stream()));
        EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
      },
      "attached to the host or to another stream");
}

}  // namespace
}  // namespace longhaul::cpu_driver
