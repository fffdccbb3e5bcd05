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

// In the header of an entry of `nvcc --concat`, this record is followed by an EntryHeader for each part. A
// part's `header_bytes` is its offset in the decompressed payload, and `padded_bytes` is its size there.
struct PartsRecord {
  std::uint32_t count, bytes;
};
constexpr std::uint16_t kConcatenatedKind = 0x100;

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

// Returns what the header says of the code, with no payload. `bytes` starts with the header.
std::optional<Entry> describe_entry(const EntryHeader& header, std::string_view bytes) {
  Entry entry{.kind = kind_numbered(header.kind),
              .sm = header.sm,
              .version = header.code_major * 10U + header.code_minor};
  if ((header.flags & kFamilyFlag) != 0) entry.suffix = 'f';
  if ((header.flags & kArchitectureFlag) != 0) entry.suffix = 'a';
  if (entry.kind != EntryKind::Ptx) return entry;
  const auto options = options_text(header, bytes);
  if (!options) return std::nullopt;
  entry.options = parse_assembler_options(text_at(*options, 0));
  return entry;
}

// A part's header does not state its own length. It ends after its last string, with a NUL and padding.
std::uint64_t length_of_part_header(const EntryHeader& header, std::string_view bytes) {
  std::uint64_t end = sizeof header;
  if (header.name_offset != 0) end = std::max(end, std::uint64_t{header.name_offset} + header.name_bytes + 1);
  const auto record = read_record<OptionsRecord>(bytes, header.options_offset);
  if (header.options_offset != 0 && record)
    end = std::max(end, std::uint64_t{record->offset} + record->bytes + 1);
  return (end + 7) / 8 * 8;
}

// Appends the parts of `whole`. `table` starts with its PartsRecord.
bool add_parts(const Entry& whole, std::string_view table, std::vector<Entry>& entries) {
  const auto parts = read_record<PartsRecord>(table);
  if (!parts) return false;
  table.remove_prefix(sizeof(PartsRecord));
  for (std::uint32_t i = 0; i < parts->count && entries.size() <= kMaxFatbinEntries; ++i) {
    const auto header = read_record<EntryHeader>(table);
    const auto bytes = header ? slice(table, 0, length_of_part_header(*header, table)) : std::nullopt;
    auto entry = bytes ? describe_entry(*header, *bytes) : std::nullopt;
    if (!entry || header->header_bytes > whole.decompressed_bytes ||
        header->padded_bytes > whole.decompressed_bytes - header->header_bytes) {
      return false;
    }
    entry->compression = whole.compression;
    entry->payload = whole.payload;
    entry->decompressed_bytes = whole.decompressed_bytes;
    entry->part = Entry::Part{header->header_bytes, header->padded_bytes};
    entries.push_back(std::move(*entry));
    table.remove_prefix(bytes->size());
  }
  return true;
}

// Takes the entry off the front of `rest`, and appends it or its parts. Returns false if it is damaged.
bool take_entry(std::string_view& rest, std::vector<Entry>& entries) {
  const auto header = read_record<EntryHeader>(rest);
  if (!header || header->header_bytes < sizeof(EntryHeader)) return false;
  const auto payload = slice(rest, header->header_bytes, header->padded_bytes);
  const std::string_view header_bytes = rest.substr(0, header->header_bytes);
  auto entry = describe_entry(*header, header_bytes);
  if (!payload || !entry) return false;

  entry->payload = *payload;
  entry->decompressed_bytes = payload->size();
  if ((header->flags & (kLz4Flag | kZstdFlag)) != 0) {
    if (header->compressed_bytes > payload->size()) return false;
    entry->compression = (header->flags & kZstdFlag) != 0 ? Compression::Zstd : Compression::Lz4;
    entry->payload = payload->substr(0, header->compressed_bytes);
    entry->decompressed_bytes = header->decompressed_bytes;
  }
  rest.remove_prefix(header->header_bytes + payload->size());
  if (header->kind == kConcatenatedKind) {
    return header->options_offset <= header_bytes.size() &&
           add_parts(*entry, header_bytes.substr(header->options_offset), entries);
  }
  entries.push_back(std::move(*entry));
  return true;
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
    if (!take_entry(rest, entries)) {
      return fail("entry {} of a fatbin is truncated or damaged; copy or build it again", entries.size() + 1);
    }
    if (entries.size() > kMaxFatbinEntries) {
      return fail("a fatbin has more than the limit of {} entries", kMaxFatbinEntries);
    }
  }
  return entries;
}

}  // namespace longhaul::image
