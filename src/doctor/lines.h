// Text as people save and paste it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace longhaul::doctor {

constexpr std::uint64_t kMaxLogBytes = 64 << 20;

constexpr std::string_view kStdinPath = "-";

// Returns the name of a file, or of stdin, for messages and sources.
std::string input_name(const std::string& path);

// Reads a file or stdin as UTF-8, and refuses one that is not text.
Result<std::string> read_text(const std::string& path, std::uint64_t max_bytes);

// Each line without the space around it, whether it ends in LF, CRLF or CR.
class Lines {
 public:
  // `text` must outlive this.
  Lines(std::string_view text, std::string name) : rest_(text), name_(std::move(name)) {}

  std::optional<std::string_view> next();

  // "NAME:NUMBER" of the line last returned.
  std::string place() const;

 private:
  std::string_view rest_;
  std::string name_;
  std::uint64_t number_ = 0;
};

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Empty unless all of `text` is digits.
std::optional<std::uint64_t> whole_number(std::string_view text, int base = 10);

}  // namespace longhaul::doctor
