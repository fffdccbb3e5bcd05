// Reads what the real toolkit writes.
#ifdef LONGHAUL_NVCC

#include <gtest/gtest.h>

#include <random>

#include "image/bytes.h"
#include "image/cubin.h"
#include "image/cures.h"
#include "image/elf.h"
#include "image/function_table.h"
#include "image/host_file.h"
#include "image/selection.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"
#include "ptx/parser.h"
#include "ptx/printer.h"

namespace longhaul::image {
namespace {

constexpr std::string_view kKernelSource = R"(.version 8.0
.target sm_80
.address_size 64
.global .align 8 .b8 zeros[1000000];
.visible .func helper() { ret; }
.visible .entry fill() { .reg .b32 t; mov.u32 t, %tid.x; st.global.u32 [zeros], t; ret; }
)";

std::string file_bytes(const std::string& path) { return platform::read_file(path, kMaxImageBytes).value(); }

std::string compiled(std::vector<std::string> command, std::string_view source = kKernelSource) {
  const auto folder = platform::TemporaryFolder::create().value();
  EXPECT_TRUE(platform::write_file_atomically(folder.path_of("in.ptx"), source, {.durable = false}));
  command.insert(command.end(), {folder.path_of("in.ptx"), "-o", folder.path_of("out")});
  const auto run = platform::run_and_capture({command}).value();
  EXPECT_EQ(run.status.code, 0) << run.err;
  return file_bytes(folder.path_of("out"));
}

TEST(Toolkit, FunctionTablesGiveWhatInitialisersHold) {
  constexpr std::string_view kSource = R"(.version 8.0
.target sm_80
.address_size 64
.func first() { .reg .b64 a; mov.u64 a, 8; st.u32 [a], 1; ret; }
.func second() { .reg .b64 a; mov.u64 a, 8; st.u32 [a], 2; ret; }
.visible .global .u64 table[2] = {first, second};
.visible .entry make(.param .u64 out) { .reg .b64 a, f; ld.param.u64 a, [out]; mov.u64 f, second; st.u64 [a], f; ret; }
.visible .entry use(.param .u64 f) { .reg .b64 a; ld.param.u64 a, [f]; P: .callprototype ()_ (); call a, (), P; ret; }
)";
  for (const char* target : {"-arch=sm_80", "-arch=sm_90"}) {
    const std::string cubin = compiled({LONGHAUL_PTXAS, target}, kSource);
    const std::string_view held = read_elf(cubin).value().contents(".nv.global.init");
    const FunctionTable expected = {{"first", read_record<std::uint64_t>(held).value()},
                                    {"second", read_record<std::uint64_t>(held.substr(8)).value()}};
    EXPECT_EQ(read_function_table(cubin, "use").value(), expected);
    EXPECT_TRUE(read_function_table(cubin, "absent").value().empty());
  }
}

TEST(Toolkit, ReadsCubins) {
  for (const char* mode : {"-O3", "--compile-only"}) {
    const std::string bytes = compiled({LONGHAUL_PTXAS, "-arch=sm_86", mode});
    const Cubin cubin = read_cubin(bytes).value();
    EXPECT_EQ(cubin.sm, 86U);
    EXPECT_EQ(cubin.virtual_sm, 80U);
    EXPECT_EQ(cubin.kernels, std::vector<std::string>{"fill"});
    EXPECT_EQ(image_at(bytes.data()).value().bytes.size(), bytes.size());
    EXPECT_EQ(select_ptx(image_in(bytes).value(), {86}).error().cure, add_ptx_cure("compute_80"));
  }
}

TEST(Toolkit, KnowsACubinForOneSmOnly) {
  const std::string bytes = compiled({LONGHAUL_PTXAS, "-arch=sm_90a"});
  EXPECT_EQ(target_name(entries_of(image_in(bytes).value()).value().at(0)), "sm_90a");
}

TEST(Toolkit, FindsPtxInACubinWithLineInfo) {
  const std::string bytes = compiled({LONGHAUL_PTXAS, "-arch=sm_86", "-lineinfo"});
  const SelectedPtx selected = select_ptx(image_in(bytes).value(), {86}).value();
  EXPECT_EQ(ptx::print(ptx::parse(selected.text).value()), ptx::print(ptx::parse(kKernelSource).value()));
}

