#include "base/hash.h"

#include <gtest/gtest.h>

namespace longhaul {
namespace {

TEST(Hash, IsXxh128) { EXPECT_EQ(hash_bytes("").hex(), "99aa06d3014798d86001c324468d497f"); }

TEST(Hash, HexKeepsLeadingZeros) {
  EXPECT_EQ((ContentHash{1, 0xab}).hex(), "000000000000000100000000000000ab");
}

TEST(Hash, PartsCountWithTheirOrderAndBoundaries) {
  EXPECT_EQ(hash_parts({"ab", "c"}), hash_parts({std::string("ab"), "c"}));
  EXPECT_NE(hash_parts({"ab", "c"}), hash_parts({"a", "bc"}));
  EXPECT_NE(hash_parts({"ab", "c"}), hash_parts({"c", "ab"}));
  EXPECT_NE(hash_parts({"ab"}), hash_parts({"ab", ""}));
}

}  // namespace
}  // namespace longhaul
