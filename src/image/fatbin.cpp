#include "image/fatbin.h"

#include <algorithm>
#include <utility>

#include "image/bytes.h"

namespace longhaul::image {
namespace {

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version, header_bytes;
  std::uint64_t body_bytes;
};

struct EntryHeader {
  std::uint16_t kind, version;
  std::uint32_t header_bytes;
  std::uint64_t padded_bytes;
  std::uint32_t compressed_bytes, options_offset;
  std::uint16_t code_minor, code_major;
  std::uint32_t sm, name_offset, name_bytes;
  std::uint64_t flags, reserved, decompressed_bytes;
};

// Offsets count from the start of the entry.
struct OptionsRecord {
  std::uint32_t offset, bytes;
};

static_assert(sizeof(FatbinHeader) == 16 && sizeof(EntryHeader) == 64 && sizeof(FatbinWrapper) == 24);

constexpr std::uint64_t kLz4Flag = 0x2000;
constexpr std::uint64_t kZstdFlag = 0x8000;
constexpr std::uint64_t kArchitectureFlag = 0x100000;
constexpr std::uint64_t kFamilyFlag = 0x200000;

EntryKind kind_numbered(std::uint16_t number) {
  switch (number) {
    case 1:
      return EntryKind::Ptx;
    case 2:
      return EntryKind::Cubin;
    case 8:
      return EntryKind::LtoIr;
    default:
      return EntryKind::Other;
  }
}

std::optional<std::string_view> options_text(const EntryHeader& header, std::string_view header_bytes) {
  if (header.options_offset == 0) return std::string_view();
  const auto record = read_record<OptionsRecord>(header_bytes, header.options_offset);
  if (!record) return std::nullopt;
  return record->bytes == 0 ? std::string_view() : slice(header_bytes, record->offset, record->bytes);
}

// Takes the entry off the front of `rest`.
std::optional<Entry> take_entry(std::string_view& rest) {
  const auto header = read_record<EntryHeader>(rest);
  if (!header || header->header_bytes < sizeof(EntryHeader)) return std::nullopt;
  const auto payload = slice(rest, header->header_bytes, header->padded_bytes);
  if (!payload) return std::nullopt;

  Entry entry{.kind = kind_numbered(header->kind),
              .sm = header->sm,
              .version = header->code_major * 10U + header->code_minor,
              .payload = *payload,
              .decompressed_bytes = payload->size()};
  if ((header->flags & kFamilyFlag) != 0) entry.suffix = 'f';
  if ((header->flags & kArchitectureFlag) != 0) entry.suffix = 'a';
  if ((header->flags & (kLz4Flag | kZstdFlag)) != 0) {
    if (header->compressed_bytes > payload->size()) return std::nullopt;
    entry.compression = (header->flags & kZstdFlag) != 0 ? Compression::Zstd : Compression::Lz4;
    entry.payload = payload->substr(0, header->compressed_bytes);
    entry.decompressed_bytes = header->decompressed_bytes;
  }
  if (entry.kind == EntryKind::Ptx) {
    const auto options = options_text(*header, rest.substr(0, header->header_bytes));
    if (!options) return std::nullopt;
    entry.options = parse_assembler_options(text_at(*options, 0));
  }
  rest.remove_prefix(header->header_bytes + payload->size());
  return entry;
}

}  // namespace

Result<std::uint64_t> measure_fatbin(const char* start) {
  const auto header = load<FatbinHeader>(start);
  if (std::string_view(start, kFatbinMagic.size()) != kFatbinMagic || header.header_bytes < sizeof header) {
    return fail("a fatbin's header is damaged; copy or build it again");
  }
  if (header.body_bytes > kMaxImageBytes - header.header_bytes) {
    return fail("a fatbin claims {} bytes, over the limit of {}", header.body_bytes, kMaxImageBytes);
  }
  return header.header_bytes + header.body_bytes;
}

Result<std::string_view> leading_fatbin(std::string_view bytes) {
  const Result<std::uint64_t> size =
      bytes.size() < sizeof(FatbinHeader) ? sizeof(FatbinHeader) : measure_fatbin(&bytes.front());
  if (!size) return tl::unexpected(size.error());
  if (*size > bytes.size()) {
    return fail("a fatbin is truncated: it needs {} bytes and has {}; copy or build it again", *size,
                bytes.size());
  }
  return bytes.substr(0, *size);
}

Result<std::vector<std::string_view>> split_fatbins(std::string_view bytes) {
  std::vector<std::string_view> fatbins;
  for (;;) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of('\0'), bytes.size()));
    if (bytes.empty()) return fatbins;
    const auto fatbin = leading_fatbin(bytes);
    if (!fatbin) return tl::unexpected(fatbin.error());
    fatbins.push_back(*fatbin);
    bytes.remove_prefix(fatbin->size());
  }
}

Result<std::vector<Entry>> fatbin_entries(std::string_view fatbin) {
  const auto whole = leading_fatbin(fatbin);
  if (!whole) return tl::unexpected(whole.error());
  std::string_view rest = whole->substr(load<FatbinHeader>(whole->data()).header_bytes);
  std::vector<Entry> entries;
  while (!rest.empty()) {
    if (entries.size() == kMaxFatbinEntries) {
      return fail("a fatbin has more than the limit of {} entries", kMaxFatbinEntries);
    }
    std::optional<Entry> entry = take_entry(rest);
    if (!entry) {
      return fail("entry {} of a fatbin is truncated or damaged; copy or build it again", entries.size() + 1);
    }
    entries.push_back(std::move(*entry));
  }
  return entries;
}

}  // namespace longhaul::image
