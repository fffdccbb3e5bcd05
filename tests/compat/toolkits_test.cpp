// PTX, cubins and fatbins that the oldest, a middle and the newest toolkit make with their own tools.
#include <string>
#include <vector>

#include "compat/fixture.h"
#include "image/cubin.h"
#include "image/host_file.h"
#include "image/selection.h"
#include "ptx/parser.h"

namespace longhaul {
namespace {

struct Release {
  std::string version, nvrtc, ptx_version;
  std::vector<int> targets;
  std::string packer;    // This is the release whose fatbinary is used.
  Strings ways_to_pack;  // Each is an option of fatbinary.
};

std::string in_toolkit(const std::string& version, const std::string& file) {
  return LONGHAUL_TOOLKITS_DIR "/cuda-" + version + "/" + file;
}

class Toolkit : public Compat {
 protected:
  std::string file_for(int sm, const char* extension) const {
    return folder_.path_of(std::to_string(sm) + extension);
  }

  static void assemble(const Release& release, int sm, const std::string& ptx, const std::string& cubin) {
    succeed({{in_toolkit(release.version, "bin/ptxas"), "-arch=sm_" + std::to_string(sm), ptx, "-o", cubin}});
  }

  void compile_and_rewrite(const Release& release, int sm) const {
    const std::string libraries =
        in_toolkit(release.version, "lib:") + LONGHAUL_BINARY_DIR "/lib/longhaul/cpu";
    const std::string text = succeed({{kLoader, "print", in_toolkit(release.version, "lib/" + release.nvrtc),
                                       kChurnSource, "compute_" + std::to_string(sm)},
                                      {{"LD_LIBRARY_PATH", libraries}}})
                                 .out;
    ASSERT_THAT(text,
                testing::HasSubstr(".version " + release.ptx_version + "\n.target sm_" + std::to_string(sm)));
    ASSERT_TRUE(platform::write_file_atomically(file_for(sm, ".ptx"), text, {.durable = false}));
    assemble(release, sm, file_for(sm, ".ptx"), file_for(sm, ".cubin"));
    EXPECT_EQ(succeed({{kLonghaul, "rewrite", file_for(sm, ".ptx"), "-o", file_for(sm, ".sliced.ptx")}}).err,
              "");
    assemble(release, sm, file_for(sm, ".sliced.ptx"), file_for(sm, ".sliced.cubin"));
  }

  std::string pack(const Release& release, const std::string& option, bool with_ptx) const {
    std::string fatbin = folder_.path_of("churn.fatbin");
    platform::Command command = {
        {in_toolkit(release.packer, "bin/fatbinary"), "--create=" + fatbin, "-64", "--compress-all", option}};
    for (const int sm : release.targets) {
      const std::string image = ",sm=" + std::to_string(sm) + ",file=";
      command.arguments.push_back("--image3=kind=elf" + image + file_for(sm, ".cubin"));
      if (with_ptx) command.arguments.push_back("--image3=kind=ptx" + image + file_for(sm, ".ptx"));
    }
    succeed(command);
    return fatbin;
  }

  static nlohmann::json method_on(int sm, const std::string& file) {
    const auto run = succeed({{kLonghaul, "inspect", "--json", "--gpu", "sm_" + std::to_string(sm), file}});
    return nlohmann::json::parse(run.out).at("kernels").at(0).at("method");
  }

  void expect_each_gpu_gets_its_own_code(const Release& release, const std::string& fatbin) const {
    const std::string bytes = contents_of(fatbin);
    const image::Image packed = image::image_in(bytes).value();
    for (const int sm : release.targets) {
      const image::Device device = {.sm = static_cast<std::uint32_t>(sm)};
      EXPECT_TRUE(image::has_same_code(image::select_machine_code(packed, device).value(),
                                       contents_of(file_for(sm, ".cubin"))))
          << sm;
      EXPECT_EQ(image::select_ptx(packed, device).value().target, "compute_" + std::to_string(sm));
      EXPECT_EQ(method_on(sm, fatbin), "threads") << sm;
    }
  }

