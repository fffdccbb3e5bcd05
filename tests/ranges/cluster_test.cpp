// Ranks as threads of one process, where a test can see into each. test_mpi.py has real ones.
#include <atomic>
#include <deque>
#include <future>
#include <mutex>

#include "ranges/helpers.h"
#include "ranges/messages.h"

namespace longhaul {
namespace {

class Cluster : public testing::Test {
 public:
  static constexpr int kRanks = 3;

  void TearDown() override {
    for (const Rank& rank : ranks_) EXPECT_TRUE(rank.inbox.empty());
  }

  void on_each_rank(const std::function<void(int, RangeOptions&)>& body) {
    std::vector<std::future<void>> running(kRanks);
    for (int number = 0; number < kRanks; ++number) {
      running[number] = std::async(std::launch::async, [&, number] {
        ranks_[number].all = this;
        const longhaul_cluster cluster = {sizeof cluster,  number, kRanks, 0, 1, 0,
                                          &ranks_[number], send,   receive};
        RangeOptions options = on_threads(2);
        options.cluster = &cluster;
        body(number, options);
      });
    }
    for (std::future<void>& each : running) each.get();
  }

  // Sees each message to rank 0, and may change it.
  std::function<void(ranges::Report&)> meddle = [](ranges::Report&) {};

 private:
  struct Rank {
    Cluster* all = nullptr;
    std::deque<std::pair<int, std::string>> inbox;
    std::string message;
  };

  static int32_t send(int32_t to, const void* bytes, std::uint64_t count, void* user) {
    Rank* own = static_cast<Rank*>(user);
    const std::lock_guard lock(own->all->mutex_);
    std::string message(static_cast<const char*>(bytes), count);
    if (to == 0) {
      ranges::Reader reader(std::string_view(message).substr(sizeof ranges::kMessageVersion));
      ranges::Writer writer = {message.substr(0, sizeof ranges::kMessageVersion)};
      ranges::Report report;
      report.pass_through(reader);
      own->all->meddle(report);
      report.pass_through(writer);
      message = writer.bytes;
    }
    own->all->ranks_[to].inbox.emplace_back(own - own->all->ranks_, message);
    return 0;
  }

  static int32_t receive(int32_t* from, const void** bytes, std::uint64_t* count, void* user) {
    Rank& own = *static_cast<Rank*>(user);
    const std::lock_guard lock(own.all->mutex_);
    if (own.inbox.empty()) return 0;
    std::tie(*from, own.message) = own.inbox.front();
    own.inbox.pop_front();
    *bytes = own.message.data();
    *count = own.message.size();
    return 1;
  }

  std::mutex mutex_;
  Rank ranks_[kRanks];
};

TEST_F(Cluster, LeavesTheWorkToTheRankThatIsFast) {
  constexpr Range kRange = {kTwoTo64 - 9000, kTwoTo64 + 1000};
  std::atomic<int> fast_calls = 0;
  on_each_rank([&](int rank, RangeOptions& options) {
    const Term term = [&](Index i) {
      if (rank == 2 && ++fast_calls == 9900) fast_calls.notify_all();
      for (int seen = 0; rank != 2 && (seen = fast_calls) < 9900;) fast_calls.wait(seen);
      return reference::Wobble()(i);
    };
    EXPECT_EQ(sum(kRange, term, options), expected_sum(kRange));
  });
}

TEST_F(Cluster, TakesBackWhatARankCannotUse) {
  constexpr Range kRange = {3, 100000};
  std::atomic<bool> has_returned = false;
  meddle = [&, is_first = true](ranges::Report& report) mutable {
    // As if the rank had been very fast until now.
    if (std::exchange(is_first, false)) report.wanted = report.stats.hunger = 50000;
    if (report.returned.count() > 1000) has_returned = true, has_returned.notify_all();
  };
  on_each_rank([&](int, RangeOptions& options) {
    const Term term = [&](Index i) { return has_returned.wait(false), reference::Wobble()(i); };
    EXPECT_EQ(sum(kRange, term, options), expected_sum(kRange));
  });
}

TEST_F(Cluster, RunsOneRangeAfterAnother) {
  on_each_rank([](int, RangeOptions& options) {
    EXPECT_EQ(count_if({4, 4}, Predicate(), options), 0);
    EXPECT_EQ(find_if(kEndless, Predicate([](Index i) { return i > 200000; }), options), Index(200001));
    EXPECT_EQ(count_if({0, 1}, Predicate([](Index) { return true; }), options), 1);
  });
}

TEST_F(Cluster, StopsWhenAnyRankIsAskedTo) {
  const std::atomic<bool> stop = true;
  on_each_rank([&](int rank, RangeOptions& options) {
    if (rank == 1) options.stop = &stop;
    EXPECT_THAT([&] { sum(kEndless, reference::Wobble(), options); },
                fails_with(LONGHAUL_ERROR_INTERRUPTED, "stopped"));
  });
}

TEST_F(Cluster, TellsAllRanksOfOnesFailure) {
  on_each_rank([](int rank, RangeOptions& options) {
    if (rank == 2) {
      EXPECT_THROW(sum(kEndless, [](Index) -> double { throw 0; }, options), int);
    } else {
      EXPECT_THAT([&] { sum(kEndless, reference::Wobble(), options); },
                  fails_with(LONGHAUL_ERROR_INTERNAL, "rank 2: the functor failed"));
    }
    EXPECT_THAT([&] { sum({0, rank == 1 ? 11U : 10U}, reference::Wobble(), options); },
                fails_with(LONGHAUL_ERROR_INVALID, "up to 11', while rank 0 runs"));
    if (rank == 1) options.where = Where::Gpu;
    EXPECT_THAT([&] { sum({0, 10}, reference::Wobble(), options); },
                fails_with(LONGHAUL_ERROR_INVALID, "rank 1: the range has no kernel"));
  });
}

}  // namespace
}  // namespace longhaul
