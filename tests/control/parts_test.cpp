// The parts of control, and of the runtime's side of it, that need no process.
#include <gtest/gtest.h>

#include <csignal>
#include <memory>

#include "control/wording.h"
#include "platform/interrupt_deferral.h"
#include "platform/interrupts.h"

namespace longhaul::control {
namespace {

using namespace std::chrono_literals;
using run_folder::JobStatus;

TEST(Wording, SpansReachMillionsOfYears) {
  constexpr double kYear = 31'557'600;
  for (const auto& [seconds, text] : {std::pair(59.9, "59s"),
                                      {200, "3m20s"},
                                      {18'720, "5h12m"},
                                      {41 * 86'400, "41 days"},
                                      {2.5 * kYear, "2.5 years"},
                                      {99.7 * kYear, "100 years"},
                                      {999'900 * kYear, "1 million years"},
                                      {2.5e6 * kYear, "2.5 million years"},
                                      {4e10 * kYear, "40 billion years"},
                                      {3e17 * kYear, "3.0e+17 years"}}) {
    EXPECT_EQ(format_span(seconds), text);
  }
  EXPECT_EQ(run_folder::format_percentage(0.99999), "99.9%");
  EXPECT_EQ(run_folder::format_percentage(1e-15), "<0.1%");
}

TEST(Wording, TheLineFitsAndHoldsOnlyText) {
  LongKernel kernel = {
      .elapsed = 10s,
      .status = {.method = run_folder::SlicingMethod::Threads, .fraction = 0.25, .total_seconds = 40}};
  kernel.status.name.set("solve\033[2J\u00e9(float*, int)");
  EXPECT_EQ(progress_line({kernel}, 80), "solve\\x1b[2J\?\?(float*, int): 10s elapsed, 25.0% done, 30s left");
  kernel.status.name.set("solve(float*, int)");
  kernel.status.may_end_sooner = true;
  EXPECT_EQ(progress_line({kernel, kernel}, 60), "solve: 10s elapsed, 25.0% done, up to 30s left (+1 more)");
  kernel.status.name.set(std::string(5000, 'k'));
  for (std::size_t columns = 0; columns < 90; ++columns)
    EXPECT_EQ(progress_line({kernel}, columns).size(), columns);
}

TEST(Wording, TheWholeRunAndItsSummaryHoldOnlyText) {
  const RunProgress progress = {.elapsed = 200s,
                                .launches = 1'204'000,
                                .launches_per_second = 6019.6,
                                .busy_share = 0.871,
                                .top_kernel = "step\033",
                                .since_save = 41s};
  EXPECT_EQ(
      progress_line(progress, 200),
      "3m20s elapsed, 1,204,000 launches at 6,020/s, GPU 87% busy, saved 41s ago, top kernel step\\x1b");
  EXPECT_EQ(progress_line(progress, 20).size(), 20U);

  std::vector<run_folder::StatsRow> rows;
  for (std::uint64_t ms = 1; ms <= 12; ++ms) {
    rows.push_back(
        {.symbol = "k\n",
         .counts = {.launches = 2, .longest_ns = ms * 500'000, .total_ns = ms * 1'000'000, .timed = 2}});
  }
  const std::vector<std::string> lines = summary_table(rows);
  ASSERT_EQ(lines.size(), 12U);
  EXPECT_EQ(lines[1], "whole              2       6ms      12ms  k\\n");
  EXPECT_EQ(lines[11], "                   4       1ms       3ms  and 2 more");
}

TEST(RunProgress, RatesAreThoseOfTheLastSecondOrTwo) {
  run_folder::RunPage page;
  page.started = TimePoint(100s);
  const auto busy_share_at = [&](Duration time) {
    return read_progress(page, "", page.started + time).busy_share;
  };
  page.busy_ns = 400'000'000;
  EXPECT_DOUBLE_EQ(busy_share_at(500ms), 0.8);
  EXPECT_DOUBLE_EQ(busy_share_at(1s), 0.4);
  EXPECT_DOUBLE_EQ(busy_share_at(2s), 0);
  page.busy_ns += 750'000'000;
  EXPECT_DOUBLE_EQ(busy_share_at(2500ms), 0.5);
}

TEST(StatusPage, ShowsOnlyWhatIsPostedAndReusesSlots) {
  const auto page = std::make_unique<run_folder::StatusPage>();
  for (std::size_t slot = 0; slot < run_folder::StatusPage::kSlots; ++slot) EXPECT_EQ(page->claim(), slot);
  EXPECT_EQ(page->claim(), std::nullopt);
  page->post(63, {.id = 1});
  page->post(5, {.id = 2});
  page->post(5, {.id = 3});
  ASSERT_EQ(page->statuses().size(), 2U);
  EXPECT_EQ(page->statuses()[1].id, 3U);
  page->release(5);
  EXPECT_EQ(page->claim(), 5U);
  EXPECT_EQ(page->statuses().size(), 1U);
}

volatile std::sig_atomic_t first_calls;
volatile std::sig_atomic_t second_calls;
void (*chained)(int);

TEST(Interrupts, AHandlerThatChainsToTheOneItFoundDoesNotRecurse) {
  platform::Interrupts interrupts;
  const auto original = std::signal(SIGINT, [](int) { first_calls = first_calls + 1; });
  interrupts.listen();
  void (*const second)(int) = [](int signal) {
    second_calls = second_calls + 1;
    chained(signal);
  };
  chained = std::signal(SIGINT, second);
  interrupts.renew();
  const auto before = platform::Interrupts::count();
  std::raise(SIGINT);
  EXPECT_GT(platform::Interrupts::count(), before);
  EXPECT_EQ(std::pair(+first_calls, +second_calls), std::pair(1, 1));
  interrupts.stop_listening();
  EXPECT_EQ(std::signal(SIGINT, original), second);
}

volatile std::sig_atomic_t seen_value;

TEST(Interrupts, ADeferredOneCountsAtOnceAndReachesTheHandlerLaterAsItWasSent) {
  struct sigaction action{};
  struct sigaction original{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    seen_value = seen_value + info->si_value.sival_int;
  };
  sigaction(SIGINT, &action, &original);
  platform::Interrupts interrupts;
  interrupts.listen();
  const auto before = platform::Interrupts::count();
  {
    const platform::InterruptDeferral deferral;
    pthread_sigqueue(pthread_self(), SIGINT, {.sival_int = 42});
    EXPECT_TRUE(deferral.holds_one());
    EXPECT_EQ(std::pair(+seen_value, platform::Interrupts::count()), std::pair(0, before + 1));
  }
  EXPECT_EQ(std::pair(+seen_value, platform::Interrupts::count()), std::pair(42, before + 1));
  interrupts.stop_listening();
  sigaction(SIGINT, &original, nullptr);
}

}  // namespace
}  // namespace longhaul::control
