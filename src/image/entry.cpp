#include "image/entry.h"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "image/bytes.h"
#include "image/cubin.h"
#include "image/fatbin.h"
#include "ptx/parser.h"

namespace longhaul::image {
namespace {

// `--fmad false` and `--fmad=false` give the same two words.
std::vector<std::string_view> option_words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(" \t\n="));
    if (!word.empty()) words.push_back(word.substr(word.starts_with("--") ? 1 : 0));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return words;
}

Result<Entry> entry_of_text(std::string_view text) {
  const auto header = ptx::parse_header(text);
  if (!header) return tl::unexpected(header.error());
  Entry entry{.kind = EntryKind::Ptx,
              .sm = header->sm(),
              .version = header->version,
              .payload = text,
              .decompressed_bytes = text.size()};
  if (header->target.ends_with('a') || header->target.ends_with('f')) entry.suffix = header->target.back();
  const auto& options = header->target_options;
  if (std::find(options.begin(), options.end(), "debug") != options.end()) {
    entry.options = parse_assembler_options("-g");
  }
  return entry;
}

Result<Entry> entry_of_cubin(std::string_view bytes) {
  return read_cubin(bytes).map([&](const Cubin& cubin) {
    return Entry{.kind = EntryKind::Cubin,
                 .sm = cubin.sm,
                 .suffix = cubin.suffix,
                 .payload = bytes,
                 .decompressed_bytes = bytes.size()};
  });
}

std::optional<std::string> decompress(const Entry& entry) {
  const std::string_view packed = entry.payload;
  const bool lz4 = entry.compression == Compression::Lz4;
  // No room is made for more than the format can expand these bytes to.
  const std::uint64_t best_ratio = lz4 ? 255 : 32768;
  if (packed.size() > LZ4_MAX_INPUT_SIZE || entry.decompressed_bytes > packed.size() * best_ratio)
    return std::nullopt;

  std::string bytes(entry.decompressed_bytes, '\0');
  const std::size_t written =
      lz4 ? static_cast<std::size_t>(LZ4_decompress_safe(
                packed.data(), bytes.data(), static_cast<int>(packed.size()), static_cast<int>(bytes.size())))
          : ZSTD_decompress(bytes.data(), bytes.size(), packed.data(), packed.size());
  if (written != bytes.size()) return std::nullopt;
  return bytes;
}

}  // namespace

AssemblerOptions parse_assembler_options(std::string_view text) {
  AssemblerOptions options{.text = std::string(text)};
  const std::vector<std::string_view> words = option_words(text);
  bool optimised = true;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view value = i + 1 < words.size() ? words[i + 1] : "";
    if (words[i] == "-fmad") options.fuse_multiply_add = value != "false" && value != "0";
    if (words[i] == "-g" || words[i] == "-device-debug") options.debug = true;
    if (words[i] == "-O" || words[i] == "-opt-level") optimised = value != "0";
    if (words[i].size() == 3 && words[i].starts_with("-O")) optimised = words[i] != "-O0";
    if ((words[i] == "-Ofc" || words[i] == "-Ofast-compile") && value == "max") optimised = false;
    if (words[i] == "-maxrregcount")
      std::from_chars(value.data(), value.data() + value.size(), options.max_registers);
  }
  options.fuse_multiply_add = options.fuse_multiply_add && optimised && !options.debug;
  return options;
}

Result<std::vector<Entry>> entries_of(const Image& image) {
  if (image.format == Format::Fatbin) return fatbin_entries(image.bytes);
  const Result<Entry> entry =
      image.format == Format::Ptx ? entry_of_text(image.bytes) : entry_of_cubin(image.bytes);
  return entry.map([](const Entry& only) { return std::vector<Entry>{only}; });
}

Result<std::string> contents_of(const Entry& entry) {
  if (entry.decompressed_bytes > kMaxDecompressedBytes) {
    return fail("the code for {} is {} bytes when decompressed, over the limit of {}; split the module",
                target_name(entry), entry.decompressed_bytes, kMaxDecompressedBytes);
  }
  std::optional<std::string> bytes =
      entry.compression == Compression::None ? std::string(entry.payload) : decompress(entry);
  if (!bytes)
    return fail("the compressed code for {} is damaged; copy or build it again", target_name(entry));
  if (entry.part) bytes = bytes->substr(entry.part->offset, entry.part->bytes);
  while (entry.kind == EntryKind::Ptx && bytes->ends_with('\0')) bytes->pop_back();
  return std::move(*bytes);
}

std::string target_name(const Entry& entry) {
  std::string name = entry.kind == EntryKind::Cubin   ? "sm_"
                     : entry.kind == EntryKind::LtoIr ? "lto_"
                                                      : "compute_";
  name += std::to_string(entry.sm);
  if (entry.suffix != '\0') name += entry.suffix;
  return name;
}

}  // namespace longhaul::image
