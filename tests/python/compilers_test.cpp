// Code that is compiled while the program runs, with the toolkit's own NVRTC and nvJitLink.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "image/cubin.h"
#include "platform/file.h"
#include "platform/set_environment.h"
#include "python/fixture.h"
#include "runtime/device/jit_options.h"
#include "runtime/modules/compiler_options.h"
#include "runtime/modules/link_records.h"
#include "runtime/modules/module.h"
#include "store/origins.h"

namespace longhaul {
namespace {

using testing::HasSubstr;

constexpr std::string_view kEmptyKernel =
    ".version 8.5\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n";

TEST_F(Compilers, EveryRouteToACubinIsSlicedInALaterRun) {
  for (const Words& how :
       {Words{"local", "dlsym", "nvrtc"}, Words{"deep", "linked", "ptx"}, Words{"global", "linked", "cubin"},
        Words{"deep", "dlsym", "lto"}, Words{"global", "linked", "lto+ptx"}}) {
    SCOPED_TRACE(how.back());
    platform::set_environment("LONGHAUL_CACHE_DIR", folder_.path_of(how.back()));
    const std::string native = compile(how, {}, false);
    ASSERT_FALSE(ptx_of(native));
    EXPECT_THAT(ptx_of(native).error().cure, HasSubstr("empty that cache"));
    EXPECT_TRUE(compile(how) == native) << "the hooks changed the cubin";
    EXPECT_EQ(ptx_of(native).value().linked, how.back() != "nvrtc" && how.back() != "lto");
    expect_sliced();
  }
}

TEST_F(Compilers, TheRecordedPtxAndOptionsGiveTheSameMachineCode) {
  std::string previous;
  for (const auto& [route, option] : {std::pair("nvrtc", "--ptxas-options=--fmad=false"),
                                      {"nvrtc", "--use_fast_math"},
                                      {"lto", "-fma=0"},
                                      {"lto", "-O0"}}) {
    SCOPED_TRACE(option);
    const std::string cubin = compile({"local", "linked", route}, {option});
    const image::SelectedPtx ptx = ptx_of(cubin).value();
    EXPECT_TRUE(image::has_same_code(cubin, assemble(ptx.text, ptx.options.text)));
    EXPECT_FALSE(image::has_same_code(cubin, previous));
    previous = cubin;
  }
}

TEST_F(Compilers, ALinksOptionsApplyOnlyToWhatItCompiles) {
  const auto fuses = [&](const char* route) {
    return ptx_of(compile({"local", "dlsym", route}, {"-Xptxas=--fmad=false"}))
        .value()
        .options.fuse_multiply_add;
  };
  EXPECT_FALSE(fuses("ptx"));
  EXPECT_TRUE(fuses("cubin"));
}

TEST_F(Compilers, OptimisedCodeWithoutCertainPtxIsRefusedWithACure) {
  const std::string cubin = compile({"local", "dlsym", "lto+cubin"});
  EXPECT_EQ(ptx_of(cubin).error().code, "link-time-optimised");
  EXPECT_EQ(ptx_of(cubin).error().cure, "give the linker only LTO-IR and PTX");

  const std::string twin = assemble(kEmptyKernel, "-lineinfo");
  EXPECT_THAT(runtime::origin_of_optimised({}, cubin, twin).obstacle.value().reason, HasSubstr("other code"));
}

// As the hooks of cuLink* record it. The CPU device has no linker.
TEST_F(Compilers, TheDriversLinkerStandsForItsInputs) {
  const std::string head = ".version 7.4\n.target sm_70\n.address_size 64\n";
  const std::string options =
      runtime::JitOptions{.max_registers = 40, .optimization_level = 1}.assembler_text();
  runtime::LinkRecord link = {
      {"-Xptxas=" + options},
      {{.bytes = head + ".extern .func helper();\n.visible .entry outer() { call helper, (); ret; }" + '\0'},
       {.bytes = head + ".visible .func helper() { ret; }"},
       {.bytes = "!<arch>\n"}}};
  const std::string cubin = assemble(kEmptyKernel, "");
  const auto load = [&] {
    store::record_origin(cubin, runtime::origin_of_inputs(link, cubin));
    // The options of the load change nothing in a cubin.
    return runtime::Module(CUlibrary{}, {image::image_in(cubin), {.optimization_level = 0}});
  };
  runtime::Module linked = load();
  runtime::ModulePtx* ptx = linked.ptx_for({.sm = 90}).value();
  EXPECT_EQ(ptx->jit_options().max_registers, 40U);
  EXPECT_EQ(ptx->jit_options().optimization_level, 1U);
  EXPECT_TRUE(ptx->rewritten("outer", {}));
  EXPECT_EQ(ptx->rewritten("helper", {}).error().code, "no-ptx");

  link.inputs.push_back({.bytes = "garbage"});
  EXPECT_EQ(runtime::origin_of_inputs(link, cubin).obstacle.value().code, "no-ptx");
  EXPECT_TRUE(load().ptx_for({.sm = 90})) << "the same cubin still has its first origin";
}

TEST_F(Compilers, ACubinIsKnownWithPaddingOrWithoutItsLastZero) {
  const std::string cubin = compile({"local", "dlsym", "nvrtc"}, {"-rdc=true"});
  ASSERT_EQ(cubin.back(), '\0');
  const std::string trimmed = cubin.substr(0, cubin.size() - 1);
  EXPECT_TRUE(store::find_origin(cubin + "padding").value().relocatable);
  EXPECT_EQ(runtime::origin_of_inputs({.inputs = {{.bytes = trimmed}}}, cubin).files.size(), 1U);
}

TEST_F(Compilers, AnOriginSurvivesACacheThatCannotBeWritten) {
  platform::set_environment("LONGHAUL_CACHE_DIR", "/dev/null/cache");
  EXPECT_FALSE(store::find_origin("a cubin"));
  store::record_origin("a cubin", {{{"its PTX", "-O1"}}});
  EXPECT_EQ(store::find_origin("a cubin").value().files.at(0).options, "-O1");
  for (const std::string_view damaged : {std::string_view(), std::string_view("whole\0PTX\0", 10)})
    EXPECT_FALSE(image::parse_origin(damaged));
}

TEST(CompilerOptions, APtxVersionIsLoweredToTheDrivers) {
  const auto select = [](std::uint32_t newest) {
    return image::select_assembled_ptx(kEmptyKernel, "", {.sm = 90, .ptx_version = newest});
  };
  EXPECT_THAT(select(90).value().text, testing::StartsWith(".version 8.5\n"));
  EXPECT_THAT(select(82).value().text, testing::StartsWith(".version 8.2\n"));
  EXPECT_THAT(select(78).value().text, testing::StartsWith(".version 7.8\n"));
}

TEST(CompilerOptions, EverySpellingReachesPtxas) {
  const auto fuses = [](const Words& options) {
    return image::parse_assembler_options(runtime::assembler_options_for(options)).fuse_multiply_add;
  };
  for (const Words& options :
       {Words{"--fmad=false"}, Words{"-fmad", "false"}, Words{"-G"}, Words{"-g"}, Words{"-O0"},
        Words{"-Xptxas", "-O0"}, Words{"--ptxas-options=-v,--fmad=false"}, Words{"-Xptxas -O0"},
        Words{"-Ofc=max"}}) {
    EXPECT_FALSE(fuses(options)) << options[0];
  }
  EXPECT_TRUE(fuses({"-arch=sm_90", "-DG", "--fmad=true", "-O3", "-lineinfo", "-Ofc=min", "", "-Xptxas"}));
}

class RunVariables : public Compilers {
 protected:
  platform::CapturedRun show(const std::string& variable, const std::string& name,
                             const std::optional<std::string>& value) {
    platform::Command command = {{kLonghaul, "run", "--device", "cpu", "--"}};
    command.arguments.insert(command.arguments.end(), program_.begin(), program_.end());
    command.arguments.push_back(variable);
    for (const char* other : {"CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "PYCUDA_CACHE_DIR", "WARP_CACHE_PATH",
                              "TORCH_EXTENSIONS_DIR", "TORCH_CUDA_ARCH_LIST"})
      command.environment[other] = std::nullopt;
    command.environment[name] = value;
    return platform::run_and_capture(command).value();
  }

