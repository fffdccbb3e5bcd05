// Tests the parts of the runtime that no program can reach on the CPU device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "driver/context_id.h"
#include "platform/file.h"
#include "platform/temporary_folder.h"
#include "run_folder/report.h"
#include "runtime/device/workspace.h"
#include "runtime/kernels/launch.h"
#include "runtime/modules/registry.h"

namespace longhaul::runtime {
namespace {

using testing::HasSubstr;

ModuleSource source_of(std::string_view text) { return {image::image_in(text).map(image::copy_of)}; }

class OnCpuDriver : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(::cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(api_.cuCtxCreate_v2(&context_, 0, 0), CUDA_SUCCESS);
  }
  void TearDown() override { EXPECT_EQ(api_.cuCtxDestroy_v2(context_), CUDA_SUCCESS); }

  const driver::Driver& api_ = *driver::Driver::load().value();
  CUcontext context_ = nullptr;
};

TEST_F(OnCpuDriver, HandlesFromNoHookedCallAreIdentified) {
  const std::string text = platform::read_file(LONGHAUL_BINARY_DIR "/tests/scenarios.ptx", 1 << 20).value();
  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction of_module = nullptr;
  CUfunction of_kernel = nullptr;
  ASSERT_EQ(api_.cuModuleLoadData(&module, text.c_str()), CUDA_SUCCESS);
  ASSERT_EQ(api_.cuLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            CUDA_SUCCESS);
  ASSERT_EQ(api_.cuModuleGetFunction(&of_module, module, "await"), CUDA_SUCCESS);
  ASSERT_EQ(api_.cuLibraryGetKernel(&kernel, library, "churn"), CUDA_SUCCESS);
  ASSERT_EQ(api_.cuKernelGetFunction(&of_kernel, kernel), CUDA_SUCCESS);

  const run_folder::Settings settings;
  const auto unseen = Registry(api_, settings).identify(of_module);
  EXPECT_EQ(unseen->name, "await");
  EXPECT_EQ(unseen->module, nullptr);

  Registry registry(api_, settings);
  registry.add_module(module, context_, source_of(text));
  registry.add_library(library, source_of(text));
  EXPECT_EQ(registry.identify(of_module)->module->context(), context_);
  for (CUfunction handle : {reinterpret_cast<CUfunction>(kernel), of_kernel}) {
    const auto identity = registry.identify(handle);
    ASSERT_TRUE(identity && identity->module);
    EXPECT_EQ(identity->name, "churn");
    EXPECT_EQ(identity->module->library(), library);
    EXPECT_EQ(identity->is_kernel, handle != of_kernel);
  }
  EXPECT_EQ(api_.cuLibraryUnload(library), CUDA_SUCCESS);
}

TEST_F(OnCpuDriver, AResetIsNoticedWithoutTheDriversContextIds) {
  driver::Driver old = api_;
  old.cuCtxGetId = [](CUcontext, unsigned long long*) { return CUDA_ERROR_NOT_SUPPORTED; };
  const auto id_of_primary = [&] {
    CUcontext primary = nullptr;
    unsigned long long id = 0;
    EXPECT_EQ(old.cuDevicePrimaryCtxRetain(&primary, 0), CUDA_SUCCESS);
    EXPECT_EQ(driver::context_id(old, primary, id), CUDA_SUCCESS);
    return id;
  };
  const auto first = id_of_primary();
  EXPECT_EQ(id_of_primary(), first);
  ASSERT_EQ(old.cuDevicePrimaryCtxReset_v2(0), CUDA_SUCCESS);
  EXPECT_NE(id_of_primary(), first);
}

TEST(HostCode, NamesAKernelByAskingAboutEachInTheProgram) {
  // This is a fatbin with one entry of PTX, and the wrapper that points to it.
  static struct {
    std::uint64_t magic = 0x1'466243B1;
    const void* fatbin = &headers;
    std::uint64_t headers[10] = {0x10'0001'BA55ED50, 64 + 96, 0x40'0000'0001, 96, 0, 0x46'0007'0004};
    char ptx[96] = ".version 7.4\n.target sm_70\n.entry one() {}\n.entry two() {}\n";
  } embedded;
  HostCode code;
  EXPECT_STREQ(code.find_name(&embedded, {.sm = 87}, [](const std::string& name) { return name == "two"; }),
               "two");
  EXPECT_EQ(code.find_name(&embedded, {.sm = 87}, [](const std::string&) { return false; }), nullptr);
}

TEST_F(OnCpuDriver, ArenasAreReusedAndOutliveAFailedAllocation) {
  WorkspacePool pool(api_);
  const CUdeviceptr first = pool.acquire(100).value()->arena;
  auto held = pool.acquire(200).value();
  EXPECT_EQ(held->arena, first);
  EXPECT_NE(pool.acquire(200).value()->arena, first);
  EXPECT_THAT(pool.acquire(std::size_t{1} << 50).error().message, HasSubstr("OUT_OF_MEMORY"));
  EXPECT_GE(pool.acquire(3 << 20).value()->arena_bytes, 3U << 20);
  EXPECT_EQ(api_.cuMemsetD8_v2(held->arena, 0, 200), CUDA_SUCCESS);
  EXPECT_EQ(api_.cuCtxSynchronize(), CUDA_SUCCESS);
}

TEST(ModulePtx, AsksTheAssemblerAgainAfterAFailureAndForAnotherCompiler) {
  // The product is made before a loop and added after it.
  const std::string text = R"(.version 7.4
    .target sm_70
    .address_size 64
    .visible .entry k(.param .u64 p) {
      .reg .b64 %p; .reg .f32 %a, %b, %c; .reg .b32 %n; .reg .pred %more;
      ld.param.u64 %p, [p];
      ld.f32 %a, [%p];
      ld.f32 %b, [%p+4];
      mul.f32 %c, %a, %b;
    again:
      ld.volatile.u32 %n, [%p+8];
      setp.ne.u32 %more, %n, 0;
      @%more bra again;
      ld.f32 %a, [%p+12];
      add.f32 %c, %c, %a;
      st.f32 [%p], %c;
      ret;
    })";
  const auto folder = platform::TemporaryFolder::create().value();
  ModulePtx ptx({.text = text}, {}, store::Cache(folder.path()));
  bool asked = false;
  const auto rewrites = [&](const std::optional<std::string>& answer, const char* compiler) {
    asked = false;
    const auto assemble = [&](const std::string&) { return asked = true, answer; };
    return ptx.rewritten("k", {.assemble = assemble}, compiler).has_value();
  };
  EXPECT_FALSE(rewrites(std::nullopt, "old"));
  EXPECT_TRUE(rewrites("code", "old") && asked);
  EXPECT_TRUE(rewrites("code", "old") && !asked);
  EXPECT_TRUE(rewrites("code", "new") && asked);

