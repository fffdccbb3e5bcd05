// Front ends that run ptxas, nvlink or nvcc as a child process, Warp, and the cure that each front end gets.
#include <filesystem>
#include <string>

#include "image/cubin.h"
#include "platform/paths.h"
#include "platform/shared_library.h"
#include "python/fixture.h"
#include "runtime/device/jit_options.h"
#include "runtime/modules/tool_run.h"

namespace longhaul {
namespace {

constexpr const char* kStaticNvrtc = LONGHAUL_BINARY_DIR "/tests/python/libstatic_nvrtc.so";

const std::string kPtxHead = ".version 8.0\n.target sm_90\n.address_size 64\n";
const std::string kNextDeclaration = ".func (.reg .u32 result) next(.reg .u32 state)";
const std::string kNextFunction =
    ".visible " + kNextDeclaration + " { mad.lo.u32 result, state, 1664525, 1013904223; ret; }\n";
// Whether its last product is fused depends on the options of ptxas.
const std::string kChurnKernel = R"(.visible .entry churn(.param .u64 out, .param .u32 steps) {
  .reg .u32 state, left; .reg .u64 at; .reg .f32 x, y; .reg .pred more;
  ld.param.u64 at, [out]; ld.param.u32 left, [steps]; mov.u32 state, 1;
again:
  call (state), next, (state);
  sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra again;
  cvt.rn.f32.u32 x, state; mul.f32 y, x, x; add.f32 y, y, x;
  st.u32 [at], state; st.f32 [at + 4], y;
  ret;
})";

class ChildTools : public Compilers {
 protected:
  ChildTools() {
    write("whole.ptx", kPtxHead + kNextFunction + kChurnKernel);
    write("kernel.ptx", kPtxHead + ".extern " + kNextDeclaration + ";\n" + kChurnKernel);
    write("next.ptx", kPtxHead + kNextFunction);
  }

  void write(const std::string& name, const std::string& bytes) {
    const std::string path = folder_.path_of(name);
    std::filesystem::create_directories(platform::parent_path(path));
    ASSERT_TRUE(platform::write_file_atomically(path, bytes, {.durable = false}));
  }

  // The script finds the toolkit on its PATH, and file_ in $out. Returns that file.
  std::string shell(const std::string& script, bool hooked = true) {
    const auto run = run_program({"sh", "-ec", R"(PATH=$0:$PATH out=$2; cd "$1"; )" + script,
                                  platform::parent_path(LONGHAUL_PTXAS), folder_.path(), file_},
                                 hooked);
    EXPECT_EQ(run.status.code, 0) << script << "\n" << run.err;
    return contents(file_);
  }

  // Returns the PTX that is found once the script has run under the hooks.
  image::SelectedPtx follow(const std::string& script) {
    forget_origins();
    const std::string native = shell(script, false);
    EXPECT_FALSE(store::find_origin(native));
    std::filesystem::remove(file_);
    EXPECT_TRUE(shell(script) == native) << "the hooks changed the cubin";
    EXPECT_TRUE(store::find_origin(native));
    return ptx_of(native).value();
  }

  void forget_origins() { platform::remove_folder(folder_.path_of("cache")); }
};

TEST_F(ChildTools, PtxasIsFollowedAsXlaAndJuliaRunIt) {
  for (const char* script : {R"(ptxas whole.ptx -o "$out" -arch=sm_90a --warn-on-spills)",
                             R"(ptxas --verbose --gpu-name sm_90 --output-file "$out" whole.ptx)",
                             R"(ptxas -m64 -arch sm_90 whole.ptx; mv elf.o "$out")"}) {
    SCOPED_TRACE(script);
    EXPECT_EQ(follow(script).text, contents(folder_.path_of("whole.ptx")));
    expect_sliced();
  }
}

TEST_F(ChildTools, NvccIsFollowedAsPyCudaRunsIt) {
  // nvcc runs ptxas in the same way for a .cu file, whose compilation would take a second.
  follow(R"(nvcc --cubin -arch sm_90 whole.ptx -o "$out")");
  expect_sliced();
}

TEST_F(ChildTools, TheRecordedOptionsGiveTheSameMachineCode) {
  using Options = runtime::JitOptions;
  const Options unoptimised = {.optimization_level = 0, .fuse_multiply_add = false};
  for (const auto& [given, expected] : {std::pair<std::string, Options>("", {}),
                                        {"--fmad=false", {.fuse_multiply_add = false}},
                                        {"-fmad true -fmad false", {.fuse_multiply_add = false}},
                                        {"-O0", unoptimised},
                                        {"-O3 --opt-level 0", unoptimised},
                                        {"-O0 -O=1", {.optimization_level = 1}},
                                        {"--device-debug", unoptimised},
                                        {"--maxrregcount=32 --def-load-cache cg",
                                         {.max_registers = 32, .cache_mode = CU_JIT_CACHE_OPTION_CG}}}) {
    SCOPED_TRACE(given);
    const image::SelectedPtx ptx = follow("ptxas -arch=sm_90 " + given + R"( whole.ptx -o "$out")");
    EXPECT_TRUE(image::has_same_code(contents(file_), assemble(ptx.text, ptx.options.text)));
    EXPECT_TRUE(Options::from_assembler(ptx.options) == expected) << ptx.options.text;
  }
}

