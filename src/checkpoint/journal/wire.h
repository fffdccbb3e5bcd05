// Encodes and decodes the numbers and text in a checkpoint. A number is LEB128, and text follows its length.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longhaul::checkpoint {

inline void put_number(std::string& bytes, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

inline void put_text(std::string& bytes, std::string_view text) {
  put_number(bytes, text.size());
  bytes += text;
}

// Once a read has failed, every later read returns zero or empty text.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes = {}) : rest_(bytes) {}

  bool failed() const { return failed_; }
  bool at_end() const { return rest_.empty(); }

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    give_up();
    return 0;
  }

  std::string_view text() {
    const std::uint64_t size = number();
    if (size > rest_.size()) give_up();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

 private:
  void give_up() {
    failed_ = true;
    rest_ = {};
  }

  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace longhaul::checkpoint
