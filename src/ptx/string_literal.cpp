#include "ptx/string_literal.h"

#include <charconv>

namespace longhaul::ptx::syntax {

std::string decode_string(std::string_view literal) {
  std::string text;
  for (std::string_view rest = literal.substr(1, literal.size() - 2); !rest.empty();) {
    unsigned char byte = 0;
    if (rest.size() >= 4 && rest[0] == '\\' &&
        std::from_chars(&rest[1], rest.data() + 4, byte, 8).ptr == rest.data() + 4) {
      text += static_cast<char>(byte);
      rest.remove_prefix(4);
    } else {
      text += rest[0];
      rest.remove_prefix(rest.starts_with("\\\\") ? 2 : 1);
    }
  }
  return text;
}

std::string encode_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const auto digit = [&](int shift) { return static_cast<char>('0' + (byte >> shift & 7)); };
    if (c == '\\') {
      literal += "\\\\";
    } else if (c == '"' || byte < ' ' || byte > '~') {
      literal += {'\\', digit(6), digit(3), digit(0)};
    } else {
      literal += c;
    }
  }
  return literal + '"';
}

}  // namespace longhaul::ptx::syntax
