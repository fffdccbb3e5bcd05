// Runs a program on the CPU device, whole and sliced.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "cli/agreement.h"
#include "cpu_driver/environment.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul {

using Strings = std::vector<std::string>;

constexpr const char* kLonghaul = LONGHAUL_BINARY_DIR "/bin/longhaul";
constexpr const char* kLoader = LONGHAUL_BINARY_DIR "/tests/compat/churn_loader";
constexpr const char* kChurnSource = LONGHAUL_SOURCE_DIR "/tests/compat/programs/churn.cuh";
constexpr const char* kTinyScale = "0.000001";

#define NEED_COMPILER(path)                                                            \
  if (!platform::file_info(path)) {                                                    \
    ASSERT_FALSE(LONGHAUL_REQUIRE_COMPILERS) << "missing: " << #path << " " << (path); \
    GTEST_SKIP() << "missing: " << #path << " " << (path);                             \
  }

inline std::string built(const std::string& name) { return LONGHAUL_BINARY_DIR "/tests/compat/" + name; }
inline std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/')); }
inline std::string contents_of(const std::string& path) { return platform::read_file(path, 1 << 24).value(); }

class Compat : public testing::Test {
 protected:
  struct Outcome {
    platform::CapturedRun run;
    nlohmann::json kernels;
  };

  static platform::CapturedRun succeed(const platform::Command& command) {
    platform::CapturedRun run = platform::run_and_capture(command).value();
    EXPECT_EQ(run.status.code, 0) << testing::PrintToString(command.arguments) << "\n" << run.err;
    return run;
  }

  static nlohmann::json inspect(const std::string& file) {
    return nlohmann::json::parse(succeed({{kLonghaul, "inspect", "--json", file}}).out).at("kernels");
  }

  Outcome run(const Strings& program, const char* slice,
              const std::optional<std::string>& seed = std::nullopt) const {
    const std::string report = folder_.path_of("report.json");
    platform::Command command = {
        {kLonghaul, "run", "--device", "cpu", "--slice", slice, "--report", report, "--"},
        {{cpu_driver::kClockVariable, "virtual"}, {cpu_driver::kSeedVariable, seed}}};
    if (library_path_) command.environment["LD_LIBRARY_PATH"] = library_path_;
    command.arguments.insert(command.arguments.end(), program.begin(), program.end());
    platform::CapturedRun captured = platform::run_and_capture(command).value();
    return {std::move(captured), nlohmann::json::parse(contents_of(report)).at("kernels")};
  }

  static void expect_suspended(const Outcome& outcome, const Strings& names) {
    std::map<std::string, std::uint64_t> suspensions;
    for (const nlohmann::json& kernel : outcome.kernels) {
      EXPECT_TRUE(kernel.at("sliced")) << kernel;
      for (const std::string& name : names) {
        if (kernel.at("name").get<std::string>().find(name) == std::string::npos) continue;
        suspensions[name] += kernel.at("suspensions").get<std::uint64_t>();
      }
    }
    for (const std::string& name : names) EXPECT_GT(suspensions[name], 0U) << name;
  }

  // The program passes its own checks and prints the same however it is sliced. Returns what it prints.
  std::string holds(const Strings& program, const Strings& suspending = {"churn"},
                    bool shuffled = true) const {
    SCOPED_TRACE(testing::PrintToString(program));
    const Outcome whole = run(program, "off");
    EXPECT_EQ(whole.run.status.code, 0) << whole.run.err;
    std::vector<std::optional<std::string>> seeds = {std::nullopt};
    if (shuffled) seeds.emplace_back("1");
    for (const std::optional<std::string>& seed : seeds) {
      SCOPED_TRACE("seed " + seed.value_or("none"));
      const Outcome sliced = run(program, "stress", seed);
      EXPECT_EQ(sliced.run.status.code, 0) << sliced.run.err;
      EXPECT_EQ(sliced.run.out, whole.run.out);
      expect_suspended(sliced, suspending);
      // The loader has no kernels of its own, so the file that it loads is inspected.
      const bool loads = std::ranges::find(program, kLoader) != program.end();
      if (!seed && !loads) cli::expect_inspect_agrees(program[0], sliced.kernels);
      if (!seed && program[0] == kLoader && program[1] != "nvrtc")
        cli::expect_inspect_agrees(program[2], sliced.kernels);
    }
    return whole.run.out;
  }

  std::string ordinary_output() const { return run({built("lineinfo"), kTinyScale}, "off").run.out; }

  const platform::TemporaryFolder folder_ = platform::TemporaryFolder::create().value();
  std::optional<std::string> library_path_;
};

}  // namespace longhaul
