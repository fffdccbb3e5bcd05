#include "image/address_space.h"

#include <algorithm>

#include "image/bytes.h"

namespace longhaul::image {
namespace {

struct RelocationRecord {
  std::uint64_t address;
  std::uint32_t type, symbol;
  std::uint64_t addend;
};

}  // namespace

AddressSpace::AddressSpace(const ElfFile& elf) {
  for (const ElfSection& section : elf.sections) {
    if (section.loaded && !section.bytes.empty()) sections_.push_back(section);
  }
  std::sort(sections_.begin(), sections_.end(),
            [](const ElfSection& a, const ElfSection& b) { return a.address < b.address; });

  // Some linkers leave a pointer to local data as zero, and keep its value only in its relocation.
  const std::string_view table = elf.contents(".rela.dyn");
  for (std::size_t i = 0; const auto record = read_record<RelocationRecord>(table, i);
       i += sizeof(RelocationRecord)) {
    if (record->symbol == 0) relocated_[record->address] = record->addend;
  }
}

std::string_view AddressSpace::bytes_at(std::uint64_t address) const {
  const auto after = std::partition_point(sections_.begin(), sections_.end(), [&](const ElfSection& section) {
    return section.address <= address;
  });
  if (after == sections_.begin()) return {};
  const ElfSection& section = *(after - 1);
  return section.bytes.substr(std::min<std::uint64_t>(address - section.address, section.bytes.size()));
}

std::uint64_t AddressSpace::pointer_at(std::uint64_t address) const {
  const auto found = relocated_.find(address);
  return found != relocated_.end() ? found->second
                                   : read_record<std::uint64_t>(bytes_at(address)).value_or(0);
}

}  // namespace longhaul::image
