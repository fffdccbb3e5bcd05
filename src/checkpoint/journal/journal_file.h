// Keeps the journal's bytes on disk, compressed. The file is only appended to, so each checkpoint holds just
// an End, and the checkpoint before it stays valid.
//
// The file is a list of blocks. A block is the size of its bytes and of their LZ4 form (u32 each), a checksum
// (u64 high, u64 low), and the LZ4 form. Numbers are little-endian. The checksum is hash_parts({hex of the
// checksum before, the bytes}), from zero.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/hash.h"
#include "base/result.h"
#include "platform/growing_file.h"

namespace longhaul::checkpoint {

inline constexpr std::string_view kJournalName = "longhaul.journal";

// It is first read up to a checkpoint's End, if there is a checkpoint, and then appended to. The file does
// not change before the first block is appended.
class JournalFile {
 public:
  struct End {
    std::uint64_t bytes = 0;
    ContentHash checksum;
  };
  struct Sealed {
    End end;
    // It is null if nothing has been written. Any thread may flush it to the disk.
    std::shared_ptr<const platform::GrowingFile> file;
  };

  explicit JournalFile(std::string path) : path_(std::move(path)) {}

  // Call one of these two to read. The second takes bytes that are not in the file, and later writes them.
  Result<void> read_up_to(End end);
  void read_from(std::string bytes);
  // Appends the next `count` bytes to `into`. After a failure, it appends fewer and sets damage().
  void read(std::uint64_t count, std::string& into);
  bool is_all_read() const { return used_ == block_.size() && end_.bytes == saved_end_.bytes; }
  const std::optional<Error>& damage() const { return damage_; }

  // What cannot be written is kept in memory, and tried again later.
  void append(std::string_view bytes);
  // Writes all that has been appended.
  Result<Sealed> seal();

  std::uint64_t bytes() const { return end_.bytes + tail_.size(); }
  std::uint64_t unwritten_bytes() const { return unwritten_.size(); }
  // Returns why there are unwritten bytes.
  const Error& write_error() const { return write_error_; }

 private:
  Result<void> read_block();
  void add_blocks(std::string_view bytes);
  Result<void> write_blocks();

  std::string path_;
  std::shared_ptr<const platform::GrowingFile> file_;
  End end_;  // This follows the last block that was read or made.

  End saved_end_;
  std::string block_;
  std::size_t used_ = 0;
  std::optional<Error> damage_;

  bool is_writing_ = false;
  std::string tail_;       // These bytes are in no block yet.
  std::string unwritten_;  // These are the last blocks before end_.
  Error write_error_;
};

}  // namespace longhaul::checkpoint
