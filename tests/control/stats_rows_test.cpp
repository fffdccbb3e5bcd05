#include <gtest/gtest.h>

#include <string>

#include "platform/file.h"
#include "platform/temporary_folder.h"
#include "run_folder/run_stats.h"

namespace longhaul::run_folder {
namespace {

TEST(StatsRows, ManyKernelsShareAFewFiles) {
  constexpr std::size_t kKernels = 3000;
  // One name is larger than the file that it would otherwise go into.
  const auto name = [](std::size_t i) {
    return std::to_string(i) + std::string(i == 7 ? 50'000 : i % 70, 'x');
  };
  const auto folder = platform::TemporaryFolder::create().value();
  RunStats stats(folder.path());
  for (std::size_t i = 0; i < kKernels; ++i) stats.row(name(i), nullptr).count_whole_launch();

  EXPECT_LT(platform::list_folder(folder.path()).value().size(), 10U);
  const auto rows = read_stats(folder.path()).value().rows;
  ASSERT_EQ(rows.size(), kKernels);
  for (const StatsRow& row : rows) {
    EXPECT_EQ(row.symbol, name(std::stoul(row.symbol)));
    EXPECT_EQ(row.counts.launches, 1U);
  }
}

}  // namespace
}  // namespace longhaul::run_folder
