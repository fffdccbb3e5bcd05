#include "checkpoint/journal/journal_file.h"

#include <lz4.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace longhaul::checkpoint {
namespace {

constexpr std::size_t kBlockBytes = 1 << 20;
// The journal leaves as much of its disk free as it takes itself, up to this.
constexpr std::uint64_t kDiskReserve = std::uint64_t{1} << 30;

// Every machine that CUDA runs on is little-endian.
struct BlockHeader {
  std::uint32_t bytes = 0;
  std::uint32_t packed_bytes = 0;
  ContentHash checksum;
};
static_assert(sizeof(BlockHeader) == 24);

ContentHash chain(const ContentHash& before, std::string_view bytes) {
  return hash_parts({before.hex(), bytes});
}

}  // namespace

Result<void> JournalFile::read_up_to(End end) {
  saved_end_ = end;
  if (end.bytes == 0) return {};
  auto file = platform::GrowingFile::open(path_, platform::GrowingFile::Access::Read);
  if (!file) return tl::unexpected(file.error());
  if (file->read(end.bytes - 1, 1).value_or("").empty())
    return fail("{} is damaged: it is cut short", quote(path_));
  file_ = std::make_shared<platform::GrowingFile>(std::move(*file));
  return {};
}

void JournalFile::read_from(std::string bytes) {
  tail_ = bytes;
  block_ = std::move(bytes);
}

void JournalFile::read(std::uint64_t count, std::string& into) {
  while (count > 0 && !damage_) {
    if (used_ == block_.size()) {
      if (const auto next = read_block(); !next) damage_ = next.error();
      continue;
    }
    const std::size_t taken = std::min<std::uint64_t>(count, block_.size() - used_);
    into.append(block_, used_, taken);
    used_ += taken;
    count -= taken;
  }
}

Result<void> JournalFile::read_block() {
  const auto damaged = [&] { return fail("{} is damaged, or belongs to another run", quote(path_)); };
  BlockHeader header;
  if (saved_end_.bytes - end_.bytes < sizeof header) return damaged();
  const auto start = file_->read(end_.bytes, sizeof header);
  if (!start) return tl::unexpected(start.error());
  start->copy(reinterpret_cast<char*>(&header), sizeof header);
  const std::uint64_t next = end_.bytes + sizeof header + header.packed_bytes;
  if (header.bytes > kBlockBytes || header.packed_bytes > 2 * kBlockBytes || next > saved_end_.bytes)
    return damaged();
  const auto packed = file_->read(end_.bytes + sizeof header, header.packed_bytes);
  if (!packed) return tl::unexpected(packed.error());

  block_.resize(header.bytes);
  used_ = 0;
  const int size = LZ4_decompress_safe(packed->data(), block_.data(), static_cast<int>(packed->size()),
                                       static_cast<int>(block_.size()));
  if (std::cmp_not_equal(size, header.bytes) || chain(end_.checksum, block_) != header.checksum ||
      (next == saved_end_.bytes && header.checksum != saved_end_.checksum)) {
    return damaged();
  }
  end_ = {next, header.checksum};
  return {};
}

void JournalFile::append(std::string_view bytes) {
  if (tail_.size() + bytes.size() < kBlockBytes) {
    tail_ += bytes;
    return;
  }
  add_blocks(std::exchange(tail_, {}));
  add_blocks(bytes);
}

void JournalFile::add_blocks(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += kBlockBytes) {
    const std::string_view part = bytes.substr(at, kBlockBytes);
    const int room = LZ4_compressBound(static_cast<int>(part.size()));
    const std::size_t start = unwritten_.size();
    unwritten_.resize(start + sizeof(BlockHeader) + room);
    const int packed = LZ4_compress_default(part.data(), &unwritten_[start + sizeof(BlockHeader)],
                                            static_cast<int>(part.size()), room);
    const BlockHeader header = {static_cast<std::uint32_t>(part.size()), static_cast<std::uint32_t>(packed),
                                chain(end_.checksum, part)};
    std::memcpy(&unwritten_[start], &header, sizeof header);
    unwritten_.resize(start + sizeof header + packed);
    end_ = {end_.bytes + sizeof header + packed, header.checksum};
    if (const auto written = write_blocks(); !written) write_error_ = written.error();
  }
}

Result<void> JournalFile::write_blocks() {
  if (unwritten_.empty()) return {};
  const std::uint64_t start = end_.bytes - unwritten_.size();
  if (!is_writing_) {
    auto file = platform::GrowingFile::open(path_, platform::GrowingFile::Access::Write);
    if (!file) return tl::unexpected(file.error());
    // What follows the checkpoint's end is from work that was lost.
    if (auto cut = file->cut_to(start); !cut) return cut;
    file_ = std::make_shared<platform::GrowingFile>(std::move(*file));
    is_writing_ = true;
  }
  if (file_->free_bytes() < unwritten_.size() + std::min(start, kDiskReserve))
    return fail("cannot write {}: its disk is nearly full", quote(path_));
  return file_->write(start, unwritten_).map([&] { unwritten_.clear(); });
}

Result<JournalFile::Sealed> JournalFile::seal() {
  block_ = {};
  used_ = 0;
  add_blocks(std::exchange(tail_, {}));
  return write_blocks().map([&] { return Sealed{end_, is_writing_ ? file_ : nullptr}; });
}

}  // namespace longhaul::checkpoint
