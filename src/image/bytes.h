// Checked reads from bytes that may be damaged. Every format here is little-endian, as every CUDA host is.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace longhaul::image {

static_assert(std::endian::native == std::endian::little);

inline std::optional<std::string_view> slice(std::string_view bytes, std::uint64_t offset,
                                             std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return std::nullopt;
  return bytes.substr(offset, size);
}

template <class Record>
Record load(const void* pointer) {
  Record record{};
  std::memcpy(&record, pointer, sizeof record);
  return record;
}

template <class Record>
std::optional<Record> read_record(std::string_view bytes, std::uint64_t offset = 0) {
  const auto part = slice(bytes, offset, sizeof(Record));
  if (!part) return std::nullopt;
  return load<Record>(part->data());
}

// Up to the first NUL or the end. Empty when the offset is out of range.
inline std::string_view text_at(std::string_view bytes, std::uint64_t offset) {
  if (offset > bytes.size()) return {};
  bytes.remove_prefix(offset);
  return bytes.substr(0, bytes.find('\0'));
}

}  // namespace longhaul::image
