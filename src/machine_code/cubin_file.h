// A cubin that can be changed and written out again. This file knows ELF, and little of CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "image/elf_records.h"

namespace longhaul::machine_code {

constexpr std::size_t kMostSections = 0xFF00;  // ELF numbers any more in another way.
constexpr std::uint64_t kLargestAlignment = 4096;

struct Section {
  bool is_code() const { return name.starts_with(".text."); }
  bool is_relocations() const;
  // Returns the index of the section that this one describes or serves, or 0 if there is none.
  std::uint32_t owner() const;

  std::string name;
  image::SectionRecord record{};  // CubinFile::write() works out the offset and the size anew.
  std::string bytes;
};

struct Relocation {
  std::uint64_t offset = 0;
  std::uint32_t type = 0;
  std::uint32_t symbol = 0;
  std::uint64_t addend = 0;  // If the section's records have no addend, it stands at `offset` instead.
};

std::vector<Relocation> relocations_in(const Section& section);
void set_relocations(Section& section, const std::vector<Relocation>& relocations);

using Symbol = image::SymbolRecord;

bool is_function(const Symbol& symbol);
bool is_kernel(const Symbol& symbol);
bool is_variable(const Symbol& symbol);

// Every index of a section that the file holds is valid, and so is the symbol of every relocation.
class CubinFile {
 public:
  // It fails for a file that is damaged, is not linked, or passes the limits above.
  static Result<CubinFile> read(std::string_view bytes);
  std::string write() const;

  std::uint32_t sm() const;
  // Returns null if there is no such section.
  Section* find(std::string_view name);
  std::string_view name_of(const Symbol& symbol) const;

  // Removes the sections that `unwanted` chooses, and those that they own. Their symbols lose their names and
  // become undefined, so that the others keep their numbers. It fails if a remaining section needs one.
  Result<void> remove_sections(const std::function<bool(const Section&)>& unwanted);
  bool was_removed(std::uint32_t symbol) const;

  std::vector<Section> sections;
  std::vector<Symbol> symbols;

 private:
  struct Segment {
    std::uint32_t type, flags;
    std::uint64_t offset, address, physical_address, file_bytes, memory_bytes, alignment;
  };

  Result<void> read_symbols(std::size_t file_bytes);
  Result<void> check_indices() const;
  std::string section_names(std::vector<image::SectionRecord>& records) const;
  std::vector<Segment> place_segments(const std::vector<image::SectionRecord>& placed,
                                      std::uint64_t table_offset) const;

  image::ElfHeader header_{};
  std::vector<Segment> segments_;
  std::size_t symbol_table_ = 0;
};

}  // namespace longhaul::machine_code
