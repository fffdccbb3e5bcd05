#include "doctor/lines.h"

#include <array>
#include <charconv>
#include <chrono>

#include "base/text.h"
#include "platform/file.h"
#include "platform/standard_input.h"
#include "platform/text_encoding.h"

namespace longhaul::doctor {
namespace {

bool looks_binary(std::string_view text) {
  text = text.substr(0, 4096);
  size_t controls = 0;
  for (const char c : text) {
    if (c > 0 && c < ' ' && !contains("\t\n\r\f\b\x1a\x1b", {&c, 1})) ++controls;
  }
  return controls * 50 > text.size();
}

Result<std::string> read_whole_stdin(std::uint64_t max_bytes) {
  std::string bytes;
  std::array<char, 1 << 14> buffer{};
  while (bytes.size() <= max_bytes) {
    const auto count = platform::read_stdin(buffer.data(), buffer.size(), std::chrono::hours(1));
    if (!count) return tl::unexpected(count.error());
    if (*count == 0U) return bytes;
    bytes.append(buffer.data(), count->value_or(0));
  }
  return fail("stdin has more than the limit of {} MiB; give only the part that matters", max_bytes >> 20);
}

}  // namespace

std::string input_name(const std::string& path) { return path == kStdinPath ? "stdin" : path; }

Result<std::string> read_text(const std::string& path, std::uint64_t max_bytes) {
  auto text = path == kStdinPath ? read_whole_stdin(max_bytes) : platform::read_file(path, max_bytes);
  if (!text) return text;
  text = platform::decode_marked_text(std::move(*text));
  if (!text) return fail("cannot read {}: {}", quote(input_name(path)), text.error().message);

  // A crash leaves NULs in a log, and a web page puts no-break spaces in what is copied from it.
  char* const start = text->data();
  char* out = start;
  for (const char* in = start, *end = start + text->size(); in != end; ++in) {
    if (in[0] == '\xc2' && in[1] == '\xa0') {
      *out++ = ' ';
      ++in;
    } else if (*in != '\0') {
      *out++ = *in;
    }
  }
  text->resize(static_cast<size_t>(out - start));
  if (looks_binary(*text))
    return fail("{} is not text; unpack it, or export it as text", quote(input_name(path)));
  return text;
}

std::optional<std::string_view> Lines::next() {
  if (rest_.empty()) return std::nullopt;
  size_t size = 0;
  const char* const start = rest_.data();
  for (const size_t most = rest_.size(); size < most && start[size] != '\n' && start[size] != '\r';) ++size;
  const std::string_view line = rest_.substr(0, size);
  rest_.remove_prefix(size);
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
  ++number_;
  return trimmed(line);
}

std::string Lines::place() const { return fmt::format("{}:{}", name_, number_); }

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\x1a";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char *c = lower.data(), *end = c + lower.size(); c != end; ++c) {
    if (*c >= 'A' && *c <= 'Z') *c += 'a' - 'A';
  }
  return lower;
}

std::optional<std::uint64_t> whole_number(std::string_view text, int base) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace longhaul::doctor
