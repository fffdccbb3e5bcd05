// The parts of control, and of the runtime's side of it, that need no process.
#include <gtest/gtest.h>

#include <csignal>
#include <memory>

#include "control/wording.h"
#include "platform/interrupt_deferral.h"
#include "platform/interrupts.h"
#include "runtime/jobs/trend.h"

namespace longhaul::control {
namespace {

using namespace std::chrono_literals;
using runtime::Notice;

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
  EXPECT_EQ(runtime::format_percentage(0.99999), "99.9%");
  EXPECT_EQ(runtime::format_percentage(1e-15), "<0.1%");
}

TEST(Wording, TheLineFitsAndHoldsOnlyText) {
  LongKernel kernel = {.elapsed = 10s, .notice = {.fraction = 0.25, .total_seconds = 40}};
  kernel.notice.name.set("solve\033[2J\u00e9(float*, int)");
  EXPECT_EQ(progress_line({kernel}, 80), "solve\\x1b[2J\?\?(float*, int): 10s elapsed, 25.0% done, 30s left");
  kernel.notice.name.set("solve(float*, int)");
  kernel.notice.may_end_sooner = true;
  EXPECT_EQ(progress_line({kernel, kernel}, 60), "solve: 10s elapsed, 25.0% done, up to 30s left (+1 more)");
  kernel.notice.name.set(std::string(5000, 'k'));
  for (std::size_t columns = 0; columns < 90; ++columns)
    EXPECT_EQ(progress_line({kernel}, columns).size(), columns);
}

TEST(Trend, AFractionMayMoveInStepsButNotStall) {
  using enum Notice::Trend;
  const struct {
    int second;
    std::optional<double> fraction;
    std::uint64_t digest;
    Notice::Trend trend;
  } steps[] = {{1, {}, 1, Unknown},     {2, 0, 2, Changing},     {3, 0, 1, Unchanged},
               {4, 0.1, 3, Advancing},  {16, 0.1, 4, Advancing}, {17, 0.1, 5, Changing},
               {18, 0.1, 5, Unchanged}, {20, 0.5, 5, Advancing}};
  runtime::TrendFinder finder;
  Notice notice;
  for (const auto& step : steps) {
    finder.add({.fraction = step.fraction, .digest = step.digest}, std::chrono::seconds(step.second), notice);
    EXPECT_EQ(notice.trend, step.trend) << step.second;
    EXPECT_EQ(notice.total_seconds.has_value(), step.trend == Advancing) << step.second;
  }
  EXPECT_EQ(notice.total_seconds, 40);
}

TEST(Board, ShowsOnlyWhatIsPostedAndReusesSlots) {
  const auto board = std::make_unique<runtime::Board>();
  for (std::size_t slot = 0; slot < runtime::Board::kSlots; ++slot) EXPECT_EQ(board->claim(), slot);
  EXPECT_EQ(board->claim(), std::nullopt);
  board->post(63, {.id = 1});
  board->post(5, {.id = 2});
  board->post(5, {.id = 3});
  ASSERT_EQ(board->notices().size(), 2U);
  EXPECT_EQ(board->notices()[1].id, 3U);
  board->release(5);
  EXPECT_EQ(board->claim(), 5U);
  EXPECT_EQ(board->notices().size(), 1U);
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