  // Another variant compiles only the unchanged kernel, unless that shows that the compiler is another.
  const auto trials = [&](std::uint32_t registers, const char* code) {
    int count = 0;
    const auto assemble = [&](const std::string&) { return ++count, std::optional<std::string>(code); };
    EXPECT_TRUE(ptx.rewritten("k", {.max_registers = registers, .assemble = assemble}, "new"));
    return count;
  };
  EXPECT_EQ(trials(40, "code"), 1);
  EXPECT_EQ(trials(48, "updated code"), 2);
}

TEST(Launch, AnAttributeThatCannotBeHonouredIsAnObstacle) {
  const struct {
    int id;
    int value;
    std::string_view code;
  } cases[] = {{CU_LAUNCH_ATTRIBUTE_PRIORITY, -1, ""},
               {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1, ""},
               {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 2, ""},
               {11, 2, "cluster-launch"},  // This is the preferred size of cluster.
               {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 0, ""},
               {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 1, ""},
               {CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, 1, "launch-attribute"}};
  for (const auto& [id, value, code] : cases) {
    const CUlaunchAttribute attributes[] = {
        {.id = static_cast<CUlaunchAttributeID>(id), .value = {.priority = value}},
        {.id = CU_LAUNCH_ATTRIBUTE_IGNORE}};
    Launch launch;
    launch.take_attributes(attributes);
    EXPECT_EQ(launch.obstacle ? launch.obstacle->code : "", code) << id;
    EXPECT_EQ(launch.cluster.has_value(), id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    EXPECT_EQ(launch.cooperative, id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
  }
}

TEST(JitOptions, FollowTheOriginalsCompilation) {
  const auto from = [](const char* text) {
    return JitOptions::from_assembler(image::parse_assembler_options(text));
  };
  EXPECT_TRUE(from("").fuse_multiply_add);
  for (const char* text : {"--fmad false", "-O0", "--opt-level=0", "-g"})
    EXPECT_FALSE(from(text).fuse_multiply_add) << text;
  EXPECT_EQ(from("-v -O2").optimization_level, 2U);
  EXPECT_EQ(from("-dlcm=cg").cache_mode, std::uint32_t{CU_JIT_CACHE_OPTION_CG});

  const CUjit_option names[] = {CU_JIT_MAX_REGISTERS, CU_JIT_OPTIMIZATION_LEVEL};
  void* const values[] = {reinterpret_cast<void*>(48), nullptr};
  const JitOptions combined = JitOptions::from_call(2, names, values).combined_with(from("-maxrregcount 64"));
  EXPECT_EQ(combined.max_registers, 48U);
  EXPECT_FALSE(combined.fuse_multiply_add);
}

TEST(Report, MergesProcessesAndExplainsOverruns) {
  const auto folder = platform::TemporaryFolder::create().value();
  run_folder::RunStats parent(folder.path());
  run_folder::RunStats child(folder.path());
  for (run_folder::RunStats* run_stats : {&parent, &child}) {
    run_folder::KernelStats& stats = run_stats->row("_Z1fPi", nullptr);
    stats.count_launch(run_folder::SlicingMethod::Threads);
    stats.on_slice({.time = std::chrono::milliseconds(run_stats == &parent ? 70 : 2),
                    .suspensions = 3,
                    .state_bytes = 300 << 20,
                    .overran = run_stats == &parent});
  }
  parent.row("odd\"\xff", nullptr).count_whole_launch();
  child.row("odd\"\xff", &slicing::reasons::kCluster).count_whole_launch();
  child.row("never_launched", nullptr);

  const run_folder::StatsContents contents = run_folder::read_stats(folder.path()).value();
  const auto kernels = nlohmann::json::parse(run_folder::render_report(contents.rows)).at("kernels");
  ASSERT_EQ(kernels.size(), 2U);
  EXPECT_EQ(kernels[0], nlohmann::json::parse(R"json({"name": "f(int*)", "sliced": true,
    "method": "threads", "reason": null,
    "launches": 2, "slices": 2, "suspensions": 6, "longest_slice_ms": 70, "total_ms": 72, "symbol": "_Z1fPi",
    "reason_code": null, "cure": null,
    "note": "1 of 2 slices overran, while moving up to 300 MiB of saved state"})json"));
  EXPECT_EQ(kernels[1].at("sliced"), false);
  EXPECT_EQ(kernels[1].at("reason_code"), "cluster-launch");
  EXPECT_EQ(kernels[1].at("launches"), 2);
}

TEST(Report, GivesEachKernelsMethod) {
  const slicing::Refusal refusal = slicing::reasons::kCluster.because("").value();
  const std::vector<run_folder::StatsRow> rows = {
      {.symbol = "both", .counts = {.launches = 2, .thread_jobs = 1, .block_jobs = 1}},
      {.symbol = "gated",
       .counts = {.launches = 1, .block_jobs = 1, .slices = 5, .overruns = 2, .long_blocks = 2}},
      {.symbol = "gated", .refusal = refusal, .counts = {.launches = 1, .slices = 1}},
      {.symbol = "short", .counts = {.launches = 1}},
      {.symbol = "mixed", .counts = {.launches = 1}},
      {.symbol = "mixed", .refusal = refusal, .counts = {.launches = 1}}};
  const auto kernels = nlohmann::json::parse(run_folder::render_report(rows)).at("kernels");
  nlohmann::json methods;
  for (const auto& kernel : kernels) methods.push_back(kernel.at("method"));
  EXPECT_EQ(methods.dump(), R"(["threads","blocks","whole",null])");
  EXPECT_EQ(kernels[1].at("note"),
            "in 2 of 6 slices a single block outlasted the slice, and a block cannot be cut");
}

}  // namespace
}  // namespace longhaul::runtime
