#include <atomic>

#include "platform/file.h"
#include "platform/paths.h"
#include "platform/temporary_folder.h"
#include "ranges/helpers.h"
#include "ranges/wire.h"
#include "store/checkpoint_store.h"

namespace longhaul {
namespace {

class Checkpoint : public testing::Test {
 public:
  static constexpr Range kRange = {kTwoTo64 - 20000, kTwoTo64 + 30001};

  Checkpoint() {
    options.checkpoint = folder.path();
    options.name = "wobble";
    options.on_warning = [this](const std::string& line) { warnings.push_back(line); };
    options.on_progress = [this](const RangeProgress& progress) { last = progress; };
  }

  // Throws at call number `limit`.
  double run(std::uint64_t limit = 0) {
    calls = 0;
    const Term term = [&](Index i) { return ++calls == limit ? throw 0 : reference::Wobble()(i); };
    return sum(kRange, term, options);
  }

  void expect_resumes() {
    EXPECT_EQ(run(), expected_sum(kRange));
    EXPECT_GT(last.resumed, 0);
    // The witnesses are computed again.
    EXPECT_GE(last.resumed + calls.load(), last.total);
    EXPECT_LE(last.resumed + calls.load(), last.total + last.resumed / 16);
    EXPECT_EQ(last.saved, last.total);
  }

  // Returns the only slot, or the folder itself if it has none.
  std::string slot() const {
    const auto names = *platform::list_folder(folder.path());
    return !names.empty() && names.back().starts_with("range-") ? folder.path_of(names.back())
                                                                : folder.path();
  }
  std::string read(const char* name) {
    return *platform::read_file(platform::join_path(slot(), name), 1 << 20);
  }
  void write(const char* name, const std::string& bytes) {
    ASSERT_TRUE(platform::write_file_atomically(platform::join_path(slot(), name), bytes));
  }
  void damage(const char* name) {
    std::string bytes = read(name);
    bytes[bytes.size() - 50] ^= 1;
    write(name, bytes);
  }

  platform::TemporaryFolder folder = *platform::TemporaryFolder::create();
  RangeOptions options = on_threads(1);
  std::atomic<std::uint64_t> calls = 0;
  RangeProgress last;
  std::vector<std::string> warnings;
};

TEST_F(Checkpoint, IsSmallAndResumesOnOtherWorkers) {
  EXPECT_THROW(run(30000), int);
  EXPECT_LT(read("longhaul.checkpoint").size(), 3000);
  options.threads = 5;
  expect_resumes();
  EXPECT_EQ(run(), expected_sum(kRange));
  EXPECT_EQ(last.resumed, 0) << "a range that has given its result runs afresh";
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(Checkpoint, OfVersionOneIsStillRead) {
  write("longhaul.checkpoint",
        *platform::read_file(LONGHAUL_SOURCE_DIR "/tests/ranges/version1.checkpoint", 1 << 20));
  expect_resumes();
  EXPECT_EQ(last.resumed, 4369);
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(Checkpoint, OfVersionOneIsNotUsedOnceFinished) {
  write("longhaul.checkpoint",
        *platform::read_file(LONGHAUL_SOURCE_DIR "/tests/ranges/version1.checkpoint", 1 << 20));
  const store::CheckpointLabel label = (*store::find_checkpoint(slot()))->reader.label();
  ranges::Writer record;
  record(std::uint32_t{1});
  record(std::vector<ranges::Finished>{{{kRange.begin, kRange.end}, "12345678"}});
  ASSERT_TRUE(store::CheckpointStore::open(slot(), label)->save(record.bytes));
  EXPECT_EQ(run(), expected_sum(kRange));
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("a run that finished")));
}

TEST_F(Checkpoint, KeepsTheMatchOfASearch) {
  const Predicate matches = [&](Index i) { return ++calls, i >= 1234; };
  RangeOptions spoilt = options;
  spoilt.on_progress = [](const RangeProgress& progress) {
    if (progress.remaining == Seconds(0)) throw 0;
  };
  EXPECT_THROW(find_if(kEndless, matches, spoilt), int);
  calls = 0;
  EXPECT_EQ(find_if(kEndless, matches, options), Index(1234));
  EXPECT_LT(calls, 200);
}

TEST_F(Checkpoint, ThatIsDamagedGivesWayToThePreviousOrIsRefused) {
  EXPECT_THROW(run(10000), int);
  EXPECT_THROW(run(10000), int);
  damage("longhaul.checkpoint");
  EXPECT_THROW(run(10000), int);
  EXPECT_GT(last.resumed, 0);
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("using the checkpoint before it")));
  damage("longhaul.checkpoint");
  damage("longhaul.checkpoint.previous");
  EXPECT_THAT([&] { run(); }, fails_with(LONGHAUL_ERROR_CHECKPOINT, "damaged"));
  EXPECT_EQ(calls, 0);
}

TEST_F(Checkpoint, SharesItsFolderWithOtherRanges) {
  EXPECT_THROW(run(10000), int);
  const Range shorter = {kRange.begin, kRange.end - 1};
  EXPECT_EQ(sum(shorter, reference::Wobble(), options), expected_sum(shorter));
  EXPECT_EQ(count_if(kRange, Predicate([](Index) { return true; }), options), 50001);
  options.name = "other";
  EXPECT_THROW(run(20000), int);
  EXPECT_EQ(last.resumed, 0);
  expect_resumes();
  options.name = "wobble";
  expect_resumes();
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(Checkpoint, WithASoundChecksumIsStillNotTrusted) {
  EXPECT_THROW(run(100), int);
  const store::CheckpointLabel label = (*store::find_checkpoint(slot()))->reader.label();
  const auto refuses = [&](std::uint32_t version, const std::vector<ranges::Finished>& nodes,
                           const char* text) {
    ranges::Writer record;
    record(version);
    record(nodes);
    ASSERT_TRUE(store::CheckpointStore::open(slot(), label)->save(record.bytes));
    EXPECT_THAT([&] { run(); }, fails_with(LONGHAUL_ERROR_CHECKPOINT, text));
  };
  const ranges::Finished node = {{kTwoTo64, kTwoTo64 + 4}, "12345678"};
  refuses(2, {}, "needs a newer longhaul");
  refuses(1, {node, node}, "already accounted for");
  refuses(1, {{{0, 4}, node.value}}, "no chunk of the range");
  refuses(1, {{node.node, "1"}}, "has 1 bytes, not 8");
}

TEST_F(Checkpoint, IsNotSharedByTwoRuns) {
  RangeOptions first = options;
  first.on_progress = [&](const RangeProgress&) {
    EXPECT_THAT([&] { run(); }, fails_with(LONGHAUL_ERROR_CHECKPOINT, "another run"));
    throw 0;
  };
  EXPECT_THROW(sum(kRange, reference::Wobble(), first), int);
}

}  // namespace
}  // namespace longhaul
