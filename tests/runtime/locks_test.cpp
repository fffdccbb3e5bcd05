// The order of the runtime's locks, on the CPU device. Each test makes one interleaving that could deadlock.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "runtime/runtime.h"

namespace longhaul::runtime {
namespace {

constexpr std::chrono::seconds kDeadlock{30};

// The kernel reads %gridid, so it cannot be sliced.
constexpr const char* kUnsliceablePtx = R"(
.version 7.4
.target sm_70
.address_size 64
.visible .global .u64 seen;
.visible .entry stubborn() {
  .reg .b64 %grid;
  mov.u64 %grid, %gridid;
  st.volatile.global.u64 [seen], %grid;
  ret;
}
)";

// Calls `body` on this thread. A deadlock cannot be undone, so it ends the process.
void expect_to_end(const std::function<void()>& body) {
  std::promise<void> ended;
  const std::jthread watchdog([end = ended.get_future()] {
    if (end.wait_for(kDeadlock) == std::future_status::ready) return;
    ADD_FAILURE() << "deadlock";
    std::abort();
  });
  body();
  ended.set_value();
}

// The tests call the driver's own pointers, so the runtime learns only what they tell it.
struct LocksTest : testing::Test {
  LocksTest() { start(); }
  ~LocksTest() override {
    reset([] {});
  }

  void start() {
    EXPECT_EQ(api.cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    EXPECT_EQ(api.cuCtxSetCurrent(context), CUDA_SUCCESS);
    EXPECT_EQ(api.cuModuleLoadData(&module, kUnsliceablePtx), CUDA_SUCCESS);
    EXPECT_EQ(api.cuModuleGetFunction(&function, module, "stubborn"), CUDA_SUCCESS);
  }

  // Resets the device as the hook does. `meanwhile` runs just before the driver's call.
  void reset(const std::function<void()>& meanwhile) {
    const auto original = [&] {
      meanwhile();
      return api.cuDevicePrimaryCtxReset_v2(0);
    };
    EXPECT_EQ(runtime.release_context([&] { return context; }, original, [] { return true; }), CUDA_SUCCESS);
  }

  CUgraphExec instantiate() {
    const CUDA_KERNEL_NODE_PARAMS_v2 parameters = {function, 1, 1, 1, 1, 1, 1};
    OwnedGraph graph;
    CUgraphNode node = nullptr;
    CUgraphExec executable = nullptr;
    EXPECT_EQ(graph.create(api, api.cuGraphCreate, 0U), CUDA_SUCCESS);
    EXPECT_EQ(api.cuGraphAddKernelNode_v2(&node, graph.get(), nullptr, 0, &parameters), CUDA_SUCCESS);
    EXPECT_EQ(api.cuGraphInstantiateWithFlags(&executable, graph.get(), 0), CUDA_SUCCESS);
    runtime.graphs().instantiated(executable, graph.get());
    return executable;
  }

  CUresult launch(CUgraphExec executable) {
    return runtime.graph_launcher().launch(executable, Stream::describe(api, nullptr, false),
                                           [&] { return api.cuGraphLaunch(executable, nullptr); });
  }

  // This direct call makes the linker keep the CPU device, which the runtime then finds as its driver.
  const CUresult initialised = cuInit(0);
  Runtime& runtime = Runtime::instance();
  const driver::Driver& api = runtime.api();
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
};

TEST_F(LocksTest, AGraphLaunchMayBeTheFirstToNoticeAReset) {
  ASSERT_TRUE(runtime.kernels().find(context, function));
  ASSERT_EQ(api.cuDevicePrimaryCtxReset_v2(0), CUDA_SUCCESS);
  start();
  CUgraphExec executable = instantiate();
  expect_to_end([&] { EXPECT_EQ(launch(executable), CUDA_SUCCESS); });
  // The next launch must still be ordered behind this one.
  EXPECT_EQ(runtime.graphs().find(executable)->launched_in, context);
}

TEST_F(LocksTest, AContextIsReleasedWhileAGraphLaunchWaitsForTheTimer) {
  CUgraphExec executable = instantiate();
  ASSERT_EQ(launch(executable), CUDA_SUCCESS);
  const std::shared_ptr<Graph> graph = runtime.graphs().find(executable);
  std::promise<void> locked;
  std::thread launcher;
  expect_to_end([&] {
    reset([&] {
      launcher = std::thread([&] {
        const std::lock_guard lock(graph->mutex);
        locked.set_value();
        const auto paused = runtime.timer().pause();
      });
      locked.get_future().wait();
    });
    launcher.join();
  });
  EXPECT_EQ(graph->context_of_event(), nullptr);
  EXPECT_FALSE(graph->launched);
}

TEST_F(LocksTest, AContextIsReleasedWhileAJobOfTheLibraryWaitsForTheTimer) {
  Stream stream = {.context = context, .blocking = false, .of_library_jobs = true};
  ASSERT_EQ(api.cuStreamCreate(&stream.handle, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  std::atomic<bool> is_releasing = false;
  std::promise<void> claimed;
  const auto poll = [&](CUstream /*unused*/) {
    if (!is_releasing) return CUDA_ERROR_NOT_READY;
    claimed.set_value();
    const auto paused = runtime.timer().pause();
    return CUDA_SUCCESS;
  };
  ASSERT_EQ(runtime.scheduler().submit(stream, std::make_unique<Call>(poll)), CUDA_SUCCESS);
  expect_to_end([&] {
    reset([&] {
      is_releasing = true;
      claimed.get_future().wait();  // The background thread polls the queue.
    });
  });
  EXPECT_TRUE(runtime.scheduler().is_idle());
}

// At each call, another thread takes the kernel's lock, as one that held the checkpoints' lock might.
struct KernelLockingHooks : CheckpointHooks {
  void lock_kernel() {
    std::thread([this] { const auto lock = kernel->lock(); }).join();
    ++calls;
  }

  void on_kernel() override {}
  void on_unsliced(const OriginalKernel& /*kernel*/, const slicing::Reason& /*why*/) override {
    lock_kernel();
  }
  const SlicerCode* saved_code() override {
    lock_kernel();
    return nullptr;
  }
  void on_unreadable_code(const Error& /*cause*/) override {}
  bool wants_job() override { return false; }
  std::unique_ptr<SliceHooks> hooks_for_job(JobWatch& /*watch*/) override { return nullptr; }

  OriginalKernel* kernel = nullptr;
  int calls = 0;
};

TEST_F(LocksTest, CheckpointsAreNeverCalledUnderAKernelsLock) {
  runtime.registry().add_module(module, context, {image::image_at(kUnsliceablePtx)});
  runtime.registry().add_function(function, module, "stubborn");
  KernelLockingHooks hooks;
  KernelTable table(api, runtime.settings(), runtime.registry(), runtime.run_stats(), &hooks, {[] {}, {}});
  const std::shared_ptr<Kernel> kernel = table.find(context, function).value();
  hooks.kernel = &kernel->original;
  expect_to_end([&] { EXPECT_EQ(Launcher::route(*kernel, {function}, {}).method, Method::Unsliced); });
  EXPECT_EQ(hooks.calls, 2);
}

}  // namespace
}  // namespace longhaul::runtime
