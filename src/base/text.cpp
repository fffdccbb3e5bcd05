#include "base/text.h"

#include <fmt/core.h>

#include <array>
#include <cstdint>

namespace longhaul {
namespace {

// A character, or one byte that starts none.
struct TextUnit {
  std::string_view bytes;
  uint32_t value;
  bool valid;
};

TextUnit take_text_unit(std::string_view& text) {
  const uint32_t lead = static_cast<unsigned char>(text.front());
  const auto take = [&](size_t size, uint32_t value, bool valid) {
    const TextUnit unit{text.substr(0, size), value, valid};
    text.remove_prefix(size);
    return unit;
  };
  if (lead < 0x80) return take(1, lead, true);

  size_t size = 0;
  while ((lead & (0x80U >> size)) != 0) ++size;
  if (size < 2 || size > 4 || size > text.size()) return take(1, lead, false);
  uint32_t value = lead & (0x7fU >> size);
  for (size_t i = 1; i < size; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if ((byte & 0xc0U) != 0x80) return take(1, lead, false);
    value = value << 6 | (byte & 0x3fU);
  }
  constexpr std::array<uint32_t, 5> kSmallestOfSize = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xd800 && value <= 0xdfff;
  if (value < kSmallestOfSize[size] || surrogate || value > 0x10ffff) return take(1, lead, false);
  return take(size, value, true);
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

std::string valid_utf8(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const TextUnit unit = take_text_unit(text);
    result += unit.valid ? unit.bytes : "\ufffd";
  }
  return result;
}

}  // namespace longhaul
