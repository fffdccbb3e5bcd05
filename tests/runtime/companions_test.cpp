// What the runtime remembers about companions, on the CPU device behind a driver whose calls can fail.
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"
#include "runtime/launches/launcher.h"

namespace longhaul::runtime {
namespace {

using driver::Driver;

const Driver& real_driver() { return *Driver::load().value(); }

// Counts the calls of one driver function, and makes them fail while `error` is set.
template <auto Call>
struct Spy {
  template <class... Args>
  static CUresult call(Args... args) {
    ++calls;
    return error != CUDA_SUCCESS ? error : (real_driver().*Call)(args...);
  }

  explicit Spy(Driver& api, CUresult fails_with = CUDA_SUCCESS) {
    api.*Call = call;
    error = fails_with;
    calls = 0;
  }

  static inline CUresult error = CUDA_SUCCESS;
  static inline int calls = 0;
};

struct Companions : testing::Test {
  Companions() { start(); }
  ~Companions() override { EXPECT_EQ(api.cuDevicePrimaryCtxReset_v2(0), CUDA_SUCCESS); }

  void start() {
    EXPECT_EQ(api.cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    EXPECT_EQ(api.cuCtxSetCurrent(context), CUDA_SUCCESS);
    EXPECT_EQ(api.cuModuleLoadData(&module, text.c_str()), CUDA_SUCCESS);
    EXPECT_EQ(api.cuModuleGetFunction(&launch.function, module, "churn"), CUDA_SUCCESS);
    registry.add_module(module, context, {image::image_at(text.c_str())});
    registry.add_function(launch.function, module, "churn");
  }

  std::shared_ptr<Kernel> kernel() { return table.find(context, launch.function).value(); }
  Route route() { return Launcher::route(*kernel(), launch, {.waiters = &waiters}); }
  CUresult unload() {
    return table.unload(module, [&] { return real_driver().cuModuleUnload(module); });
  }

  template <auto Call>
  void expect_retry_after_failure_of() {
    const Spy<Call> spy(api, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_EQ(route().method, Method::Unsliced);
    EXPECT_EQ(route().method, Method::Unsliced);
    spy.error = CUDA_SUCCESS;
    EXPECT_EQ(route().method, Method::Threads);
  }

  // This direct call makes the linker keep the CPU device, which the runtime then finds as its driver.
  const CUresult initialised = cuInit(0);
  Driver api = real_driver();
  const std::string text = platform::read_file(LONGHAUL_BINARY_DIR "/tests/scenarios.ptx", 1 << 20).value();
  run_folder::Settings settings;
  run_folder::RunStats run_stats{""};
  Registry registry{api, settings};
  Waiters waiters{api};
  std::vector<CUcontext> gone;
  KernelTable table{api,       settings, registry,
                    run_stats, nullptr,  {[] {}, [this](CUcontext which) { gone.push_back(which); }}};
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  Launch launch;
};

TEST_F(Companions, AFailedLoadIsRetried) { expect_retry_after_failure_of<&Driver::cuModuleLoadDataEx>(); }
TEST_F(Companions, AFailedLookUpIsRetried) { expect_retry_after_failure_of<&Driver::cuModuleGetFunction>(); }
TEST_F(Companions, AFailedBindingIsRetried) {
  expect_retry_after_failure_of<&Driver::cuModuleGetGlobal_v2>();
}

// The CPU device runs `churn` from PTX, while the runtime is told that a GPU runs it from this cubin.
struct MachineCodeRoutes : Companions {
  void pose(const std::string& body) {
    const auto folder = platform::TemporaryFolder::create().value();
    const std::string path = folder.path_of("k");
    ASSERT_TRUE(platform::write_file_atomically(path,
                                                ".version 8.0\n.target sm_90\n.address_size 64\n"
                                                ".visible .entry churn(.param .u64 out) { .reg .pred %p; "
                                                ".reg .b32 %a; .reg .b64 %at; ld.param.u64 %at, [out];" +
                                                    body + "ret; }"));
    ASSERT_EQ(
        platform::run_and_capture({{LONGHAUL_PTXAS, "-arch=sm_90", path, "-o", path + ".cubin"}}).value().err,
        "");
    registry.add_module(
        module, context,
        {image::image_in(platform::read_file(path + ".cubin", 1 << 20).value()).map(image::copy_of)});
    registry.add_function(launch.function, module, "churn");
    kernel()->original.context()->target = {.sm = 90};
  }

  // Returns the reason why the launch is not sliced, or "whole".
  std::string route_of(std::array<std::uint32_t, 3> grid, bool strict = false) {
    launch.grid = grid;
    const Route route =
        Launcher::route(*kernel(), launch, {.strict = strict, .may_run_whole = true, .waiters = &waiters});
    return route.method == Method::Whole ? "whole" : route.stats->refusal().value().code;
  }
};

// There is no self-test beside this program, so a launch that would be gated is refused for that.
TEST_F(MachineCodeRoutes, OnlyALaunchThatIsShortOrCannotBeCutRunsAsTheOriginal) {
  pose("st.global.u32 [%at], 1;");
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(route_of({1000, 1, 1}), "whole");
    EXPECT_EQ(route_of({1 << 30, 1, 1}), "gate-test-failed");
  }
  pose(
      "again: ld.global.u64 %at, [%at]; setp.ne.u64 %p, %at, 0; @%p bra again; mov.u32 %a, %nclusterid.x; "
      "st.global.u32 [%at], %a;");
  EXPECT_EQ(route_of({2, 1, 1}, true), "gate-test-failed");
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(route_of({2, 1, 1}), "no-ptx");
    EXPECT_EQ(route_of({1000, 1, 1}), "gate-test-failed");
  }
  EXPECT_EQ(route_of({2, 1, 1}, true), "gate-test-failed");
  EXPECT_EQ(route_of({1 << 30, 1, 1}), "grid-too-large");
  launch.cooperative = true;
  EXPECT_EQ(route_of({2, 1, 1}, true), "no-ptx");
}

struct CostRoutes : Companions {
  CostRoutes() { load(""); }

