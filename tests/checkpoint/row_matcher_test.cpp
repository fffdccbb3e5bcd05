#include "platform/shim/row_matcher.h"

#include <gtest/gtest.h>

#include <random>

namespace longhaul::platform::shim {
namespace {

// Returns the file after a restarted program has appended `rows` to it, in pieces of at most `piece` bytes.
std::string after_appending(std::string file, std::size_t first, std::string_view rows, std::size_t piece) {
  RowMatcher matcher(first, file.size(),
                     [&](std::uint64_t offset, std::size_t count) { return file.substr(offset, count); });
  for (std::size_t at = 0; at < rows.size(); at += piece) file += matcher.take(rows.substr(at, piece));
  return file += matcher.flush();
}

TEST(RowMatcher, CompletesAnyBytesFromWhereverTheyWereCutOff) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string rows(random() % 60, '\0');
    for (char& byte : rows) byte = "ab\n"[random() % 4];
    const std::string cut = "kept" + rows.substr(0, random() % (rows.size() + 1));
    ASSERT_EQ(after_appending(cut, 4, rows, 1 + (random() % 9)), "kept" + rows);
  }
}

TEST(RowMatcher, LosesNoRowThatDiffers) {
  EXPECT_EQ(after_appending("a\nb 1\nc\n", 0, "a\nb 2\nc\nd\n", 3), "a\nb 1\nc\nb 2\nd\n");
  EXPECT_EQ(after_appending("a\nb 1", 0, "a\nb 2\nb 1\n", 3), "a\nb 1\nb 2\nb 1\n");
  EXPECT_EQ(after_appending("a\n", 2, "a\n", 3), "a\na\n");
}

}  // namespace
}  // namespace longhaul::platform::shim
