#include "base/text.h"

#include <fmt/core.h>

#include <cstdint>
#include <locale>

namespace longhaul {
namespace {

// A character, or one byte that starts none.
struct TextUnit {
  std::string_view bytes;
  uint32_t value;
  bool valid;
};

TextUnit take_text_unit(std::string_view& text) {
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* const start = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* next = start;
  char32_t value = 0;
  char32_t* written = &value;
  std::mbstate_t state{};
  utf8.in(state, start, start + text.size(), next, &value, &value + 1, written);
  // g++ 12's library accepts the surrogates of UTF-16, which are not characters.
  const bool valid = next != start && (value < 0xd800 || value > 0xdfff);
  const TextUnit unit{text.substr(0, valid ? next - start : 1), valid ? value : *start, valid};
  text.remove_prefix(unit.bytes.size());
  return unit;
}

// The C1 controls, the line and paragraph separators, and the marks that reorder text.
bool steers_a_terminal(uint32_t c) {
  return (c >= 0x80 && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
         (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

std::string displayed(const TextUnit& unit) {
  if (unit.value == '\n') return "\\n";
  if (unit.value == '\r') return "\\r";
  if (unit.value == '\t') return "\\t";
  if (!unit.valid || unit.value < 0x20 || unit.value == 0x7f) return fmt::format("\\x{:02x}", unit.value);
  if (steers_a_terminal(unit.value)) return fmt::format("\\u{:04x}", unit.value);
  return std::string(unit.bytes);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) result += displayed(take_text_unit(text));
  return result;
}

std::string quote(std::string_view text, size_t max_bytes) {
  std::string result = "'";
  for (size_t used = 0; !text.empty();) {
    const TextUnit unit = take_text_unit(text);
    used += unit.bytes.size();
    if (used > max_bytes) return result + "...'";
    result += displayed(unit);
  }
  return result + "'";
}

}  // namespace longhaul
