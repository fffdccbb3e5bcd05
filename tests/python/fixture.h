// Makes cubins as front ends do, with a cache folder of the test's own.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "platform/file.h"
#include "platform/preload.h"
#include "platform/set_environment.h"
#include "platform/temporary_folder.h"
#include "store/origins.h"

namespace longhaul {

using Words = std::vector<std::string>;

constexpr const char* kJit = LONGHAUL_BINARY_DIR "/tests/python/jit";
constexpr const char* kInterposer = LONGHAUL_BINARY_DIR "/lib/longhaul/liblonghaul_interpose.so";
constexpr const char* kLonghaul = LONGHAUL_BINARY_DIR "/bin/longhaul";

inline std::string expected_output() {
  unsigned state = 1;
  for (int i = 0; i < 3000; ++i) state = state * 1664525 + 1013904223;
  return std::to_string(state) + "\n";
}

class Compilers : public testing::Test {
 protected:
  Compilers() { platform::set_environment("LONGHAUL_CACHE_DIR", folder_.path_of("cache")); }

  // With the hooks, but no driver.
  static platform::CapturedRun run_program(const Words& words, bool hooked = true) {
    platform::Command command = {words, {{"ASAN_OPTIONS", "detect_leaks=0"}, {"LONGHAUL_LOG", std::nullopt}}};
    platform::prepend_library_folder(command, LONGHAUL_CUDA_LIBRARY_DIR);
    platform::prepend_library_folder(command, LONGHAUL_BINARY_DIR "/tests/python");
    if (hooked) platform::add_preloaded_libraries(command, {kInterposer});
    return platform::run_and_capture(command).value();
  }

  std::string compile(Words how, const Words& options = {}, bool hooked = true) {
    how.insert(how.begin(), {kJit, "compile"});
    how.push_back(file_);
    how.insert(how.end(), options.begin(), options.end());
    const auto run = run_program(how, hooked);
    EXPECT_EQ(run.status.code, 0);
    EXPECT_EQ(run.out + run.err, "");
    return contents(file_);
  }

  static std::string contents(const std::string& path) { return platform::read_file(path, 1 << 24).value(); }

  static auto ptx_of(const std::string& cubin) {
    return store::find_ptx(image::image_at(cubin.data()).value(), {.sm = 90});
  }

  std::string assemble(std::string_view ptx, const std::string& options) {
    const std::string source = folder_.path_of("again.ptx");
    const std::string cubin = folder_.path_of("again.cubin");
    EXPECT_TRUE(platform::write_file_atomically(source, ptx, {.durable = false}));
    const std::string script = R"("$0" -arch sm_90 $1 "$2" -o "$3")";
    const auto run =
        platform::run_and_capture({{"sh", "-c", script, LONGHAUL_PTXAS, options, source, cubin}});
    EXPECT_EQ(run.value().status.code, 0) << run->err;
    return contents(cubin);
  }

  // In a process that compiles nothing, as when a framework's cache is warm.
  void expect_sliced() {
    const std::string report = folder_.path_of("report.json");
    const auto run = platform::run_and_capture({{kLonghaul, "run", "--device", "cpu", "--slice", "stress",
                                                 "--report", report, "--", kJit, "launch", file_}});
    EXPECT_EQ(run.value().out, expected_output()) << run->err;
    EXPECT_THAT(contents(report), testing::ContainsRegex(R"("suspensions": [1-9])"));
  }

  platform::TemporaryFolder folder_ = platform::TemporaryFolder::create().value();
  std::string file_ = folder_.path_of("the kernel.cubin");
};

}  // namespace longhaul
