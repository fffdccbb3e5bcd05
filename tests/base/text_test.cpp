#include "base/text.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>
#include <vector>

#include "base/demangle.h"

namespace longhaul {
namespace {

TEST(Text, PrintableEscapesOnlyWhatATerminalWouldActOn) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"größe 核 🙂 a\\b", "größe 核 🙂 a\\b"},
      {"a\nb\r\t", R"(a\nb\r\t)"},
      {"\x1b[31m\x7f", R"(\x1b[31m\x7f)"},
      {std::string("a\0z", 3), R"(a\x00z)"},
      {"\xc2\x9b", "\\u009b"},
      {std::string("\xe2\x80") + "\xae", "\\u202e"},
      {"\xff\x80", R"(\xff\x80)"},
      {"cut \xe6\xa0", R"(cut \xe6\xa0)"},
      {"\xe6z!", R"(\xe6z!)"},
      {"overlong \xc0\xaf", R"(overlong \xc0\xaf)"},
      {"surrogate \xed\xa0\x80", R"(surrogate \xed\xa0\x80)"},
      {"too high \xf4\x90\x80\x80", R"(too high \xf4\x90\x80\x80)"}};
  for (const auto& [text, shown] : cases) EXPECT_EQ(printable(text), shown);
}

TEST(Text, AnyBytesBecomeValidTextWithoutControls) {
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    std::string bytes(random() % 12, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string shown = printable(bytes);
    EXPECT_TRUE(std::ranges::none_of(shown, [](unsigned char c) { return c < 0x20 || c == 0x7f; }));
    EXPECT_EQ(printable(shown), shown);
    EXPECT_NO_THROW(nlohmann::json(shown).dump()) << "not UTF-8";
  }
}

TEST(Text, QuoteCutsBetweenCharacters) {
  EXPECT_EQ(quote("my file\n"), "'my file\\n'");
  EXPECT_EQ(quote("aöb", 4), "'aöb'");
  EXPECT_EQ(quote("aöb", 2), "'a...'");
}

TEST(Demangle, ChangesOnlyMangledNames) {
  EXPECT_EQ(demangle("_Z8sqrt_sumPfPji"), "sqrt_sum(float*, unsigned int*, int)");
  EXPECT_EQ(demangle("_ZN2ns4fillILi4EEEvPf"), "void ns::fill<4>(float*)");
  EXPECT_EQ(demangle("__nv_static_23__b1d4fc78_4_m_cu__Z1kPi__Z2skv"), "sk()");
  EXPECT_EQ(demangle("__nv_static_99__short"), "__nv_static_99__short");
}

TEST(Text, AShortNameLosesItsDeepestArgumentsFirst) {
  const std::string word(100, 'w');
  EXPECT_EQ(short_name("_ZN2ns4fillILi4EEEvPf"), "void ns::fill<4>(float*)");
  EXPECT_EQ(short_name("_Z4scanI6PolicyI100" + word + "EEvPf"), "void scan<Policy<...> >(float*)");
  EXPECT_EQ(short_name("_ZN12_GLOBAL__N_14scanI100" + word + "EEvv"),
            "void (anonymous namespace)::scan<...>()");
  EXPECT_EQ(short_name(word + word), word + word);
  for (const char* name : {"", "f", "i", "saxpy", "_Z", "_Z99short"}) EXPECT_EQ(demangle(name), name);
  const std::string deep = "_Z1f" + std::string(1'000'000, 'P') + "i";
  EXPECT_TRUE(demangle(deep) == deep);
}

}  // namespace
}  // namespace longhaul
