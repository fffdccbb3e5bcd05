#pragma once

#include <cstdlib>
#include <functional>
#include <map>
#include <string>

#include "cpu_driver/environment.h"
#include "cpu_driver/fixture.h"
#include "platform/set_environment.h"

namespace longhaul::cpu_driver {

using Variables = std::map<std::string, std::string>;

[[noreturn]] inline void run_and_exit(const Variables& variables, const std::function<void()>& body) {
  for (const auto& [name, value] : variables) platform::set_environment(name, value);
  body();
  std::exit(testing::Test::HasFailure() ? 1 : 0);
}

// The device reads its settings once, so the body runs in a new process. Its stderr must match `message`.
inline void expect_with(const Variables& variables, const std::function<void()>& body,
                        const char* message = "^$") {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_and_exit(variables, body), testing::ExitedWithCode(0), message);
}

}  // namespace longhaul::cpu_driver
