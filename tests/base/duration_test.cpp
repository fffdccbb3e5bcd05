#include "base/duration.h"

#include <gmock/gmock.h>

#include <random>
#include <utility>
#include <vector>

namespace longhaul {
namespace {

using namespace std::chrono_literals;

TEST(Duration, ReadsWhatPeopleType) {
  const std::vector<std::pair<std::string, Duration>> cases = {{"50ms", 50ms},
                                                               {"50 ms", 50ms},
                                                               {"0.05s", 50ms},
                                                               {".05s", 50ms},
                                                               {"2S", 2s},
                                                               {"2.s", 2s},
                                                               {"50MS", 50ms},
                                                               {"100us", 100us},
                                                               {"100µs", 100us},
                                                               {"100μs", 100us},
                                                               {"7ns", 7ns},
                                                               {"1h30m", 90min},
                                                               {"1.5h", 90min},
                                                               {"1h 30m 15s", 90min + 15s},
                                                               {"1 hour, 30 minutes", 90min},
                                                               {"2 Seconds", 2s},
                                                               {"1 sec", 1s},
                                                               {"3 mins", 3min},
                                                               {"5 milliseconds", 5ms},
                                                               {"2d", 48h},
                                                               {" \t50ms\r\n", 50ms},
                                                               {"50\u00a0ms", 50ms},
                                                               {"+5ms", 5ms},
                                                               {"1e-3s", 1ms},
                                                               {"0s", 0s},
                                                               {"010ms", 10ms},
                                                               {"1.001s", 1001ms},
                                                               {"0.6ns", 1ns},
                                                               {"36500d", 36500 * 24h}};
  for (const auto& [text, expected] : cases) {
    const Result<Duration> parsed = parse_duration(text);
    ASSERT_TRUE(parsed) << parsed.error().message;
    EXPECT_EQ(parsed->count(), expected.count()) << text;
  }
}

TEST(Duration, ExplainsWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"50", "needs a unit"},
      {"0", "needs a unit"},
      {"1h30", "needs a unit"},
      {"", "a number and a unit"},
      {"ms", "a number and a unit"},
      {"NaN", "a number and a unit"},
      {"nans", "a number and a unit"},
      {"inf s", "a number and a unit"},
      {"5s later", "a number and a unit"},
      {"-5ms", "negative"},
      {"−5ms", "negative"},
      {"+-5ms", "negative"},
      {"1h -5m", "negative"},
      {"1,5s", "point for decimals"},
      {"1,000ms", "without commas"},
      {"5 parsecs", "'parsecs' is not a unit"},
      {"5mss", "'mss' is not a unit"},
      {"0x10s", "'x' is not a unit"},
      {"1.2.3s", "'.' is not a unit"},
      {"1s1s", "each unit once"},
      {"5s1h", "largest first"},
      {"99999999999999999999h", "limit of 36500 days"},
      {"36500d1s", "limit of 36500 days"},
      {"1e999s", "out of range"},
      {"0.1ns", "1ns"}};
  for (const auto& [text, cause] : cases) {
    const Result<Duration> parsed = parse_duration(text);
    ASSERT_FALSE(parsed) << text;
    EXPECT_THAT(parsed.error().message, testing::StartsWith("'" + text + "' is not a duration: "));
    EXPECT_THAT(parsed.error().message, testing::HasSubstr(cause));
  }
}

TEST(Duration, ErrorIsOneShortLineWhateverTheInput) {
  const std::string message = parse_duration("5\x1b[2J\n" + std::string(100'000, 'x')).error().message;
  EXPECT_LT(message.size(), 250U);
  EXPECT_EQ(message.find_first_of("\n\x1b"), std::string::npos);
}

TEST(Duration, FormatsForPeople) {
  const std::vector<std::pair<Duration, std::string>> cases = {{0s, "0s"},
                                                               {999ns, "999ns"},
                                                               {1500ns, "1.5us"},
                                                               {50ms, "50ms"},
                                                               {100ms, "100ms"},
                                                               {1254ms, "1.25s"},
                                                               {999600us, "1s"},
                                                               {59960ms, "1m"},
                                                               {90s, "1m30s"},
                                                               {90min, "1h30m"},
                                                               {3601s, "1h1s"},
                                                               {-50ms, "-50ms"},
                                                               {Duration::min(), "-2562047h47m17s"}};
  for (const auto& [duration, text] : cases) EXPECT_EQ(format_duration(duration), text);
}

TEST(Duration, FormattedTextReadsBackWithinOnePercent) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const Duration duration(random() >> (4 + i % 60));
    const Result<Duration> parsed = parse_duration(format_duration(duration));
    ASSERT_TRUE(parsed) << parsed.error().message;
    EXPECT_LE(std::chrono::abs(*parsed - duration).count(), duration.count() / 100) << duration.count();
  }
}

}  // namespace
}  // namespace longhaul
