// Decides which of the bytes that a restarted program appends to a file are there already.
//
// The *old rows* are those that earlier runs appended. New rows are dropped while they equal the old ones.
//
//   old rows   1 a | 2 b | 3 (cut short)
//   new rows   1 a | 2 b | 3 c | 4 d         appended:  c | 4 d
//
// From the first row that differs, nothing more is dropped. A record may span several rows, so the rows that
// were dropped since the *mark* are appended too. In text, the mark is the start of the latest batch that
// began with a row. In a binary file, which is one with a NUL, it is the very start.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace longhaul::platform::shim {

class RowMatcher {
 public:
  // Returns up to `count` bytes of the file.
  using Read = std::function<std::string(std::uint64_t offset, std::size_t count)>;
  using Append = std::function<void(std::string_view bytes)>;
  struct Part {
    std::uint64_t first;
    std::uint64_t end;
  };

  // The old rows lie in these parts of the file, in order.
  RowMatcher(std::vector<Part> parts, std::uint64_t file_size, Read read, Append append)
      : parts_(std::move(parts)), file_size_(file_size), read_(std::move(read)), append_(std::move(append)) {
    std::erase_if(parts_, [](const Part& part) { return part.first >= part.end; });
    for (const Part& part : parts_) end_ += part.end - part.first;
  }

  // Returns true once nothing more will be dropped.
  bool is_done() const { return next_ >= end_ && held_.empty(); }

  bool holds_any() const { return !held_.empty(); }

  // A *batch* is what the program wrote between two calls to the device, opens or closes.
  void begin_batch() {
    if (held_.empty() && is_at_row_) mark_ = next_;
  }

  // Takes the next new bytes, and appends what is needed. It may hold back the start of a row.
  void take(std::string_view bytes) {
    held_ += bytes;
    is_binary_ |= has_nul(bytes);
    std::string_view rest = held_;
    while (next_ < end_ && !rest.empty()) {
      const std::size_t newline = rest.find('\n');
      if (newline == std::string_view::npos && rest.size() < kLongestRow) break;
      const std::string_view row = rest.substr(0, std::min(newline, kLongestRow - 1) + 1);
      match(row);
      rest.remove_prefix(row.size());
    }
    if (next_ >= end_) append_(std::exchange(rest, {}));
    held_ = std::string(rest);
  }

  // Deals with the bytes that were held back. Call this once the program has closed the file.
  void flush() {
    if (!held_.empty()) match(std::exchange(held_, {}));
  }

 private:
  static constexpr std::size_t kLongestRow = 1 << 20;
  // Old rows that a kill cut off from their run are passed over, up to this many bytes at a time.
  static constexpr std::size_t kLookAhead = 16 << 20;

  static bool has_nul(std::string_view bytes) { return bytes.find('\0') != std::string_view::npos; }

  // `at` counts the bytes of the old rows only.
  std::string read_old(std::uint64_t at, std::size_t count) const {
    std::string bytes;
    for (const auto& [first, end] : parts_) {
      if (at < end - first && bytes.size() < count)
        bytes += read_(first + at, std::min<std::uint64_t>(count - bytes.size(), end - first - at));
      at -= std::min(at, end - first);
    }
    return bytes;
  }

  void match(std::string_view row) {
    is_at_row_ = row.ends_with('\n');
    const std::string old = read_old(next_, row.size());
    const bool is_cut_short = next_ + old.size() == end_ && parts_.back().end == file_size_;
    if (row.starts_with(old) && (old.size() == row.size() || is_cut_short)) {
      next_ += old.size();
      return append_(row.substr(old.size()));
    }
    const std::string ahead = read_old(mark_, kLookAhead);
    is_binary_ |= has_nul(ahead) || has_nul(read_(0, kLongestRow));
    if (!is_binary_ && is_at_row_ && next_ - mark_ < ahead.size()) {
      const std::string batch = ahead.substr(0, next_ - mark_).append(row);
      if (const std::size_t found = ahead.find('\n' + batch); found != std::string::npos) {
        mark_ += found + 1;
        next_ = mark_ + batch.size();
        return;
      }
    }
    // The last old row may have been cut short, and a row of text must not be joined to it.
    if (!is_binary_ && is_at_row_ && read_(file_size_ - 1, 1) != "\n") append_("\n");
    for (std::uint64_t at = is_binary_ ? 0 : mark_; at < next_; at += kLongestRow)
      append_(read_old(at, std::min<std::uint64_t>(kLongestRow, next_ - at)));
    append_(row);
    next_ = end_;
  }

  std::vector<Part> parts_;
  std::uint64_t file_size_;
  Read read_;
  Append append_;
  std::uint64_t mark_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t end_ = 0;
  std::string held_;
  bool is_at_row_ = true;
  bool is_binary_ = false;
};

}  // namespace longhaul::platform::shim
