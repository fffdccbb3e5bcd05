// As much of 64-bit ELF as finding and reading CUDA code takes. Host files and cubins both use it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::image {

constexpr std::string_view kElfMagic = "\177ELF";

struct ElfSection {
  std::string_view name;
  std::uint32_t type = 0;
  std::uint32_t link = 0;
  std::uint64_t address = 0;
  bool loaded = false;
  std::string_view bytes;
};

struct ElfSymbol {
  std::string_view name;
  std::uint64_t value = 0;
  bool defined = false;
  bool is_function = false;
  bool is_global = false;  // Neither local nor weak.
  std::uint8_t other = 0;
};

struct ElfFile {
  static constexpr std::uint16_t kCudaMachine = 190;

  std::uint16_t machine = 0;
  std::uint8_t abi_version = 0;
  std::uint32_t flags = 0;
  bool is_object = false;  // Not linked yet, so that it has no addresses.
  std::vector<ElfSection> sections;

  const ElfSection* section(std::string_view name) const;
  // Empty when there is no such section.
  std::string_view contents(std::string_view name) const;
  // `table` is ".symtab" or ".dynsym".
  std::vector<ElfSymbol> symbols(std::string_view table) const;
  std::vector<std::string_view> needed_libraries() const;
};

// The result points into `bytes`.
Result<ElfFile> read_elf(std::string_view bytes);

// The length of the ELF file at `start`, by its headers.
Result<std::uint64_t> measure_elf(const char* start);

}  // namespace longhaul::image
