#include "platform/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "platform/file_lock.h"
#include "platform/fixture.h"

namespace longhaul::platform {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using File = FolderTest;

TEST_F(File, BytesSurviveAnyName) {
  const std::string bytes("a\0\r\n\xff", 5);
  for (const std::string& name : {std::string("with space ö"), std::string(255, 'n')}) {
    ASSERT_EQ(error_of(write_file_atomically(path(name), bytes)), "no error");
    EXPECT_EQ(contents(path(name)), bytes);
  }
  EXPECT_EQ(contents(create("empty", "")), "");
  EXPECT_EQ(list_folder(folder())->size(), 3U);
}

TEST_F(File, ReadingStopsAtTheLimit) {
  EXPECT_TRUE(read_file(create("ten", "0123456789"), 10));
  EXPECT_THAT(error_of(read_file(path("ten"), 9)), HasSubstr("larger than the limit of 9 bytes"));
  EXPECT_THAT(error_of(read_file("/dev/zero", 1 << 20)), HasSubstr("limit of 1 MiB"));
}

TEST_F(File, ReadsAFileOfUnknownSize) { EXPECT_THAT(contents("/proc/self/status"), HasSubstr("\nPid:")); }

TEST_F(File, ErrorsNameThePathAndTheCause) {
  EXPECT_EQ(error_of(read_file(path("a\nb"), 1)),
            "cannot read '" + path("a\\nb") + "': No such file or directory");
  EXPECT_THAT(error_of(read_file(folder(), 1 << 20)), HasSubstr("Is a directory"));
  EXPECT_THAT(error_of(write_file_atomically(folder(), "")), HasSubstr("Is a directory"));
  EXPECT_THAT(error_of(write_file_atomically(path("no/file"), "")), HasSubstr("no/file': No such file"));
  EXPECT_THAT(error_of(list_folder(path("none"))), HasSubstr("none': No such file"));
}

TEST_F(File, ReplacingKeepsPermissionsAndLinks) {
  create("real", "old", 0664);
  ASSERT_EQ(symlink("real", path("link").c_str()), 0);
  ASSERT_EQ(symlink("new", path("dangling").c_str()), 0);
  ASSERT_EQ(symlink("loop", path("loop").c_str()), 0);
  EXPECT_TRUE(write_file_atomically(path("link"), "through"));
  EXPECT_TRUE(write_file_atomically(path("dangling"), "made", {.owner_only = true}));
  EXPECT_FALSE(write_file_atomically(path("loop"), ""));
  EXPECT_EQ(contents(path("real")), "through");
  EXPECT_EQ(permissions(path("real")), 0664U);
  EXPECT_EQ(contents(path("new")), "made");
  EXPECT_EQ(permissions(path("new")), 0600U);
}

TEST_F(File, WritingToAnOpenDescriptorKeepsEarlierOutput) {
  const int descriptor = open(create("stdout", "output\n").c_str(), O_WRONLY);
  ASSERT_EQ(symlink(fmt::format("/proc/self/fd/{}", descriptor).c_str(), path("link").c_str()), 0);
  EXPECT_TRUE(write_file_atomically(path("link"), "report\n"));
  close(descriptor);
  EXPECT_EQ(contents(path("stdout")), "output\nreport\n");
}

TEST_F(File, APipeIsWrittenInPlace) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  const std::string bytes(200'000, 'x');
  const std::jthread writer([&] { EXPECT_TRUE(write_file_atomically(path("pipe"), bytes)); });
  EXPECT_TRUE(contents(path("pipe")) == bytes);
}

TEST_F(File, AFailedWriteLeavesTheOldFileAndNothingElse) {
  create("file", "old");
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit small{100, original.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const Result<void> written = write_file_atomically(path("file"), std::string(101, 'x'));
  setrlimit(RLIMIT_FSIZE, &original);
  EXPECT_THAT(error_of(written), HasSubstr("File too large"));
  EXPECT_EQ(contents(path("file")), "old");
  EXPECT_THAT(*list_folder(folder()), ElementsAre("file"));
}

TEST_F(File, ReadersNeverSeeAPart) {
  const std::string first(100'000, 'a');
  const std::string second(50'000, 'b');
  create("file", first);
  std::atomic<bool> done = false;
  const std::jthread writer([&] {
    for (int i = 0; i < 100; ++i) create("file", i % 2 == 0 ? second : first);
    done = true;
  });
  do {
    const std::string seen = contents(path("file"));
    ASSERT_TRUE(seen == first || seen == second) << seen.size();
  } while (!done);
}

TEST_F(File, PrivateFoldersExcludeOthers) {
  ASSERT_TRUE(make_private_folder(path("a/b/")));
  EXPECT_EQ(permissions(path("a")), 0700U);
  chmod(path("a/b").c_str(), 0755);
  EXPECT_TRUE(make_private_folder(path("a/b")));
  EXPECT_EQ(permissions(path("a/b")), 0700U);
  chmod(path("a/b").c_str(), 0777);
  EXPECT_THAT(error_of(make_private_folder(path("a/b"))), HasSubstr("other users can write"));
  EXPECT_EQ(permissions(path("a/b")), 0777U);
  EXPECT_THAT(error_of(make_private_folder(create("file", ""))), HasSubstr("Not a directory"));
}

TEST_F(File, AnotherUsersFolderIsNotPrivate) {
  ASSERT_TRUE(make_private_folder(path("theirs")));
  if (chown(path("theirs").c_str(), geteuid() + 1, getegid()) != 0) GTEST_SKIP() << "needs root";
  EXPECT_THAT(error_of(make_private_folder(path("theirs"))), HasSubstr("other users can write"));
}

TEST_F(File, ATemporaryFolderTakesItsContentsButNotWhatLinksPointTo) {
  std::string removed;
  {
    const TemporaryFolder temporary = TemporaryFolder::create().value();
    removed = temporary.path();
    ASSERT_TRUE(make_private_folder(temporary.path_of("inner")));
    ASSERT_EQ(symlink(folder().c_str(), temporary.path_of("inner/link").c_str()), 0);
    create("kept", "kept");
  }
  EXPECT_FALSE(file_info(removed));
  EXPECT_EQ(contents(path("kept")), "kept");
}

TEST_F(File, ALockExcludesOthersUntilItEnds) {
  {
    const Result<FileLock> held = FileLock::acquire(path("lock"));
    ASSERT_TRUE(held);
    EXPECT_FALSE(FileLock::try_acquire(path("lock")).value().has_value());
  }
  EXPECT_TRUE(FileLock::try_acquire(path("lock")).value().has_value());
  EXPECT_THAT(error_of(FileLock::acquire(path("no/lock"))), HasSubstr("cannot lock"));
}

TEST_F(File, ALockSerialisesUpdates) {
  create("count", "0");
  const auto count_to_fifty = [&] {
    for (int i = 0; i < 50; ++i) {
      const Result<FileLock> lock = FileLock::acquire(path("lock"));
      create("count", std::to_string(std::stoi(contents(path("count"))) + 1));
    }
  };
  std::thread other(count_to_fifty);
  count_to_fifty();
  other.join();
  EXPECT_EQ(contents(path("count")), "100");
}

}  // namespace
}  // namespace longhaul::platform