  void check(const Release& release) const {
    NEED_COMPILER(in_toolkit(release.version, "bin/ptxas"))
    for (const int sm : release.targets) ASSERT_NO_FATAL_FAILURE(compile_and_rewrite(release, sm)) << sm;
    for (const std::string& option : release.ways_to_pack) {
      SCOPED_TRACE(option);
      const std::string fatbin = pack(release, option, true);
      expect_each_gpu_gets_its_own_code(release, fatbin);
      EXPECT_THAT(holds({kLoader, "ptx", fatbin}, {"churn"}, false),
                  testing::HasSubstr("architecture 900\n"));
    }

    const std::string machine_code = pack(release, release.ways_to_pack.back(), false);
    for (const int sm : release.targets) EXPECT_EQ(method_on(sm, machine_code) == "blocks", sm >= 75) << sm;

    // The CPU device runs a cubin only if this toolkit's ptxas was followed.
    const std::string cubin = folder_.path_of("followed.cubin");
    holds({"sh", "-ec", R"("$0" -arch=sm_90 "$1" -o "$2"; exec "$3" ptx "$2")",
           in_toolkit(release.version, "bin/ptxas"), file_for(90, ".ptx"), cubin, kLoader},
          {"churn"}, false);
  }
};

TEST_F(Toolkit, Cuda11) {
  check({"11.8", "libnvrtc.so.11.2", "7.8", {52, 75, 86, 90}, "12.9", {"--compress=true"}});
}

TEST_F(Toolkit, Cuda12) {
  check({"12.9",
         "libnvrtc.so.12",
         "8.8",
         {52, 61, 90, 120},
         "12.9",
         {"--compress-mode=speed", "--compress-mode=size"}});
}

TEST_F(Toolkit, Cuda13) {
  check({"13.5",
         "libnvrtc.so.13",
         "9.5",
         {75, 89, 90, 100, 120},
         "13.5",
         {"--compress-mode=default", "--concat"}});
  // A driver for CUDA 13.0 has the assembler of the toolkit that builds these tests.
  if (IsSkipped()) return;
  const auto lowered =
      image::select_assembled_ptx(contents_of(file_for(90, ".sliced.ptx")), "",
                                  {.sm = 90, .ptx_version = image::newest_ptx_version(13000)});
  ASSERT_TRUE(lowered.value().lowered);
  ASSERT_TRUE(
      platform::write_file_atomically(file_for(90, ".lowered.ptx"), lowered->text, {.durable = false}));
  succeed(
      {{LONGHAUL_PTXAS, "-arch=sm_90", file_for(90, ".lowered.ptx"), "-o", file_for(90, ".lowered.cubin")}});
}

// The library is only read.
TEST_F(Toolkit, FatbinsThatCuda11Made) {
  const std::string library = in_toolkit("11.8", "lib/libnvjpeg.so.11");
  NEED_COMPILER(library)
  const std::string bytes = contents_of(library);
  const std::vector<image::Image> images = image::find_images(bytes).value();
  std::size_t kernels = 0;
  for (const image::Image& each : images) {
    for (const std::uint32_t sm : {52U, 75U, 86U}) {
      const auto cubin = image::read_cubin(image::select_machine_code(each, {.sm = sm}).value());
      EXPECT_EQ(cubin.value().sm / 10, sm / 10);
    }
    const image::Cubin newest =
        image::read_cubin(image::select_machine_code(each, {.sm = 90}).value()).value();
    if (newest.kernels.empty()) continue;
    const ptx::Module module = ptx::parse(image::select_ptx(each, {.sm = 120}).value().text).value();
    for (const std::string& name : newest.kernels) {
      EXPECT_TRUE(module.function(name) && !module.function(name)->unreadable) << name;
      ++kernels;
    }
  }
  EXPECT_GT(kernels, 50U);
}

}  // namespace
}  // namespace longhaul
