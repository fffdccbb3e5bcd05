#include "machine_code/cubin_file.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "image/bytes.h"
#include "image/elf.h"
#include "machine_code/records.h"

namespace longhaul::machine_code {
namespace {

constexpr std::uint32_t kSymbolTableType = 2;
constexpr std::uint32_t kRelocationsWithAddendsType = 4;
constexpr std::uint32_t kRelocationsType = 9;
constexpr std::uint16_t kExecutable = 2;
constexpr std::uint8_t kOldestAbi = 7;
constexpr std::uint8_t kNewestAbi = 8;
constexpr std::size_t kMostSegments = 64;

std::size_t relocation_bytes(const Section& section) {
  return section.record.type == kRelocationsWithAddendsType ? sizeof(Relocation)
                                                            : offsetof(Relocation, addend);
}

}  // namespace

bool Section::is_relocations() const {
  return record.type == kRelocationsType || record.type == kRelocationsWithAddendsType;
}

// In code and in symbol tables, `info` is the number of a symbol.
std::uint32_t Section::owner() const {
  return is_code() || name.ends_with(".symtab") || name.starts_with(".nv.capmerc.") ? 0 : record.info;
}

std::vector<Relocation> relocations_in(const Section& section) {
  if (!section.is_relocations()) return {};
  const std::size_t each = relocation_bytes(section);
  std::vector<Relocation> relocations(section.bytes.size() / each);
  for (std::size_t i = 0; i < relocations.size(); ++i)
    std::memcpy(static_cast<void*>(&relocations[i]), &section.bytes[i * each], each);
  return relocations;
}

void set_relocations(Section& section, const std::vector<Relocation>& relocations) {
  section.bytes.clear();
  for (const Relocation& relocation : relocations)
    section.bytes += bytes_of(relocation).substr(0, relocation_bytes(section));
}

bool is_function(const Symbol& symbol) { return symbol.info % 16 == 2; }

bool is_kernel(const Symbol& symbol) {
  return is_function(symbol) && symbol.section != 0 && (symbol.other & 0x10) != 0;
}

bool is_variable(const Symbol& symbol) { return symbol.info % 16 == 1 || symbol.info % 16 == 13; }

Result<CubinFile> CubinFile::read(std::string_view bytes) {
  const auto elf = image::read_elf(bytes);
  if (!elf) return tl::unexpected(elf.error());
  CubinFile file;
  file.header_ = image::load<image::ElfHeader>(&bytes.front());
  const image::ElfHeader& header = file.header_;
  if (elf->machine != image::ElfFile::kCudaMachine || header.type != kExecutable)
    return fail("it is not a linked cubin");
  if (elf->abi_version < kOldestAbi || elf->abi_version > kNewestAbi)
    return fail("its cubin has version {} of the format", elf->abi_version);
  if (elf->sections.size() >= kMostSections) return fail("its cubin has {} sections or more", kMostSections);

  const auto segments = image::slice(bytes, header.segment_table, header.segment_count * sizeof(Segment));
  if (!segments || header.segment_count > kMostSegments) return fail("its cubin's segments are damaged");
  file.segments_ = records_in<Segment>(*segments);

  std::uint64_t copied = 0;
  for (const image::ElfSection& section : elf->sections) {
    const auto record = image::load<image::SectionRecord>(
        &bytes[header.section_table + (file.sections.size() * sizeof(image::SectionRecord))]);
    // A few sections share their bytes, but a damaged file must not make the copy grow without bound.
    copied += section.name.size() + section.bytes.size();
    if (copied > 4 * bytes.size() || record.alignment > kLargestAlignment)
      return fail("its cubin's sections are damaged");
    file.sections.push_back({std::string(section.name), record, std::string(section.bytes)});
  }
  return file.read_symbols(bytes.size()).and_then([&] { return file.check_indices(); }).map([&] {
    return std::move(file);
  });
}

Result<void> CubinFile::read_symbols(std::size_t file_bytes) {
  const Section* table = find(".symtab");
  if (!table || table->record.type != kSymbolTableType || table->record.link >= sections.size())
    return fail("its cubin has no symbols");
  symbol_table_ = static_cast<std::size_t>(table - sections.data());
  symbols = records_in<Symbol>(table->bytes);
  std::size_t name_bytes = 0;
  for (const Symbol& symbol : symbols) {
    name_bytes += name_of(symbol).size();
    if (name_bytes > file_bytes || symbol.section >= sections.size())
      return fail("its cubin's symbols are damaged");
  }
  return {};
}

Result<void> CubinFile::check_indices() const {
  const auto is_valid = [&](const Section& section) {
    return section.record.link < sections.size() && section.owner() < sections.size() &&
           std::ranges::all_of(
               relocations_in(section), [&](const Relocation& each) { return each.symbol < symbols.size(); });
  };
  if (header_.names_section < sections.size() && std::ranges::all_of(sections, is_valid)) return {};
  return fail("its cubin refers to a section or a symbol that it lacks");
}

std::uint32_t CubinFile::sm() const {
  return (header_.identity[8] == kOldestAbi ? header_.flags : header_.flags >> 8) & 0xFF;
}

Section* CubinFile::find(std::string_view name) {
  const auto found = std::ranges::find(sections, name, &Section::name);
  return found == sections.end() ? nullptr : &*found;
}

std::string_view CubinFile::name_of(const Symbol& symbol) const {
  return image::text_at(sections[sections[symbol_table_].record.link].bytes, symbol.name);
}

Result<void> CubinFile::remove_sections(const std::function<bool(const Section&)>& unwanted) {
  std::vector<bool> goes(sections.size());
  for (std::size_t i = 1; i < sections.size(); ++i) goes[i] = unwanted(sections[i]);
  // A kernel's code owns its constants, which own their relocations.
  for (int depth = 0; depth < 2; ++depth) {
    for (std::size_t i = 1; i < sections.size(); ++i) goes[i] = goes[i] || goes[sections[i].owner()];
  }
  std::vector<std::uint16_t> numbers(sections.size());
  std::uint16_t count = 0;
  for (std::size_t i = 0; i < sections.size(); ++i) {
    if (goes[i]) continue;
    numbers[i] = count++;
    const auto needs_removed = [&](const Relocation& each) { return goes[symbols[each.symbol].section]; };
    if (goes[sections[i].record.link] || std::ranges::any_of(relocations_in(sections[i]), needs_removed))
      return fail("its cubin's section {} refers to another kernel's", sections[i].name);
  }
  if (goes[symbol_table_] || goes[header_.names_section]) return fail("its cubin's tables are damaged");

  std::vector<Section> kept;
  for (std::size_t i = 0; i < sections.size(); ++i) {
    if (goes[i]) continue;
    Section& section = kept.emplace_back(std::move(sections[i]));
    section.record.link = numbers[section.record.link];
    if (section.owner() != 0) section.record.info = numbers[section.owner()];
  }
  sections = std::move(kept);
  for (Symbol& symbol : symbols) {
    if (goes[symbol.section]) symbol = {};
    symbol.section = numbers[symbol.section];
  }
  symbol_table_ = numbers[symbol_table_];
  header_.names_section = numbers[header_.names_section];
  return {};
}

bool CubinFile::was_removed(std::uint32_t symbol) const {
  return symbol >= symbols.size() ||
         (symbol != 0 && symbols[symbol].name == 0 && symbols[symbol].section == 0);
}

// Returns the table of section names, and points the records into it.
std::string CubinFile::section_names(std::vector<image::SectionRecord>& records) const {
  const bool has_symbol_names = sections[symbol_table_].record.link == header_.names_section;
  std::string names = has_symbol_names ? sections[header_.names_section].bytes : "";
  for (std::size_t i = 0; i < sections.size(); ++i) {
    records[i].name = static_cast<std::uint32_t>(names.size());
    names.append(sections[i].name).push_back('\0');
  }
  return names;
}

// Each segment covers the same sections as before, or goes if they have all gone.
std::vector<CubinFile::Segment> CubinFile::place_segments(const std::vector<image::SectionRecord>& placed,
                                                          std::uint64_t table_offset) const {
  std::vector<Segment> segments;
  for (Segment segment : segments_) {
    std::uint64_t begin = table_offset;
    std::uint64_t end = 0;
    for (std::size_t i = 0; i < sections.size(); ++i) {
      if (sections[i].bytes.empty() || sections[i].record.offset - segment.offset >= segment.file_bytes)
        continue;
      begin = std::min(begin, placed[i].offset);
      end = std::max(end, placed[i].offset + placed[i].size);
    }
    if (end == 0 && segment.offset != header_.segment_table) continue;
    segment.offset = begin;
    segment.file_bytes = segment.memory_bytes = end - std::min(begin, end);
    segments.push_back(segment);
  }
  for (Segment& segment : segments) {
    if (segment.offset == table_offset)
      segment.file_bytes = segment.memory_bytes = segments.size() * sizeof(Segment);
  }
  return segments;
}

std::string CubinFile::write() const {
  std::vector<image::SectionRecord> records(sections.size());
  std::ranges::transform(sections, records.begin(), &Section::record);
  const std::string names = section_names(records);
  const std::string symbol_bytes = bytes_of(symbols);

  std::string file(sizeof header_, '\0');
  const auto align = [&](std::uint64_t alignment) {
    file.resize(round_up(file.size(), std::max<std::uint64_t>(alignment, 1)));
    return file.size();
  };
  for (std::size_t i = 1; i < sections.size(); ++i) {
    records[i].offset = align(records[i].alignment);
    file += i == header_.names_section ? names : i == symbol_table_ ? symbol_bytes : sections[i].bytes;
    if (image::has_file_bytes(records[i], header_.machine)) records[i].size = file.size() - records[i].offset;
  }
  image::ElfHeader header = header_;
  header.section_table = align(8);
  header.section_count = static_cast<std::uint16_t>(records.size());
  file += bytes_of(records);
  const std::vector<Segment> segments = place_segments(records, file.size());
  header.segment_table = segments.empty() ? 0 : file.size();
  header.segment_count = static_cast<std::uint16_t>(segments.size());
  file += bytes_of(segments);
  return file.replace(0, sizeof header, bytes_of(header));
}

}  // namespace longhaul::machine_code