TEST(Toolkit, ReadsFatbinsWithTheirOptions) {
  const std::string bytes = compiled({LONGHAUL_NVCC, "-fatbin", "--fmad=false", "-maxrregcount=40",
                                      "-gencode", "arch=compute_80,code=[sm_86,compute_80]"});
  const SelectedPtx selected = select_ptx(image_in(bytes).value(), {89}).value();
  EXPECT_EQ(selected.target, "compute_80");
  EXPECT_FALSE(selected.options.fuse_multiply_add);
  EXPECT_EQ(selected.options.max_registers, 40U);
  EXPECT_NE(ptx::parse(selected.text).value().function("fill"), nullptr);
}

TEST(Toolkit, AWeakFunctionYieldsToAFileWithoutPtx) {
  const std::string strong =
      compiled({LONGHAUL_NVCC, "-fatbin", "-rdc=true", "-gencode", "arch=compute_80,code=sm_80"});
  const std::string weak =
      compiled({LONGHAUL_NVCC, "-fatbin", "-rdc=true", "-arch=sm_80"},
               ".version 8.0\n.target sm_80\n.address_size 64\n.weak .func helper() { trap; }");
  const auto helper_is_defined = [](const Image& image) {
    return ptx::parse(select_ptx(image, {80}).value().text).value().function("helper")->is_defined();
  };
  EXPECT_TRUE(helper_is_defined({Format::Fatbin, strong, {weak}}));
  EXPECT_FALSE(helper_is_defined({Format::Fatbin, strong, {weak, strong}}));
}

TEST(Toolkit, LinksThePtxOfASeparatelyCompiledProgram) {
  const std::string program = file_bytes(LONGHAUL_BINARY_DIR "/tests/linked_program");
  const std::vector<Image> images = find_images(program).value();
  ASSERT_EQ(images.size(), 1U);
  const SelectedPtx selected = select_newest_ptx(images[0]).value();
  const ptx::Module module = ptx::parse(selected.text).value();
  EXPECT_TRUE(module.function("_Z3mixj")->is_defined());
  ASSERT_EQ(selected.renamings.size(), 2U);
  EXPECT_EQ(selected.renamings[0].original, "$str");
  EXPECT_EQ(read_cubin(compiled({LONGHAUL_PTXAS, "-arch=" + module.target}, selected.text)).value().kernels,
            std::vector<std::string>{"_Z5chainj"});
}

TEST(Toolkit, LooksInsideArchives) {
  const std::string member = file_bytes(LONGHAUL_WORKLOADS_DIR "/sqrt_sum");
  const auto entry = [](const std::string& bytes) {
    return fmt::format("{:<48}{:<10}`\n{}{}", "member/", bytes.size(), bytes,
                       bytes.size() % 2 == 0 ? "" : "\n");
  };
  const std::string archive = "!<arch>\n" + entry("odd") + entry(member) + entry(member);
  EXPECT_EQ(find_images(archive).value().size(), 2 * find_images(member).value().size());
  EXPECT_FALSE(find_images(archive.substr(0, archive.size() - 9)));
}

TEST(Toolkit, TellsHowTheRuntimeIsLinked) {
  EXPECT_EQ(runtime_linkage(file_bytes(LONGHAUL_BINARY_DIR "/tests/linked_program")), RuntimeLinkage::Static);
  EXPECT_EQ(runtime_linkage(file_bytes(LONGHAUL_WORKLOADS_DIR "/sqrt_sum")), RuntimeLinkage::Shared);
  EXPECT_EQ(runtime_linkage(file_bytes(LONGHAUL_BINARY_DIR "/tests/image_test")), RuntimeLinkage::None);
  EXPECT_EQ(runtime_linkage("#!/bin/sh\n"), RuntimeLinkage::None);
}

TEST(Toolkit, SurvivesDamagedPrograms) {
  const std::string program = file_bytes(LONGHAUL_WORKLOADS_DIR "/sqrt_sum");
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same damage on every run.
  int refusals = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = program;
    for (int hit = 0; hit < 20; ++hit) damaged[random() % damaged.size()] = static_cast<char>(random());
    const auto images = find_images(damaged);
    refusals += !images || (!images->empty() && !select_newest_ptx(images->back())) ? 1 : 0;
  }
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace longhaul::image

#endif
