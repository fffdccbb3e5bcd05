#include "image/elf.h"

#include <algorithm>
#include <array>

#include "image/bytes.h"
#include "image/elf_records.h"
#include "image/image.h"

namespace longhaul::image {
namespace {

struct DynamicRecord {
  std::uint64_t tag, value;
};

tl::unexpected<Error> unsupported_elf() {
  return fail("the ELF file is not 64-bit little-endian; use a 64-bit build");
}

tl::unexpected<Error> damaged_elf(std::string_view part, std::size_t size) {
  return fail("the ELF file is cut short or damaged: {} does not fit in its {} bytes; copy or build it again",
              part, size);
}

Result<std::vector<SectionRecord>> read_section_table(std::string_view bytes, const ElfHeader& header) {
  std::vector<SectionRecord> records;
  if (header.section_table == 0) return records;
  const auto first = read_record<SectionRecord>(bytes, header.section_table);
  if (!first || header.section_bytes != sizeof(SectionRecord))
    return damaged_elf("the section table", bytes.size());
  // A count that is too large for the header is in the first section.
  const std::uint64_t count = header.section_count != 0 ? header.section_count : first->size;
  for (std::uint64_t i = 0; i < count; ++i) {
    const auto record = read_record<SectionRecord>(bytes, header.section_table + i * sizeof(SectionRecord));
    if (!record) return damaged_elf("the section table", bytes.size());
    records.push_back(*record);
  }
  return records;
}

std::string_view linked_bytes(const ElfFile& file, const ElfSection& section) {
  return section.link < file.sections.size() ? file.sections[section.link].bytes : std::string_view();
}

}  // namespace

bool has_file_bytes(const SectionRecord& section, std::uint16_t machine) {
  constexpr std::uint32_t kNoBits = 8;
  // Relocatable cubins have their own types for global, local, shared and reserved shared memory.
  constexpr std::array<std::uint32_t, 4> kCudaNoBits = {0x70000007, 0x70000009, 0x7000000A, 0x70000015};
  if (section.type == 0 || section.type == kNoBits) return false;
  return machine != ElfFile::kCudaMachine ||
         std::find(kCudaNoBits.begin(), kCudaNoBits.end(), section.type) == kCudaNoBits.end();
}

const ElfSection* ElfFile::section(std::string_view name) const {
  const auto found = std::find_if(sections.begin(), sections.end(),
                                  [&](const ElfSection& candidate) { return candidate.name == name; });
  return found == sections.end() ? nullptr : &*found;
}

std::string_view ElfFile::contents(std::string_view name) const {
  const ElfSection* found = section(name);
  return found == nullptr ? std::string_view() : found->bytes;
}

std::vector<ElfSymbol> ElfFile::symbols(std::string_view table) const {
  std::vector<ElfSymbol> list;
  const ElfSection* found = section(table);
  if (found == nullptr) return list;
  const std::string_view names = linked_bytes(*this, *found);
  while (const auto record = read_record<SymbolRecord>(found->bytes, list.size() * sizeof(SymbolRecord))) {
    list.push_back({.name = text_at(names, record->name),
                    .value = record->value,
                    .defined = record->section != 0,
                    .is_function = record->info % 16 == 2,
                    .is_global = record->info / 16 == 1,
                    .other = record->other});
  }
  return list;
}

std::vector<std::string_view> ElfFile::needed_libraries() const {
  constexpr std::uint64_t kNeeded = 1;
  std::vector<std::string_view> libraries;
  const ElfSection* dynamic = section(".dynamic");
  if (dynamic == nullptr) return libraries;
  for (std::size_t i = 0; const auto record = read_record<DynamicRecord>(dynamic->bytes, i);
       i += sizeof(DynamicRecord)) {
    if (record->tag == kNeeded) libraries.push_back(text_at(linked_bytes(*this, *dynamic), record->value));
  }
  return libraries;
}

Result<ElfFile> read_elf(std::string_view bytes) {
  if (!bytes.starts_with(kElfMagic)) return fail("the code is not an ELF file; build it again");
  const auto header = read_record<ElfHeader>(bytes);
  if (!header) return damaged_elf("the header", bytes.size());
  if (!header->is_64_bit_little_endian()) return unsupported_elf();
  const auto records = read_section_table(bytes, *header);
  if (!records) return tl::unexpected(records.error());

  ElfFile file{.machine = header->machine,
               .abi_version = header->identity[8],
               .flags = header->flags,
               .is_object = header->type == 1};
  if (records->empty()) return file;
  for (const SectionRecord& record : *records) {
    const auto contents =
        has_file_bytes(record, file.machine) ? slice(bytes, record.offset, record.size) : std::string_view();
    if (!contents) return damaged_elf("a section", bytes.size());
    file.sections.push_back(
        {{}, record.type, record.link, record.address, (record.flags & 2) != 0, *contents});
  }
  const std::size_t names = header->names_section == 0xFFFF ? records->front().link : header->names_section;
  if (names >= records->size()) return damaged_elf("the table of section names", bytes.size());
  for (std::size_t i = 0; i < records->size(); ++i) {
    file.sections[i].name = text_at(file.sections[names].bytes, (*records)[i].name);
  }
  return file;
}

Result<std::uint64_t> measure_elf(const char* start) {
  const auto header = load<ElfHeader>(start);
  if (!header.is_64_bit_little_endian()) return unsupported_elf();
  std::uint64_t end = sizeof header;
  const auto cover = [&](std::uint64_t offset, std::uint64_t count, std::uint64_t each) {
    constexpr std::uint64_t kTooMany = kMaxImageBytes + 1;
    end = std::max(end, std::min(offset, kTooMany) + std::min(count, kTooMany) * each);
    return end <= kMaxImageBytes;
  };
  const auto section = [&](std::uint64_t index) {
    return load<SectionRecord>(start + header.section_table + index * sizeof(SectionRecord));
  };

  if (cover(header.segment_table, header.segment_count, header.segment_bytes) && header.section_table != 0 &&
      cover(header.section_table, 1, sizeof(SectionRecord))) {
    const std::uint64_t count = header.section_count != 0 ? header.section_count : section(0).size;
    bool within_limit = cover(header.section_table, count, sizeof(SectionRecord));
    for (std::uint64_t i = 0; within_limit && i < count; ++i) {
      const SectionRecord record = section(i);
      if (has_file_bytes(record, header.machine)) within_limit = cover(record.offset, record.size, 1);
    }
  }
  if (end > kMaxImageBytes) return fail("the cubin claims more than the limit of {} bytes", kMaxImageBytes);
  return end;
}

}  // namespace longhaul::image
