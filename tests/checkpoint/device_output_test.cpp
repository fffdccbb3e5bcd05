#include "checkpoint/device/device_output.h"

#include <gmock/gmock.h>

#include <string>

namespace longhaul::checkpoint {
namespace {

std::string printed_by(DeviceOutput& output) {
  testing::internal::CaptureStdout();
  output.print_held();
  return testing::internal::GetCapturedStdout();
}

TEST(DeviceOutput, PrintsTheTextOfALaunchOnceAndOnlyAfterItHasEnded) {
  DeviceOutput output;
  output.hold("replayed\n");
  output.restore_launch("restored\n");
  EXPECT_EQ(printed_by(output), "replayed\n");
  EXPECT_EQ(output.end_launch(), "restored\n");
  EXPECT_EQ(output.of_launch(), "");
  EXPECT_EQ(printed_by(output), "restored\n");
  EXPECT_EQ(printed_by(output), "");
}

}  // namespace
}  // namespace longhaul::checkpoint
