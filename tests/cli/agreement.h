// Holds the verdicts of `longhaul inspect` against the report of `longhaul run`.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "platform/process.h"

namespace longhaul::cli {

// `reported` holds the kernels of a run of `file` on the CPU device, with --slice stress.
inline void expect_inspect_agrees(const std::string& file, const nlohmann::json& reported) {
  constexpr const char* kProgram = LONGHAUL_BINARY_DIR "/bin/longhaul";
  // Under `run`, the CPU device is the local GPU.
  const auto run = platform::run_and_capture({{kProgram, "run", "--device", "cpu", "--quiet", "--", kProgram,
                                               "inspect", "--json", file}})
                       .value();
  ASSERT_EQ(run.status.code, 0) << run.err;
  const auto inspection = nlohmann::json::parse(run.out);
  EXPECT_TRUE(inspection.at("gpu").is_string());
  const auto verdict_of = [](const nlohmann::json& kernel) {
    return kernel.at("method").dump() + kernel.at("reason_code").dump();
  };
  std::map<std::string, std::set<std::string>> verdicts;
  for (const auto& kernel : inspection.at("kernels"))
    verdicts[kernel.at("symbol")].insert(verdict_of(kernel));
  EXPECT_FALSE(reported.empty());
  for (const auto& kernel : reported)
    EXPECT_THAT(verdicts[kernel.at("symbol")], testing::ElementsAre(verdict_of(kernel))) << kernel;
}

}  // namespace longhaul::cli
