// Writes fatbins byte by byte, with none of the reader's code.
#pragma once

#include <lz4.h>
#include <zstd.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace longhaul::image {

template <class Number>
void poke(std::string& bytes, std::size_t offset, Number value) {
  std::memcpy(&bytes.at(offset), &value, sizeof value);
}

struct TestEntry {
  static constexpr std::uint16_t kPtx = 1, kCubin = 2, kLtoIr = 8;
  static constexpr std::uint64_t kLz4 = 0x2000, kZstd = 0x8000, kOnlyThisSm = 0x100000, kFamily = 0x200000;

  std::uint16_t kind = kPtx;
  std::uint32_t sm = 90;
  std::string code;
  std::uint64_t flags = 0;
  std::string options;
};

inline std::string stored_form(const TestEntry& entry) {
  if ((entry.flags & (TestEntry::kLz4 | TestEntry::kZstd)) == 0) return entry.code;
  std::string packed(entry.code.size() + 1024, '\0');
  packed.resize((entry.flags & TestEntry::kZstd) != 0
                    ? ZSTD_compress(packed.data(), packed.size(), entry.code.data(), entry.code.size(), 1)
                    : static_cast<std::size_t>(LZ4_compress_default(entry.code.data(), packed.data(),
                                                                    static_cast<int>(entry.code.size()),
                                                                    static_cast<int>(packed.size()))));
  return packed;
}

inline std::string make_fatbin(const std::vector<TestEntry>& entries) {
  const auto padded = [](const std::string& bytes) {
    return bytes + std::string(8 - bytes.size() % 8, '\0');
  };
  std::string fatbin(16, '\0');
  for (const TestEntry& entry : entries) {
    const std::string stored = stored_form(entry);
    std::string header = padded(std::string(72, '\0') + entry.options);
    poke(header, 0, entry.kind);
    poke(header, 4, static_cast<std::uint32_t>(header.size()));
    poke(header, 8, std::uint64_t{padded(stored).size()});
    poke(header, 16, static_cast<std::uint32_t>(stored.size()));
    poke(header, 20, std::uint32_t{64});
    poke(header, 26, std::uint16_t{8});
    poke(header, 28, entry.sm);
    poke(header, 40, entry.flags);
    poke(header, 56, std::uint64_t{entry.code.size()});
    poke(header, 64, std::uint32_t{72});
    poke(header, 68, static_cast<std::uint32_t>(entry.options.size()));
    fatbin += header + padded(stored);
  }
  poke(fatbin, 0, std::uint64_t{0x0010'0001'BA55ED50});
  poke(fatbin, 8, std::uint64_t{fatbin.size() - 16});
  return fatbin;
}

// As `nvcc --concat` of CUDA 13.5 writes it: one entry, whose header lists the parts of its payload.
inline std::string make_concatenated_fatbin(const std::vector<TestEntry>& parts, std::uint64_t compression) {
  TestEntry whole = {.kind = 0x100, .flags = compression};
  for (const TestEntry& part : parts) {
    std::string header = make_fatbin({{part.kind, part.sm, "", part.flags, part.options}}).substr(16);
    header.resize(header.size() - 8);
    poke(header, 4, static_cast<std::uint32_t>(whole.code.size()));
    poke(header, 8, std::uint64_t{part.code.size()});
    whole.options += header;
    whole.code += part.code;
  }
  std::string fatbin = make_fatbin({whole});
  poke(fatbin, 16 + 64, static_cast<std::uint32_t>(parts.size()));
  return fatbin;
}

// An ELF header alone, as CUDA 12 writes it: the flags hold both targets.
inline std::string make_empty_cubin(std::uint32_t sm, std::uint32_t virtual_sm) {
  std::string cubin = "\177ELF\2\1\1\x33\7";
  cubin.resize(64);
  poke(cubin, 18, std::uint16_t{190});
  poke(cubin, 48, virtual_sm << 16 | sm);
  return cubin;
}

}  // namespace longhaul::image
