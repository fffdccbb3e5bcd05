#include "store/cache.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "platform/fixture.h"

namespace longhaul::store {
namespace {

constexpr uint64_t kBlock = 4096;

ContentHash key(int number) { return hash_bytes(std::to_string(number)); }

class CacheTest : public platform::FolderTest {
 protected:
  Cache open(uint64_t blocks = 100) const { return Cache(path("cache"), blocks * kBlock); }
  static std::string entry_name(int number) { return "cache/" + key(number).hex(); }
  bool stored(int number) const { return platform::file_info(path(entry_name(number))).has_value(); }

  uint64_t blocks_on_disk() const {
    uint64_t blocks = 0;
    const auto names = platform::list_folder(path("cache"));
    for (const std::string& name : names.value()) {
      if (name != "usage") blocks += (platform::file_info(path("cache/" + name))->size + kBlock - 1) / kBlock;
    }
    return blocks;
  }
};

TEST_F(CacheTest, ValuesOutliveTheObject) {
  const std::string bytes("a\0\xff\n", 4);
  EXPECT_FALSE(open().get(key(1)));
  ASSERT_TRUE(open().put(key(1), "replaced"));
  ASSERT_TRUE(open().put(key(1), bytes));
  ASSERT_TRUE(open().put(key(2), ""));
  EXPECT_EQ(open().get(key(1)), bytes);
  EXPECT_EQ(open().get(key(2)), "");
}

TEST_F(CacheTest, IsPrivateToTheUser) {
  change_environment("LONGHAUL_CACHE_DIR", folder());
  ASSERT_TRUE(Cache::for_user("cache").put(key(1), "value"));
  EXPECT_EQ(permissions(path("cache")), 0700U);
  EXPECT_EQ(permissions(path(entry_name(1))), 0600U);

  chmod(path("cache").c_str(), 0777);
  EXPECT_FALSE(open().get(key(1)));
  EXPECT_FALSE(open().put(key(2), "value"));
}

TEST_F(CacheTest, AnyDamageReadsAsMissingUntilRebuilt) {
  const Cache cache = open();
  ASSERT_TRUE(cache.put(key(1), "the value"));
  const std::string intact = contents(path(entry_name(1)));
  for (size_t i = 0; i < intact.size(); ++i) {
    std::string flipped = intact;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, intact.substr(0, i), intact + intact[i]}) {
      create(entry_name(1), damaged);
      EXPECT_FALSE(cache.get(key(1))) << damaged;
    }
  }
  ASSERT_TRUE(cache.put(key(1), "the value"));
  EXPECT_EQ(cache.get(key(1)), "the value");
}

TEST_F(CacheTest, AnEntryUnderAnotherKeysNameIsMissing) {
  ASSERT_TRUE(open().put(key(1), "one"));
  create(entry_name(2), contents(path(entry_name(1))));
  EXPECT_FALSE(open().get(key(2)));
}

TEST_F(CacheTest, EvictsTheLeastRecentlyUsed) {
  const Cache cache = open(10);
  for (int i = 0; i < 10; ++i) ASSERT_TRUE(cache.put(key(i), "value"));
  EXPECT_EQ(blocks_on_disk(), 10U);
  ASSERT_TRUE(cache.get(key(0)));
  ASSERT_TRUE(cache.put(key(10), "value"));
  for (int i = 0; i <= 10; ++i) EXPECT_EQ(stored(i), i == 0 || i > 3) << i;
}

TEST_F(CacheTest, StaysWithinItsBoundAndKeepsTheNewest) {
  const Cache cache = open(20);
  std::mt19937 random(1);
  for (int i = 0; i < 100; ++i) {
    const std::string value(random() % (19 * kBlock) >> (i % 4), 'x');
    ASSERT_TRUE(cache.put(key(i % 30), value));
    ASSERT_LE(blocks_on_disk(), 20U);
    ASSERT_TRUE(cache.get(key(i % 30)) == value);
  }
  const uint64_t before = blocks_on_disk();
  EXPECT_FALSE(cache.put(key(0), std::string(20 * kBlock, 'x')));
  EXPECT_EQ(blocks_on_disk(), before);
}

TEST_F(CacheTest, ScansOnlyWhenFullOrTheCountIsLost) {
  const Cache cache = open(10);
  ASSERT_TRUE(cache.put(key(1), "value"));
  const std::string abandoned = create(entry_name(9) + ".0123.tmp", std::string(20 * kBlock, 'x'));
  const std::string foreign = create("cache/notes.txt", std::string(20 * kBlock, 'x'));
  ASSERT_TRUE(platform::set_modified_time(abandoned, {}));
  ASSERT_TRUE(cache.get(key(1)));
  ASSERT_TRUE(cache.put(key(2), "value"));
  EXPECT_TRUE(platform::file_info(abandoned));

  ASSERT_TRUE(platform::remove_file(path("cache/usage")));
  ASSERT_TRUE(cache.put(key(3), "value"));
  EXPECT_FALSE(platform::file_info(abandoned));
  EXPECT_TRUE(platform::file_info(foreign));
  EXPECT_TRUE(stored(1));
}

TEST_F(CacheTest, AnUnusableFolderOnlyLosesCaching) {
  const Cache cache(create("file", "") + "/cache");
  EXPECT_THAT(platform::error_of(cache.put(key(1), "value")), testing::HasSubstr("file/cache"));
  EXPECT_FALSE(cache.get(key(1)));
}

TEST_F(CacheTest, NoRoomToWriteOnlyLosesTheNewEntry) {
  const Cache cache = open();
  ASSERT_TRUE(cache.put(key(1), "value"));
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit none{0, original.rlim_max};
  setrlimit(RLIMIT_FSIZE, &none);
  const bool written = cache.put(key(2), "value").has_value();
  setrlimit(RLIMIT_FSIZE, &original);
  EXPECT_FALSE(written);
  EXPECT_EQ(cache.get(key(1)), "value");
  EXPECT_EQ(blocks_on_disk(), 1U);
}

TEST_F(CacheTest, RecoversFromBeingClearedWhileOpen) {
  const Cache cache = open();
  ASSERT_EQ(std::rename(path("cache").c_str(), path("gone").c_str()), 0);
  ASSERT_TRUE(cache.put(key(1), "value"));
  EXPECT_EQ(cache.get(key(1)), "value");
}

// True when some reads hit, all with the right value.
bool churn(const Cache& cache, unsigned seed) {
  std::mt19937 random(seed);
  int hits = 0;
  for (int i = 0; i < 300; ++i) {
    const int number = static_cast<int>(random() % 24);
    const std::string value(500 * number, static_cast<char>(number));
    const std::optional<std::string> found = cache.get(key(number));
    if (found && *found != value) return false;
    hits += found ? 1 : 0;
    // Eviction by another process may take a temporary file away, so one write may fail.
    if (!found) cache.put(key(number), value);
  }
  return hits > 0;
}

TEST_F(CacheTest, ConcurrentProcessesSeeRightValuesAndKeepTheBound) {
  std::vector<pid_t> children;
  for (unsigned seed = 0; seed < 4; ++seed) {
    children.push_back(fork());
    if (children.back() == 0) _exit(churn(open(30), seed) ? 0 : 1);
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_LE(blocks_on_disk(), platform::file_info(path("cache/usage"))->size);
  ASSERT_TRUE(open(30).put(key(99), "value"));
  EXPECT_LE(blocks_on_disk(), 30U);
}

}  // namespace
}  // namespace longhaul::store
