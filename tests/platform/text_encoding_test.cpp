#include "platform/text_encoding.h"

#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace longhaul::platform {
namespace {

std::string marked_utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u'\ufeff' + std::u16string(text)) {
    const auto low = static_cast<char>(unit), high = static_cast<char>(unit >> 8);
    bytes += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

std::string decoded(const std::string& bytes) {
  const Result<std::string> text = decode_marked_text(bytes);
  return text ? *text : text.error().message;
}

TEST(TextEncoding, MarkedTextBecomesUtf8) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(decoded(marked_utf16(u"größe\r\n核 🙂", big_endian)), "größe\r\n核 🙂");
    EXPECT_EQ(decoded(marked_utf16(u"", big_endian)), "");
  }
  EXPECT_EQ(decoded("\ufeffgröße"), "größe");
  EXPECT_EQ(decoded("no mark \xff"), "no mark \xff");
}

TEST(TextEncoding, DamageIsNamedWithItsPlace) {
  for (const std::string& bytes : {marked_utf16(u"a", false) + 'x', marked_utf16(u"a\xd83d", false),
                                   marked_utf16(u"a\xd83dz", false), marked_utf16(u"a\xde42z", true)}) {
    EXPECT_EQ(decoded(bytes), "its UTF-16 is damaged at byte 4; save it again");
  }
}

}  // namespace
}  // namespace longhaul::platform
