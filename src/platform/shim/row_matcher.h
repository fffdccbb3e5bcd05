// Decides which of the bytes that a restarted program appends to a file are there already.
//
// The *old rows* are those that earlier runs appended. A new row is dropped only if it equals an old row that
// no other has matched, and that comes after the last match. So no row is ever lost, and a row that differs,
// as by a timing, is appended. A binary file works in the same way, with rows of any length.
//
//   old rows   1 a | 2 b | 3 (cut short)
//   new rows   1 a | 2 b | 3 c | 4 d         appended:  c | 4 d
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace longhaul::platform::shim {

class RowMatcher {
 public:
  // Returns up to `count` bytes of the file.
  using Read = std::function<std::string(std::uint64_t offset, std::size_t count)>;

  // The old rows lie between these offsets.
  RowMatcher(std::uint64_t first, std::uint64_t end, Read read)
      : next_(first), end_(end), read_(std::move(read)) {}

  // Returns true once nothing more will be dropped.
  bool is_done() const { return next_ >= end_ && held_.empty(); }

  bool holds_any() const { return !held_.empty(); }

  // Takes the next new bytes, and returns those to append. It may hold back the start of a row.
  std::string take(std::string_view bytes) {
    held_ += bytes;
    std::string fresh;
    std::string_view rest = held_;
    while (next_ < end_ && !rest.empty()) {
      const std::size_t newline = rest.find('\n');
      if (newline == std::string_view::npos && rest.size() < kLongestRow) break;
      const std::string_view row = rest.substr(0, std::min(newline, kLongestRow - 1) + 1);
      fresh += match(row);
      rest.remove_prefix(row.size());
    }
    if (next_ >= end_) fresh += std::exchange(rest, {});
    held_ = std::string(rest);
    return fresh;
  }

  // Returns what to append of the bytes that were held back. Call this once the program has closed the file.
  std::string flush() { return held_.empty() ? "" : match(std::exchange(held_, {})); }

 private:
  static constexpr std::size_t kLongestRow = 1 << 20;
  // Old rows that a kill cut off from their run are passed over, up to this many bytes at a time.
  static constexpr std::size_t kLookAhead = 16 << 20;
  // After this many searches in a row have failed, the rest is taken to be new.
  static constexpr int kMostMisses = 100;

  // Returns the part of `row` to append.
  std::string match(std::string_view row) {
    const std::string old = read_(next_, std::min<std::uint64_t>(row.size(), end_ - next_));
    const bool is_cut_short = next_ + old.size() == end_ && !has_appended_;
    if (row.starts_with(old) && (old.size() == row.size() || is_cut_short)) {
      next_ += old.size();
      misses_ = 0;
      return std::string(row.substr(old.size()));
    }
    const std::string ahead = read_(next_, std::min<std::uint64_t>(kLookAhead, end_ - next_));
    const std::size_t found = row.ends_with('\n') ? ahead.find('\n' + std::string(row)) : std::string::npos;
    if (found != std::string::npos) {
      next_ += found + 1 + row.size();
      misses_ = 0;
      return {};
    }
    if (++misses_ == kMostMisses) next_ = end_;
    // The last old row may have been cut short, and a row of text must not be joined to it.
    const bool is_after_torn_row = !has_appended_ && row.ends_with('\n') &&
                                   row.find('\0') == std::string_view::npos && read_(end_ - 1, 1) != "\n";
    has_appended_ = true;
    return (is_after_torn_row ? "\n" : "") + std::string(row);
  }

  std::uint64_t next_;
  std::uint64_t end_;
  Read read_;
  std::string held_;
  int misses_ = 0;
  bool has_appended_ = false;
};

}  // namespace longhaul::platform::shim
