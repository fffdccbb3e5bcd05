#include "runtime/kernels/preparation.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <string>
#include <thread>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

struct Preparing : testing::Test {
  Preparing() {
    notes = 0;
    set_log_filter([](const std::string& line) {
      notes += line == "longhaul: note: preparing count(unsigned int*)" ? 1 : 100;
      return false;
    });
  }
  ~Preparing() override { set_log_filter(nullptr); }

  static void take_step(Preparation& preparation) {
    const Preparation::Step step(preparation);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  static inline std::atomic<int> notes = 0;
};

TEST_F(Preparing, ShortStepsAddUpToOneNote) {
  Preparation preparation("_Z5countPj", true, std::chrono::milliseconds(30));
  for (int steps = 0; notes == 0 && steps < 2000; ++steps) take_step(preparation);
  take_step(preparation);
  EXPECT_EQ(notes, 1);
}

TEST_F(Preparing, QuickOrQuietWorkGetsNoNote) {
  Preparation quick("_Z5countPj", true, std::chrono::hours(1));
  Preparation quiet("_Z5countPj", false, Duration::zero());
  take_step(quick);
  take_step(quiet);
  EXPECT_EQ(notes, 0);
}

}  // namespace
}  // namespace longhaul::runtime