  // Makes `churn` a loop of as many rounds as its argument says, with `before` and `after` around it.
  void load(const std::string& before, const std::string& after = "") {
    source =
        ".version 8.0\n.target sm_90\n.address_size 64\n.global .f32 x;\n"
        ".visible .entry churn(.param .u32 rounds) { .reg .pred %p; .reg .b32 %i, %n; .reg .f32 %a, %b;"
        "ld.param.u32 %n, [rounds]; mov.u32 %i, 0;" +
        before + "again: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra again;" + after + "ret; }";
    EXPECT_EQ(api.cuModuleLoadData(&module, source.c_str()), CUDA_SUCCESS);
    EXPECT_EQ(api.cuModuleGetFunction(&launch.function, module, "churn"), CUDA_SUCCESS);
    registry.add_module(module, context, {image::image_at(source.c_str()).map(image::copy_of)});
    registry.add_function(launch.function, module, "churn");
    launch.block = {32, 1, 1};
  }

  Method method_for(std::int32_t rounds, std::uint32_t blocks = 1, bool may_run_whole = true) {
    void* argument = &rounds;
    launch.arguments = &argument;
    launch.grid = {blocks, 1, 1};
    return Launcher::route(*kernel(), launch, {.may_run_whole = may_run_whole, .waiters = &waiters}).method;
  }

