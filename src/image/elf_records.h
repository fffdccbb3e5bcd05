// The records of a 64-bit ELF file, as they lie in it.
#pragma once

#include <array>
#include <cstdint>

namespace longhaul::image {

struct ElfHeader {
  std::array<std::uint8_t, 16> identity;
  std::uint16_t type, machine;
  std::uint32_t version;
  std::uint64_t entry, segment_table, section_table;
  std::uint32_t flags;
  std::uint16_t header_bytes, segment_bytes, segment_count, section_bytes, section_count, names_section;

  bool is_64_bit_little_endian() const { return identity[4] == 2 && identity[5] == 1; }
};

struct SectionRecord {
  std::uint32_t name, type;
  std::uint64_t flags, address, offset, size;
  std::uint32_t link, info;
  std::uint64_t alignment, entry_bytes;
};

struct SymbolRecord {
  std::uint32_t name;
  std::uint8_t info, other;
  std::uint16_t section;
  std::uint64_t value, size;
};

static_assert(sizeof(ElfHeader) == 64 && sizeof(SectionRecord) == 64 && sizeof(SymbolRecord) == 24);

// Returns whether the section's contents are in the file. `machine` is that of the file's header.
bool has_file_bytes(const SectionRecord& section, std::uint16_t machine);

}  // namespace longhaul::image
