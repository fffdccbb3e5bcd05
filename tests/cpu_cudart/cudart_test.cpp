#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "cpu_driver/environment.h"
#include "platform/paths.h"
#include "platform/process.h"

namespace longhaul::cpu_cudart {
namespace {

using testing::HasSubstr;

// With nothing of longhaul above the stand-ins.
platform::CapturedRun run_on_stand_ins(const std::string& program, const std::string& argument) {
  std::string preload = platform::sanitizer_runtime_path().value_or("");
  for (const char* library : cpu_driver::kPreloadedLibraries) preload += std::string(" ") + library;
  return platform::run_and_capture({{LONGHAUL_BINARY_DIR "/tests/" + program, argument},
                                    {{"LD_PRELOAD", preload},
                                     {"LD_LIBRARY_PATH", std::string(LONGHAUL_BINARY_DIR "/lib/longhaul/") +
                                                             cpu_driver::kLibraryFolder}}})
      .value();
}

struct Part {
  const char* name;
  const char* message = nullptr;
};

class RuntimeApi : public testing::TestWithParam<Part> {};

TEST_P(RuntimeApi, Holds) {
  const platform::CapturedRun run = run_on_stand_ins("runtime_api", GetParam().name);
  EXPECT_EQ(run.out, "ok\n");
  EXPECT_EQ(run.status.code, 0);
  if (GetParam().message != nullptr) {
    EXPECT_THAT(run.err, HasSubstr(GetParam().message));
  } else {
    EXPECT_EQ(run.err, "");
  }
}

INSTANTIATE_TEST_SUITE_P(, RuntimeApi,
                         testing::Values(Part{"device"}, Part{"variables"}, Part{"memory"}, Part{"launches"},
                                         Part{"default_streams"}, Part{"graphs"}, Part{"fault", "value == 1"},
                                         Part{"unsupported", "does not support cudaMallocArray"},
                                         Part{"early_exit"}),
                         [](const auto& test) { return test.param.name; });

TEST(StaticRuntime, IsToldHowToRebuild) {
  const platform::CapturedRun run = run_on_stand_ins("static_runtime_api", "");
  EXPECT_EQ(run.status.code, 1);
  EXPECT_THAT(run.err, HasSubstr("-cudart shared"));
}

}  // namespace
}  // namespace longhaul::cpu_cudart
