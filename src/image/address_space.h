#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "image/elf.h"

namespace longhaul::image {

// An executable or shared library as the loader would map it at address zero.
class AddressSpace {
 public:
  explicit AddressSpace(const ElfFile& elf);

  // From `address` to the end of its section; empty if no section holds it.
  std::string_view bytes_at(std::uint64_t address) const;

  // The pointer stored at `address`, after relocation; zero if there is none.
  std::uint64_t pointer_at(std::uint64_t address) const;

 private:
  std::vector<ElfSection> sections_;  // By address.
  std::unordered_map<std::uint64_t, std::uint64_t> relocated_;
};

}  // namespace longhaul::image