TEST_F(ChildTools, NvlinkJoinsThePtxOfItsInputs) {
  const std::string assemble_both =
      "for name in kernel next; do ptxas -arch=sm_90 -c --fmad=false $name.ptx -o $name.cubin; done;";
  for (
      const char* link :
      {R"(nvlink -arch=sm_90 kernel.cubin next.cubin -o "$out")",
       R"(nvlink --extra-warnings --arch sm_90 --library-path . --library cudadevrt --output-file "$out" next.cubin kernel.cubin)"}) {
    SCOPED_TRACE(link);
    const image::SelectedPtx ptx = follow(assemble_both + link);
    EXPECT_TRUE(ptx.linked);
    EXPECT_FALSE(ptx.options.fuse_multiply_add);
    expect_sliced();
  }
}

TEST_F(ChildTools, NothingIsRecordedUnlessItIsCertain) {
  write("other.ptx", kPtxHead + ".visible .entry other() { ret; }");
  write("broken.ptx", kPtxHead + "broken");
  write("options", "-O0");
  write("edited.ptx", kPtxHead + ".visible .entry churn() { ret; }");
  for (
      const char* script : {
          // The output is left from an earlier run.
          R"(! ptxas -arch=sm_90 broken.ptx -o "$out")",
          R"(ptxas -arch=sm_90 other.ptx -o "$out" --version)",
          R"(ptxas -arch=compute_90 edited.ptx -o "$out")",
          R"(cp "$out" elf.o; ptxas -arch=compute_90 edited.ptx)",
          // A program that is not the tool has its name.
          R"(cp /bin/true ptxas; ./ptxas -arch=sm_90 other.ptx -o "$out")",
          // The companion would not get the option.
          R"(ptxas -arch=sm_90 -opt-fp-atomics whole.ptx -o "$out")",
          R"(ptxas -arch=sm_90 --Ofast-compile=max whole.ptx -o "$out")",
          R"(ptxas -arch=sm_90 -dlcm=cv whole.ptx -o "$out")",
          R"(ptxas -arch=sm_90 --options-file options whole.ptx -o "$out")",
          // The input is not what it was.
          R"(cp whole.ptx "$out"; ptxas -arch=sm_90 "$out" -o "$out")",
          R"(cat whole.ptx | ptxas -arch=sm_90 /dev/stdin -o "$out")",
          // The link has a library, or an input with no origin.
          R"(ptxas -arch=sm_90 -c whole.ptx -o a.cubin; ar r libown.a; nvlink -arch=sm_90 a.cubin -L . -l own -o "$out")",
          R"(ptxas -arch=sm_90 -c kernel.ptx -o a.cubin; nvlink -arch=sm_90 a.cubin unseen.cubin -o "$out")",
      }) {
    SCOPED_TRACE(script);
    shell(R"(ptxas -arch=sm_90 whole.ptx -o "$out"; ptxas -arch=sm_90 -c next.ptx -o unseen.cubin)", false);
    const std::string cubin = shell(script);
    EXPECT_TRUE(image::read_cubin(cubin));
    EXPECT_FALSE(store::find_origin(cubin));
  }
}

TEST_F(ChildTools, TheOutputMustBeNewAndHaveTheKernelsOfThePtx) {
  using runtime::ToolRun;
  const auto begin = [&] {
    return ToolRun::begin(runtime::Tool::Ptxas, Words{folder_.path_of("whole.ptx"), "-o", file_}).value();
  };
  const std::string right = assemble(contents(folder_.path_of("whole.ptx")), "");
  const auto error_with = [&](const std::string& before, const std::string& after) {
    write("the kernel.cubin", before);
    const ToolRun run = begin();
    if (after != before) write("the kernel.cubin", after);
    const auto recorded = run.record();
    return recorded ? "" : recorded.error().message;
  };
  EXPECT_THAT(error_with(right, right), testing::HasSubstr("did not write"));
  EXPECT_THAT(error_with("", assemble(kPtxHead + ".visible .entry other() { ret; }", "")),
              testing::HasSubstr("other kernels"));
  EXPECT_FALSE(store::find_origin(right));
  EXPECT_EQ(error_with("", right), "");
  EXPECT_TRUE(store::find_origin(right));
}

