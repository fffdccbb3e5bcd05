// Entry points, contexts, modules, launches and faults.
#include <cstdlib>
#include <string>

#include "cpu_driver/environment.h"
#include "cpu_driver/fixture.h"
#include "driver/entry_points.h"
#include "platform/set_environment.h"
#include "platform/shared_library.h"

namespace longhaul::cpu_driver {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::ExitedWithCode;
using testing::HasSubstr;
using testing::internal::CaptureStderr;
using testing::internal::CaptureStdout;
using testing::internal::GetCapturedStderr;
using testing::internal::GetCapturedStdout;

TEST(CpuDriverExports, EveryEntryPointIsExportedAndFoundByItsVersion) {
  const auto library = platform::SharedLibrary::load("libcuda.so.1");
  ASSERT_TRUE(library);
  ASSERT_GT(driver::entry_points().size(), 500U);
  for (const driver::EntryPoint& entry : driver::entry_points()) {
    void* address = nullptr;
    EXPECT_OK(cuGetProcAddress(std::string(entry.name).c_str(), &address, entry.version,
                               entry.per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0,
                               nullptr));
    EXPECT_NE(address, nullptr) << entry.symbol;
    EXPECT_EQ(address, library->symbol(std::string(entry.symbol).c_str())) << entry.symbol;
  }
}

TEST(CpuDriverExports, SaysWhyACallIsNotFound) {
  void* address = &address;
  CUdriverProcAddressQueryResult why{};
  EXPECT_OK(cuGetProcAddress("cuLibraryLoadData", &address, 11040, 0, &why));
  EXPECT_EQ(address, nullptr);
  EXPECT_EQ(why, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  EXPECT_OK(cuGetProcAddress("cuMakeTea", &address, 13000, 0, &why));
  EXPECT_EQ(why, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

TEST_F(CpuDriver, AnUnsupportedCallIsNamedAndIsNotSticky) {
  CUipcMemHandle handle;
  CaptureStderr();
  EXPECT_EQ(cuIpcGetMemHandle(&handle, word), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("does not support cuIpcGetMemHandle"));
  EXPECT_OK(cuCtxSynchronize());
}

TEST_F(CpuDriver, TheOldCallsOfPyCudaWork) {
  const auto library = platform::SharedLibrary::load("libcuda.so.1").value();
  EXPECT_TRUE(library.symbol("cuProfilerInitialize"));
  for (const char* name : {"cuProfilerStart", "cuProfilerStop"})
    EXPECT_OK(library.function<CUresult()>(name)());
  auto* const set_shape = library.function<CUresult(CUfunction, int, int, int)>("cuFuncSetBlockShape");
  EXPECT_OK(set_shape(function("append"), 32, 1, 1));
  EXPECT_EQ(set_shape(function("append"), 0, 1, 1), CUDA_ERROR_INVALID_VALUE);

  auto* const detach = library.function<CUresult(CUcontext)>("cuCtxDetach");
  CUcontext second = nullptr;
  ASSERT_OK(cuCtxCreate(&second, nullptr, 0, 0));
  EXPECT_EQ(detach(context), CUDA_ERROR_INVALID_CONTEXT) << "it is not the current context";
  EXPECT_OK(detach(second));
  EXPECT_EQ(cuCtxPushCurrent(second), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_OK(cuCtxSynchronize());
}

TEST_F(CpuDriver, ContextsStack) {
  CUcontext primary = nullptr, current = nullptr;
  ASSERT_OK(cuDevicePrimaryCtxRetain(&primary, 0));
  EXPECT_OK(cuCtxPushCurrent(primary));
  EXPECT_EQ(launch("append", word, 1), CUDA_ERROR_INVALID_HANDLE) << "the function is another context's";
  const CUdeviceptr lost = upload({1});
  EXPECT_OK(cuDevicePrimaryCtxRelease(0));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  EXPECT_OK(cuCtxPopCurrent(&current));
  EXPECT_EQ(current, primary);
  EXPECT_EQ(cuMemFree(lost), CUDA_ERROR_INVALID_VALUE);

  EXPECT_OK(cuCtxPopCurrent(&current));
  EXPECT_EQ(current, context);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(CpuDriver, BadModulesAreRefusedWithTheirCause) {
  char log[200] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};  // NOLINT(performance-no-int-to-ptr)
  CUmodule bad = nullptr;
  CaptureStderr();
  EXPECT_EQ(cuModuleLoadDataEx(&bad, ".version 8.0\n.target sm_75\n.entry (", 2, options, values),
            CUDA_ERROR_INVALID_PTX);
  EXPECT_THAT(log, HasSubstr("line 3"));
  EXPECT_EQ(cuModuleLoadData(&bad, ".version 8.7\n.target sm_100\n"), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(cuModuleLoad(&bad, "no such file.ptx"), CUDA_ERROR_FILE_NOT_FOUND);
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("no such file.ptx"));
  CUfunction missing = nullptr;
  EXPECT_EQ(cuModuleGetFunction(&missing, module, "missing"), CUDA_ERROR_NOT_FOUND);
}

TEST_F(CpuDriver, ALibraryHasItsOwnVariablesInEachContext) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  ASSERT_OK(cuLibraryLoadData(&library, test_ptx(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  ASSERT_OK(cuLibraryGetKernel(&kernel, library, "tally"));
  const auto tally = [&](std::uint32_t value) {
    void* parameters[] = {&word, &value};
    EXPECT_OK(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 2, 1, 1, 5, 1, 1, 0, nullptr, parameters,
                             nullptr));
    CUdeviceptr counter = 0;
    EXPECT_OK(cuLibraryGetGlobal(&counter, nullptr, library, "counter"));
    return download(counter);
  };
  EXPECT_THAT(tally(1), ElementsAre(17));
  {
    const Session other;
    EXPECT_THAT(tally(2), ElementsAre(27));
  }
  EXPECT_THAT(tally(1), ElementsAre(27));

  CUfunction in_context = nullptr;
  CUmodule owner = nullptr, expected_owner = nullptr;
  EXPECT_OK(cuKernelGetFunction(&in_context, kernel));
  EXPECT_OK(cuFuncGetModule(&owner, in_context));
  EXPECT_OK(cuLibraryGetModule(&expected_owner, library));
  EXPECT_EQ(owner, expected_owner);

  int shared = 0;
  constexpr auto kMostShared = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_OK(cuKernelSetAttribute(kMostShared, 60000, kernel, 0));
  EXPECT_OK(cuFuncGetAttribute(&shared, kMostShared, in_context));
  EXPECT_EQ(shared, 60000);
  EXPECT_OK(cuFuncSetAttribute(in_context, kMostShared, 70000));
  EXPECT_OK(cuKernelSetAttribute(kMostShared, 80000, kernel, 0));
  EXPECT_OK(cuFuncGetAttribute(&shared, kMostShared, in_context));
  EXPECT_EQ(shared, 70000) << "the function's own setting wins";

  EXPECT_OK(cuLibraryUnload(library));
  EXPECT_EQ(cuFuncGetModule(&owner, in_context), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(CpuDriver, DescribesAFunction) {
  const std::pair<CUfunction_attribute, int> attributes[] = {
      {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 256},
      {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1024},
      {CU_FUNC_ATTRIBUTE_PTX_VERSION, 75},
      {CU_FUNC_ATTRIBUTE_BINARY_VERSION, 90},
      {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 47 * 1024}};
  for (const auto& [attribute, expected] : attributes) {
    int value = -1;
    EXPECT_OK(cuFuncGetAttribute(&value, attribute, function("tally")));
    EXPECT_EQ(value, expected) << attribute;
  }
  std::size_t offset = 0, bytes = 0;
  EXPECT_OK(cuFuncGetParamInfo(function("tally"), 1, &offset, &bytes));
  EXPECT_EQ(std::pair(offset, bytes), std::pair(8UL, 4UL));
  EXPECT_EQ(cuFuncGetParamInfo(function("tally"), 2, &offset, &bytes), CUDA_ERROR_INVALID_VALUE);

  int blocks = 0, threads = 0;
  EXPECT_OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function("tally"), 128, 0));
  EXPECT_EQ(blocks, 16);
  EXPECT_OK(cuOccupancyMaxPotentialBlockSize(&blocks, &threads, function("tally"), nullptr, 0, 0));
  EXPECT_EQ(std::pair(blocks, threads), std::pair(32, 256));
}

TEST_F(CpuDriver, ChecksTheShapeOfALaunch) {
  std::uint32_t value = 1;
  void* parameters[] = {&word, &value};
  const auto try_launch = [&](unsigned grid_y, unsigned threads, unsigned shared) {
    return cuLaunchKernel(function("tally"), 1, grid_y, 1, threads, 1, 1, shared, nullptr, parameters,
                          nullptr);
  };
  EXPECT_EQ(try_launch(0, 1, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(try_launch(65536, 1, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(try_launch(1, 257, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(try_launch(1, 256, 47 * 1024));
  EXPECT_EQ(try_launch(1, 1, 47 * 1024 + 1), CUDA_ERROR_INVALID_VALUE);
  constexpr auto kMostShared = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_EQ(cuFuncSetAttribute(function("tally"), kMostShared, 226 * 1024 + 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuFuncSetAttribute(function("tally"), kMostShared, 226 * 1024));
  EXPECT_OK(try_launch(1, 1, 226 * 1024));

  EXPECT_OK(cuLaunchCooperativeKernel(function("tally"), 32, 1, 1, 256, 1, 1, 0, nullptr, parameters));
  EXPECT_EQ(cuLaunchCooperativeKernel(function("tally"), 33, 1, 1, 256, 1, 1, 0, nullptr, parameters),
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  CUdeviceptr counter = 0;
  EXPECT_OK(cuModuleGetGlobal(&counter, nullptr, module, "counter"));
  EXPECT_THAT(download(counter), ElementsAre(7 + 256 + 1 + 32 * 256));
}

TEST_F(CpuDriver, TakesParametersAsOneBufferOfTheRightSize) {
  struct {
    CUdeviceptr address;
    std::uint32_t value;
  } buffer = {word, 4};
  std::size_t bytes = 12;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  const CUlaunchConfig config = {1, 1, 1, 1, 1, 1};
  hold(nullptr);
  EXPECT_OK(cuLaunchKernelEx(&config, function("append"), nullptr, extra));
  buffer.value = 9;
  EXPECT_EQ(cuLaunchKernelEx(&config, function("append"), extra, extra), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuLaunchKernelEx(&config, function("append"), nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
  bytes = 8;
  EXPECT_EQ(cuLaunchKernelEx(&config, function("append"), nullptr, extra), CUDA_ERROR_INVALID_VALUE);
  bytes = 16;
  EXPECT_EQ(cuLaunchKernelEx(&config, function("append"), nullptr, extra),
            CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  open_gate();
  EXPECT_THAT(download(word), ElementsAre(4));
}

TEST_F(CpuDriver, PrintfWaitsForASynchronisation) {
  CaptureStdout();
  EXPECT_OK(launch("say", word, 42));
  while (cuStreamQuery(nullptr) == CUDA_ERROR_NOT_READY) {
  }
  std::printf("before\n");
  EXPECT_OK(cuCtxSynchronize());
  std::printf("after\n");
  EXPECT_EQ(GetCapturedStdout(), "before\n42\nafter\n");
}

TEST_F(CpuDriver, AFaultIsDescribedAndEndsOnlyItsContext) {
  const struct {
    const char* kernel;
    unsigned offset;
    CUresult status;
    const char* line;
  } faults[] = {{"append", 4, CUDA_ERROR_ILLEGAL_ADDRESS, "line 16"},
                {"append", 9, CUDA_ERROR_MISALIGNED_ADDRESS, "line 16"},
                {"give_up", 0, CUDA_ERROR_LAUNCH_FAILED, "line 84"}};
  for (const auto& fault : faults) {
    const Session doomed;
    const CUdeviceptr memory = fault.offset == 4 ? doomed.word : upload(Words(8));
    doomed.hold(new_stream());
    CaptureStderr();
    EXPECT_OK(doomed.launch(fault.kernel, memory + fault.offset, 1));
    EXPECT_EQ(cuCtxSynchronize(), fault.status) << "the spinning kernel ends too";
    EXPECT_THAT(GetCapturedStderr(),
                testing::AllOf(HasSubstr(fault.kernel), HasSubstr("thread"), HasSubstr(fault.line)));
    CUdeviceptr more = 0;
    EXPECT_EQ(cuMemAlloc(&more, 4), fault.status);
    EXPECT_EQ(doomed.launch("append", doomed.word, 1), fault.status);
    EXPECT_EQ(cuStreamQuery(nullptr), fault.status);
  }
  EXPECT_OK(launch("append", word, 5));
  EXPECT_THAT(download(word), ElementsAre(5));
}

// The driver reads its settings once, so each of these runs in a new process.
class CpuDriverDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

[[noreturn]] void exit_with_verdict() { std::exit(testing::Test::HasFailure() ? 1 : 0); }

void outlast_the_watchdog() {
  platform::set_environment(kWatchdogVariable, "100us");
  const Session session;
  int has_watchdog = 0;
  EXPECT_OK(cuDeviceGetAttribute(&has_watchdog, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, 0));
  EXPECT_EQ(has_watchdog, 1);
  for (int i = 0; i < 5; ++i) EXPECT_OK(session.launch("count", session.word, 30'000));
  EXPECT_THAT(Session::download(session.word), ElementsAre(30'000)) << "the limit is for each launch";

  EXPECT_OK(session.launch("count", session.word, 40'000));
  EXPECT_EQ(cuCtxSynchronize(), 702);
  std::uint32_t lost = 0;
  EXPECT_EQ(cuMemcpyDtoH(&lost, session.word, 4), 702);
  const char* text = nullptr;
  EXPECT_OK(cuGetErrorString(CUDA_ERROR_LAUNCH_TIMEOUT, &text));
  EXPECT_STREQ(text, "the launch timed out and was terminated");
}

TEST_F(CpuDriverDeathTest, TheWatchdogKillsALongLaunch) {
  EXPECT_EXIT((outlast_the_watchdog(), exit_with_verdict()), ExitedWithCode(0),
              "watchdog killed a launch of count after 100us");
}

TEST_F(CpuDriverDeathTest, ExitsWithWorkInFlight) {
  const auto leave = [] {
    const Session session;
    session.hold(Session::new_stream());
    session.hold(nullptr);
    EXPECT_OK(session.launch("append", session.word, 1));
    exit_with_verdict();
  };
  EXPECT_EXIT(leave(), ExitedWithCode(0), "^$");
}

TEST_F(CpuDriverDeathTest, AForkedChildHasNoDevice) {
  GTEST_FLAG_SET(death_test_style, "fast");
  const Session session;
  session.hold(nullptr);
  EXPECT_EXIT(std::_Exit(cuCtxSynchronize()), ExitedWithCode(CUDA_ERROR_NOT_INITIALIZED), "");
}

TEST_F(CpuDriverDeathTest, ReadsTheNumberOfMultiprocessors) {
  const auto exit_with_count = [] {
    int count = 0;
    if (cuDeviceGetCount(&count) != CUDA_ERROR_NOT_INITIALIZED) std::exit(1);
    platform::set_environment(kMultiprocessorsVariable, "13");
    cuInit(0);
    cuDeviceGetAttribute(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0);
    std::exit(count);
  };
  EXPECT_EXIT(exit_with_count(), ExitedWithCode(13), "");
}

TEST_F(CpuDriverDeathTest, ReadsWhereLanesJoin) {
  const auto exit_after_split_barrier = [](const char* convergence) {
    platform::set_environment(kConvergenceVariable, convergence);
    const Session session;
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    cuModuleLoadData(&module,
                     ".version 8.0 .target sm_75 .address_size 64 .entry k() { .reg .pred p; .reg .b32 t;"
                     "mov.u32 t, %tid.x; setp.eq.u32 p, t, 0; @p barrier.sync 0; @!p barrier.sync 0; }");
    cuModuleGetFunction(&kernel, module, "k");
    EXPECT_OK(cuLaunchKernel(kernel, 1, 1, 1, 2, 1, 1, 0, nullptr, nullptr, nullptr));
    std::exit(cuCtxSynchronize() == CUDA_SUCCESS ? 0 : 1);
  };
  EXPECT_EXIT(exit_after_split_barrier("ptxas"), ExitedWithCode(0), "^$");
  EXPECT_EXIT(exit_after_split_barrier("lockstep"), ExitedWithCode(1), "before Volta");
}

TEST_F(CpuDriverDeathTest, RefusesABadSettingByName) {
  const std::pair<const char*, const char*> settings[] = {{kWatchdogVariable, "2"},
                                                          {kWatchdogVariable, "0s"},
                                                          {kClockVariable, "sundial"},
                                                          {kSeedVariable, "-1"},
                                                          {kConvergenceVariable, "never"},
                                                          {kMultiprocessorsVariable, "1025"},
                                                          {kStallsVariable, "loads,naps"},
                                                          {kManagedVariable, "shared"},
                                                          {kGpusVariable, "0"},
                                                          {kFailCallVariable, "cuMakeTea:1"},
                                                          {kFailCallVariable, "0"},
                                                          {kFailWithVariable, "style"},
                                                          {kReportVariable, "yes"}};
  for (const auto& setting : settings) {
    EXPECT_EXIT((platform::set_environment(setting.first, setting.second), std::exit(cuInit(0))),
                ExitedWithCode(CUDA_ERROR_INVALID_VALUE),
                ContainsRegex(std::string(setting.first) + ".*" + setting.second));
  }
}

}  // namespace
}  // namespace longhaul::cpu_driver
