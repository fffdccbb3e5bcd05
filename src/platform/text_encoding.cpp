#include "platform/text_encoding.h"

#include <cstdint>
#include <locale>

namespace longhaul::platform {

Result<std::string> decode_marked_text(std::string bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return bytes.substr(3);
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;
  const std::size_t low = bytes[0] == '\xff' ? 0 : 1;
  std::u16string units;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    units += static_cast<char16_t>(static_cast<std::uint8_t>(bytes[at + low]) |
                                   static_cast<std::uint8_t>(bytes[at + 1 - low]) << 8);
  }

  const auto& utf8 = std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::u8string text(3 * units.size(), u8'\0');
  const char16_t* read = units.data();
  char8_t* written = text.data();
  std::mbstate_t state{};
  utf8.out(state, read, read + units.size(), read, written, written + text.size(), written);
  const auto stop = static_cast<std::size_t>(2 + 2 * (read - units.data()));
  if (stop != bytes.size()) return fail("its UTF-16 is damaged at byte {}; save it again", stop);
  return std::string(text.data(), written);
}

}  // namespace longhaul::platform