TEST_F(ChildTools, OnlyTheKernelsThatThePtxDefinesMustBeInTheCubin) {
  write("several.ptx", kPtxHead + R"(// .entry remark() {
.extern .entry elsewhere(.param .u32 x);
.entry hidden() .maxntid 32 .pragma "nounroll"; { ret; }
.visible .entry shown() { ret; })");
  follow(R"(ptxas -arch=sm_90 -c several.ptx -o "$out")");
}

TEST_F(ChildTools, OnlyTheToolsLoadTheRuntimeAndTheyRunWithoutIt) {
  const auto loads_runtime = [&](const std::string& name) {
    return shell("cp /bin/cat " + name + "; ./" + name + R"( /proc/self/maps /dev/null > "$out")")
               .find("longhaul_runtime") != std::string::npos;
  };
  write("alone/liblonghaul_interpose.so", contents(kInterposer));
  shell(
      R"(LD_PRELOAD=$(echo "$LD_PRELOAD" | sed "s|/[^: ]*/liblonghaul_interpose|$PWD/alone/liblonghaul_interpose|")
           ptxas -arch=sm_90 whole.ptx -o "$out")");
  EXPECT_FALSE(store::find_origin(contents(file_)));
  for (const char* name : {"nvlink", "ptxas", "ptxas-blackwell"}) EXPECT_TRUE(loads_runtime(name)) << name;
  for (const char* name : {"nvlink_bw_test", "ptxas2"}) EXPECT_FALSE(loads_runtime(name)) << name;
}

class StaticNvrtc : public ChildTools {
 protected:
  StaticNvrtc() {
    write("bin/warp.so", contents(kStaticNvrtc));
    declare("int four");
    shell(R"(ptxas -arch=sm_90 --fmad=false whole.ptx -o plain; cp plain "$out"
             ptxas -arch=sm_90 --fmad=false -lineinfo whole.ptx -o same
             ptxas -arch=sm_90 -lineinfo whole.ptx -o fused)",
          false);
  }

  void declare(const std::string& sixth) {
    write("native/warp.h",
          "WP_API size_t wp_cuda_compile_program(\n  const char* a,\n  const char *b, int one, int two, "
          "size_t three, " +
              sixth + ", bool lineinfo, bool precompiled_headers, const char* output_path, int five\n);");
  }

  // Returns the function's result.
  int compile_with(const char* plain, const char* twin) {
    std::filesystem::remove(file_);
    return run_program({kJit, "warp", folder_.path_of("bin/warp.so"), folder_.path_of(plain),
                        folder_.path_of(twin), file_})
        .status.code;
  }
};

TEST_F(StaticNvrtc, WarpKeepsItsCubinAndATwinGivesThePtx) {
  ASSERT_EQ(compile_with("plain", "same"), 0);
  EXPECT_TRUE(contents(file_) == contents(folder_.path_of("plain")));
  EXPECT_FALSE(ptx_of(contents(file_)).value().options.fuse_multiply_add);
  expect_sliced();
}

TEST_F(StaticNvrtc, ADoubtfulTwinOrDeclarationGivesNothing) {
  for (const char* twin : {"fused", "plain", "missing"}) EXPECT_EQ(compile_with("plain", twin), 0) << twin;
  EXPECT_EQ(compile_with("missing", "same"), 7);
  declare("float four");
  EXPECT_EQ(compile_with("plain", "same"), 0);
  write("native/warp.h", "");
  EXPECT_EQ(compile_with("plain", "same"), 0);
  EXPECT_FALSE(store::find_origin(contents(file_)));
}

TEST_F(ChildTools, TheCureNamesTheSwitchOfEachLoadedFrontEnd) {
  using testing::HasSubstr;
  platform::set_environment("TRITON_DISABLE_LINE_INFO", "1");
  const std::string cubin = shell(R"(ptxas -arch=sm_90 whole.ptx -o "$out")", false);
  const auto cure_with = [&](const std::string& library) {
    write(library, contents(kStaticNvrtc));
    EXPECT_TRUE(platform::SharedLibrary::load(folder_.path_of(library)));
    return ptx_of(cubin).error().cure;
  };
  // Only PyCUDA's own _driver counts.
  EXPECT_EQ(cure_with("_driver.cpython-311-x86_64-linux-gnu.so"),
            "for Triton, unset TRITON_DISABLE_LINE_INFO");
  EXPECT_THAT(cure_with("xla_cuda_plugin.so"), testing::AllOf(HasSubstr("--xla_gpu_generate_line_info"),
                                                              testing::Not(HasSubstr("-lineinfo"))));
  EXPECT_THAT(cure_with("warp.so"),
              testing::AllOf(HasSubstr("XLA_FLAGS"), HasSubstr("warp.config.lineinfo")));
  EXPECT_THAT(cure_with("libjulia.so.1"), HasSubstr("-g1"));
}

}  // namespace
}  // namespace longhaul
