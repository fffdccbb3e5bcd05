#include "platform/shim/row_matcher.h"

#include <gtest/gtest.h>

#include <random>

namespace longhaul::platform::shim {
namespace {

// Returns the file after a restarted program has appended `rows` to it, in batches of at most `batch` bytes.
std::string after_appending(std::string file, const std::vector<RowMatcher::Part>& parts,
                            std::string_view rows, std::size_t batch) {
  RowMatcher matcher(
      parts, file.size(), [&](std::uint64_t offset, std::size_t count) { return file.substr(offset, count); },
      [&](std::string_view bytes) { file += bytes; });
  for (std::size_t at = 0; at < rows.size(); at += batch) {
    matcher.begin_batch();
    matcher.take(rows.substr(at, batch));
  }
  matcher.flush();
  return file;
}

std::string after_appending(const std::string& file, std::size_t first, std::string_view rows,
                            std::size_t batch) {
  return after_appending(file, {{first, file.size()}}, rows, batch);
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
  EXPECT_EQ(after_appending("a\nb 1\nc\n", 0, "a\nb 2\nc\nd\n", 2), "a\nb 1\nc\nb 2\nc\nd\n");
  EXPECT_EQ(after_appending("a\nb 1", 0, "a\nb 2\nb 1\n", 2), "a\nb 1\nb 2\nb 1\n");
  EXPECT_EQ(after_appending("a\n", 2, "a\n", 3), "a\na\n");
}

TEST(RowMatcher, KeepsRecordsOfSeveralRowsWhole) {
  const std::string once = after_appending("N\na\nE\nN\nb\nE\n", 0, "N\na\nE\nN\nB\nE\n", 6);
  EXPECT_EQ(once, "N\na\nE\nN\nb\nE\nN\nB\nE\n");
  EXPECT_EQ(after_appending(once, 0, "N\na\nE\nN\nB\nE\nN\nc\nE\n", 6), once + "N\nc\nE\n");
}

TEST(RowMatcher, AppendsAllOfABinaryFileAgainIfAnyByteDiffers) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string old(64, '\0');
    for (char& byte : old) byte = "ab\n"[random() % 4];
    old[random() % old.size()] = '\0';
    std::string records = old + "one more record\n";
    records[random() % old.size()] = 'x';
    ASSERT_EQ(after_appending(old, 0, records, 1 + (random() % 40)), old + records);
  }
}

TEST(RowMatcher, MatchesNothingThatAnotherWriterAppended) {
  EXPECT_EQ(after_appending("a\nb\n", {{0, 2}, {4, 4}}, "a\nb\n", 2), "a\nb\nb\n");
  EXPECT_EQ(after_appending("a\nc\nb\n", {{0, 2}, {4, 6}}, "a\nb\nc\n", 2), "a\nc\nb\nc\n");
  EXPECT_EQ(after_appending("ax\n", {{0, 1}}, "ab\n", 3), "ax\nab\n");
}

}  // namespace
}  // namespace longhaul::platform::shim
