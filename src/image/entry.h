// The pieces of code in an image: one for each target that it was compiled for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "image/image.h"

namespace longhaul::image {

enum class EntryKind : std::uint8_t { Ptx, Cubin, LtoIr, Other };
enum class Compression : std::uint8_t { None, Lz4, Zstd };

// What the driver must tell ptxas when it compiles the PTX.
struct AssemblerOptions {
  bool fuse_multiply_add = true;    // False for `--fmad false`, and for `-g`, `-O0` and `-Ofc max`.
  std::uint32_t max_registers = 0;  // From `-maxrregcount`; 0 for no cap.
  bool debug = false;               // `-g` or `.target debug`, from nvcc's `-G`.
  std::string text;                 // All of them, as written.
};
AssemblerOptions parse_assembler_options(std::string_view text);

// Points into its image.
struct Entry {
  EntryKind kind = EntryKind::Other;
  std::uint32_t sm = 0;       // 90 for sm_90 and compute_90.
  char suffix = '\0';         // 'a' for sm_90a, 'f' for sm_100f.
  std::uint32_t version = 0;  // Of PTX: 90 for `.version 9.0`.
  AssemblerOptions options;
  Compression compression = Compression::None;
  std::string_view payload;  // As stored.
  std::uint64_t decompressed_bytes = 0;
  // Under `nvcc --concat` several entries share one payload. This entry is then this part of what it
  // decompresses to.
  struct Part {
    std::uint64_t offset, bytes;
  };
  std::optional<Part> part;
};

// Decompresses nothing, and leaves Image::prelink out. PTX text and a cubin are one entry each.
Result<std::vector<Entry>> entries_of(const Image& image);

// The cubin, or the PTX text without its padding.
Result<std::string> contents_of(const Entry& entry);

// "sm_90a" for a cubin, "compute_90a" for PTX.
std::string target_name(const Entry& entry);

}  // namespace longhaul::image