  std::string source;
};

TEST_F(CostRoutes, TheArgumentsAndTheGridOfEachLaunchDecide) {
  const Spy<&Driver::cuModuleLoadDataEx> loads(api);
  EXPECT_EQ(method_for(100), Method::Whole);
  EXPECT_EQ(method_for(10, 100), Method::Whole);
  EXPECT_EQ(loads.calls, 0);
  EXPECT_EQ(method_for(1 << 30), Method::Threads);
  EXPECT_EQ(method_for(-1), Method::Threads);
  EXPECT_EQ(method_for(100), Method::Whole);
  EXPECT_EQ(method_for(100, 1 << 20), Method::Threads);
  EXPECT_EQ(method_for(100, 1, false), Method::Threads);
}

TEST_F(CostRoutes, ARewriteThatRunsOutOfTimeForItsTrialsCanBeFinishedLater) {
  const auto folder = platform::TemporaryFolder::create().value();
  load("ld.global.f32 %a, [x]; mul.f32 %b, %a, %a;",
       "ld.global.f32 %a, [x]; add.f32 %b, %b, %a; st.global.f32 [x], %b;");
  // No cache has trials under this name.
  kernel()->original.context()->compiler = folder.path();
  // This compiler gives its input back, so every product seems to be fused.
  static std::string compiled;
  static int trials = 0;
  api.cuLinkCreate_v2 = [](unsigned, CUjit_option*, void**, CUlinkState*) { return CUDA_SUCCESS; };
  api.cuLinkDestroy = [](CUlinkState) { return CUDA_SUCCESS; };
  api.cuLinkAddData_v2 = [](CUlinkState, CUjitInputType, void* input, std::size_t size, const char*, unsigned,
                            CUjit_option*, void**) {
    compiled.assign(static_cast<const char*>(input), size);
    return CUDA_SUCCESS;
  };
  api.cuLinkComplete = [](CUlinkState, void** code, std::size_t* size) {
    *code = compiled.data();
    *size = compiled.size();
    ++trials;
    return CUDA_SUCCESS;
  };
  ASSERT_TRUE(kernel()->original.accepts(launch));
  CompanionCache& companions = kernel()->companions;
  EXPECT_FALSE(companions.rewrites_within(Duration::zero()));
  EXPECT_FALSE(companions.rewrites_within(std::chrono::hours(1)));
  EXPECT_EQ(std::exchange(trials, 0), 2);
  EXPECT_TRUE(companions.plain_form(false));
  EXPECT_EQ(std::exchange(trials, 0), 2) << "the unchanged kernel, and the one trial that was left";
  EXPECT_TRUE(companions.rewrites_within(Duration::zero()));
}

// There is no self-test beside this program, so the gate cannot be used.
TEST_F(CostRoutes, ShortBlocksSuspendTheirThreadsIfTheyCannotBeGated) {
  const auto folder = platform::TemporaryFolder::create().value();
  const std::string path = folder.path_of("k");
  ASSERT_TRUE(platform::write_file_atomically(path, source));
  // With line information the cubin holds its PTX.
  const platform::Command ptxas = {{LONGHAUL_PTXAS, "-arch=sm_90", "-lineinfo", path, "-o", path + ".cubin"}};
  ASSERT_EQ(platform::run_and_capture(ptxas).value().status.code, 0);
  registry.add_module(
      module, context,
      {image::image_in(platform::read_file(path + ".cubin", 1 << 20).value()).map(image::copy_of)});
  registry.add_function(launch.function, module, "churn");
  kernel()->original.context()->target = {.sm = 90};
  EXPECT_EQ(method_for(1 << 30, 1 << 20), Method::Threads);
  EXPECT_TRUE(kernel()->may_gate_by_choice);
  EXPECT_EQ(method_for(2, 1 << 20), Method::Threads);
  EXPECT_FALSE(kernel()->may_gate_by_choice);
}

TEST_F(CostRoutes, ABoundThatHasFailedIsNotUsedAgain) {
  EXPECT_EQ(method_for(100), Method::Whole);
  kernel()->original.stats(nullptr).distrust_bound();
  EXPECT_EQ(method_for(100), Method::Threads);
}

TEST_F(Companions, AHeldLaunchLeavesTheProgramInControlOfAKernelsSharedMemory) {
  constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  CUlibrary library = nullptr;
  CUkernel shared = nullptr;
  CUfunction function = nullptr;
  ASSERT_EQ(api.cuLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            CUDA_SUCCESS);
  ASSERT_EQ(api.cuLibraryGetKernel(&shared, library, "churn"), CUDA_SUCCESS);
  ASSERT_EQ(api.cuKernelGetFunction(&function, shared), CUDA_SUCCESS);
  registry.add_library(library, {image::image_at(text.c_str())});
  registry.add_kernel(shared, library, "churn");
  registry.add_function_of_kernel(function, shared, context);
  const auto limit = [&] {
    int bytes = 0;
    EXPECT_EQ(api.cuFuncGetAttribute(&bytes, kLimit, function), CUDA_SUCCESS);
    return bytes;
  };
  const auto hold_launch = [&](CUfunction handle) {
    OriginalKernel& original = table.find(context, handle).value()->original;
    original.note_local_memory();
    return original.launch_with_room(
        5000, [&] { return limit() >= 5000 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; });
  };
  int bytes = 0;
  for (CUfunction handle : {reinterpret_cast<CUfunction>(shared), function, function}) {
    ASSERT_EQ(api.cuKernelSetAttribute(kLimit, bytes += 100, shared, 0), CUDA_SUCCESS);
    EXPECT_EQ(hold_launch(handle), CUDA_SUCCESS);
    EXPECT_EQ(limit(), bytes);
  }
  ASSERT_EQ(api.cuFuncSetAttribute(function, kLimit, 64), CUDA_SUCCESS);
  EXPECT_EQ(hold_launch(function), CUDA_SUCCESS);
  EXPECT_EQ(limit(), 64);
}

TEST_F(Companions, RejectedCodeIsNotCompiledAgain) {
  const Spy<&Driver::cuModuleLoadDataEx> loads(api, CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(route().stats->refusal().value().code, "jit-failed");
  loads.calls = 0;
  EXPECT_EQ(route().method, Method::Unsliced);
  EXPECT_EQ(loads.calls, 0);
}

TEST_F(Companions, NothingOutlastsTheirModule) {
  kernel()->original.context()->load_fill_kernel();
  const Spy<&Driver::cuModuleLoadDataEx> loads(api);
  const Spy<&Driver::cuModuleUnload> unloads(api);
  const Spy<&Driver::cuMemHostAlloc> workspaces(api, CUDA_ERROR_OUT_OF_MEMORY);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(route().method, Method::Unsliced);
  EXPECT_EQ(loads.calls, 1);
  workspaces.error = CUDA_SUCCESS;
  EXPECT_EQ(route().method, Method::Threads);

  const std::weak_ptr<Kernel> known = kernel();
  const std::weak_ptr<Module> code = registry.find(module);
  EXPECT_EQ(unload(), CUDA_SUCCESS);
  EXPECT_EQ(unloads.calls, loads.calls);
  EXPECT_TRUE(known.expired() && code.expired());
}

TEST_F(Companions, AKernelWhoseCodeIsUnknownGoesWithItsModule) {
  ASSERT_EQ(api.cuModuleLoadData(&module, text.c_str()), CUDA_SUCCESS);
  ASSERT_EQ(api.cuModuleGetFunction(&launch.function, module, "churn"), CUDA_SUCCESS);
  registry.add_function(launch.function, module, "churn");
  const std::weak_ptr<const Identity> identity = kernel()->original.identity();
  EXPECT_EQ(route().method, Method::Unsliced);
  EXPECT_EQ(unload(), CUDA_SUCCESS);
  EXPECT_TRUE(identity.expired());
}

TEST_F(Companions, AResetIsNoticedWithoutALaunch) {
  EXPECT_EQ(table.known_context(context), nullptr);
  const std::shared_ptr<Context> known = kernel()->original.context();
  EXPECT_EQ(table.known_context(context), known);
  ASSERT_EQ(api.cuDevicePrimaryCtxReset_v2(0), CUDA_SUCCESS);
  start();
  EXPECT_EQ(table.known_context(context), nullptr);
  EXPECT_EQ(gone, std::vector{context});
}

// A program that only links the library has no hooks.
TEST_F(Companions, OnlyTheProgramsStackLimitCountsAsNative) {
  StackLimit stack(api);
  stack.fit_companion(2048);
  EXPECT_EQ(stack.native_bytes(), 1024U);
  ASSERT_EQ(api.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 2048), CUDA_SUCCESS);
  EXPECT_EQ(stack.native_bytes(), 2048U);
  stack.fit_companion(4096);
  stack.on_kernel(3000);
  EXPECT_EQ(stack.native_bytes(), 3000U);

  std::size_t limit = 0;
  EXPECT_TRUE(stack.fits(4096) && stack.shrink());
  EXPECT_FALSE(stack.fits(4096) || stack.shrink());
  ASSERT_EQ(api.cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE), CUDA_SUCCESS);
  EXPECT_EQ(limit, 3008U);
}

TEST_F(Companions, SlicesKeepTheLaunchsPriority) {
  static std::vector<CUlaunchAttribute> seen;
  api.cuLaunchKernelEx = [](const CUlaunchConfig* config, CUfunction, void**, void**) {
    seen.assign(config->attrs, config->attrs + config->numAttrs);
    return CUDA_SUCCESS;
  };
  const CUlaunchAttribute attributes[] = {
      {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}},
      {.id = CU_LAUNCH_ATTRIBUTE_PRIORITY, .value = {.priority = -1}}};
  std::uint64_t zero = 0;
  void* arguments[] = {&zero, &zero};
  launch.arguments = arguments;
  launch.take_attributes(attributes);
  Route chosen = route();
  SavedLaunch saved = chosen.save(launch).value();
  const std::shared_ptr<Context> known = kernel()->original.context();
  const std::unique_ptr<Slicer> slicer = chosen.take_slicer(*known, saved);
  StandInPool stand_ins(api);
  DeviceStream stream(api, stand_ins, {.context = context});
  ASSERT_TRUE(stream.reserve(known, slicer->state_bytes()));
  slicer->begin(stream, Slicer::FirstSlice::Alone, {});
  ASSERT_TRUE(slicer->launch_slice(run_folder::kDefaultSlice));
  ASSERT_EQ(api.cuCtxSynchronize(), CUDA_SUCCESS);
  ASSERT_EQ(seen.size(), 1U);
  EXPECT_EQ(seen[0].id, CU_LAUNCH_ATTRIBUTE_PRIORITY);
  EXPECT_EQ(seen[0].value.priority, -1);
}

}  // namespace
}  // namespace longhaul::runtime