  Words program_ = {"sh", "-c", R"(printenv "$1")", "/usr/bin/python3"};
};

TEST_F(RunVariables, TheUsersValuesAreReplacedOnlyForPython) {
  const std::string launcher = folder_.path_of("launcher");
  ASSERT_TRUE(platform::write_file_atomically(
      launcher, "#!/usr/bin/env python3\nimport os, sys\nprint(os.getenv(sys.argv[1]))\n"));
  ASSERT_TRUE(platform::run_and_capture({{"chmod", "+x", launcher}}));
  program_ = {launcher};
  EXPECT_EQ(show("TORCH_CUDA_ARCH_LIST", "TORCH_CUDA_ARCH_LIST", "9.0").out, "9.0+PTX\n");

  program_ = {"printenv"};
  for (const char* variable : {"TORCH_CUDA_ARCH_LIST", "CUPY_CACHE_DIR"}) {
    const auto run = show(variable, variable, "9.0");
    EXPECT_EQ(run.out, "9.0\n");
    EXPECT_THAT(run.err, testing::Not(HasSubstr(variable)));
  }
  EXPECT_EQ(show("CUPY_CACHE_DIR", "CUPY_CACHE_DIR", std::nullopt).out, folder_.path_of("cache/cupy\n"));
}

TEST_F(RunVariables, FrameworksGetCachesOfTheirOwnAndTheUserIsToldOfAChange) {
  for (const auto& [variable, name] : {std::pair("CUPY_CACHE_DIR", "cupy"),
                                       {"NUMBA_CACHE_DIR", "numba"},
                                       {"PYCUDA_CACHE_DIR", "pycuda"},
                                       {"WARP_CACHE_PATH", "warp"}}) {
    const std::string ours = folder_.path_of("cache/") + name;
    for (const auto& chosen : std::vector<std::optional<std::string>>{std::nullopt, ours, "/mine"}) {
      const auto run = show(variable, variable, chosen);
      EXPECT_EQ(run.out, ours + "\n");
      EXPECT_EQ(run.err.find(variable) != std::string::npos, chosen == "/mine") << run.err;
    }
    EXPECT_EQ(show(variable, "LONGHAUL_CACHE_DIR", "/dev/null/cache").out, "");
  }
}

TEST_F(RunVariables, JaxGetsACacheOnlyInPlaceOfTheUsers) {
  const std::string variable = "JAX_COMPILATION_CACHE_DIR";
  EXPECT_EQ(show(variable, variable, std::nullopt).out, "");
  EXPECT_EQ(show(variable, variable, "/mine").out, folder_.path_of("cache/jax\n"));
}

TEST_F(RunVariables, PyTorchTargetsGainPtxUnlessThatChangesWhatAGpuRuns) {
  const std::string variable = "TORCH_CUDA_ARCH_LIST";
  for (const auto& [chosen, given] : {std::pair<std::string, std::string>("9.0", "9.0+PTX"),
                                      {"8.6 9.0a;12.0+PTX", "8.6+PTX;9.0a+PTX;12.0+PTX"},
                                      {"7.5+PTX 9.0", "7.5+PTX 9.0"},
                                      {"8.0;Hopper", "8.0;Hopper"},
                                      {"9.", "9."},
                                      {"", ""}}) {
    const auto run = show(variable, variable, chosen);
    EXPECT_EQ(run.out, given + "\n");
    EXPECT_EQ(run.err.find(variable) != std::string::npos, chosen != given) << run.err;
    EXPECT_EQ(show("TORCH_EXTENSIONS_DIR", variable, chosen).out,
              chosen != given ? folder_.path_of("cache/torch\n") : "");
  }
}

}  // namespace
}  // namespace longhaul
