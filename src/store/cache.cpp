// An entry is one file, named by its key and put in place by a rename. Its header holds a hash of the key and
// the value, so damage of any kind reads as a miss. Its modification time is its last use.
//
// The file "usage" grows by one byte for each block that is stored, so its size bounds the cache's without a
// scan. The folder is scanned only when that bound passes the limit. Nothing takes a lock: a program that was
// stopped in the middle of a write must not hold up the launches of another.
#include "store/cache.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "platform/file.h"
#include "platform/paths.h"

namespace longhaul::store {
namespace {

constexpr uint64_t kBlockBytes = 4096;
constexpr size_t kKeyDigits = 32;
constexpr std::string_view kEntryMagic = "longhaul cache 1 ";
constexpr size_t kHeaderBytes = kEntryMagic.size() + kKeyDigits + 1;

std::string entry_header(const ContentHash& key, std::string_view value) {
  return fmt::format("{}{}\n", kEntryMagic, hash_parts({key.hex(), value}).hex());
}

uint64_t blocks_for(uint64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes; }

// Includes the temporary file of a write that was interrupted. Other files are never removed.
bool starts_with_key(std::string_view name) {
  return std::min(name.find_first_not_of("0123456789abcdef"), name.size()) == kKeyDigits;
}

// The file system's own clock is too coarse to order entries that are used in a burst.
void mark_used(const std::string& path) {
  platform::set_modified_time(path, std::chrono::system_clock::now());
}

struct StoredFile {
  std::string path;
  platform::FileInfo info;
};

std::vector<StoredFile> newest_first(const std::string& folder) {
  std::vector<StoredFile> files;
  for (const std::string& name : platform::list_folder(folder).value_or(std::vector<std::string>())) {
    if (!starts_with_key(name)) continue;
    std::string path = platform::join_path(folder, name);
    if (const auto info = platform::file_info(path)) files.push_back({std::move(path), *info});
  }
  std::ranges::sort(files, std::greater(), [](const StoredFile& file) { return file.info.modified; });
  return files;
}

// Returns the number of blocks that remain. The newest entry always does.
uint64_t evict_down_to(const std::string& folder, uint64_t max_blocks) {
  uint64_t seen = 0;
  uint64_t kept = 0;
  for (const StoredFile& file : newest_first(folder)) {
    const uint64_t blocks = blocks_for(file.info.size);
    seen += blocks;
    if (seen <= max_blocks || kept == 0 || !platform::remove_file(file.path)) kept += blocks;
  }
  return kept;
}

// Call after the entry is in place. A concurrent scan then counts it once or twice, and never misses it.
Result<void> account_for(const std::string& folder, uint64_t blocks, uint64_t max_blocks) {
  const std::string usage = platform::join_path(folder, "usage");
  const auto add = [&](uint64_t count) { return platform::append_to_file(usage, std::string(count, '.')); };
  if (platform::file_info(usage) && add(blocks)) {
    const auto info = platform::file_info(usage);
    if (info && info->size <= max_blocks) return {};
  }
  platform::remove_file(usage);
  // A fifth is left free, so that a full cache is not scanned again for every entry.
  return add(evict_down_to(folder, max_blocks - max_blocks / 5));
}

}  // namespace

Cache Cache::for_user(std::string_view name) {
  const Result<std::string> folder = platform::user_cache_folder();
  return folder ? Cache(platform::join_path(*folder, name)) : Cache(folder.error());
}

Cache::Cache(const std::string& folder, uint64_t max_bytes)
    : folder_(
          platform::make_private_folder(folder).and_then([&] { return platform::absolute_path(folder); })),
      max_bytes_(max_bytes) {}

std::optional<std::string> Cache::get(const ContentHash& key) const {
  if (!folder_) return std::nullopt;
  const std::string path = platform::join_path(*folder_, key.hex());
  Result<std::string> entry = platform::read_file(path, max_bytes_);
  if (!entry || entry->size() < kHeaderBytes) return std::nullopt;
  if (!entry->starts_with(entry_header(key, std::string_view(*entry).substr(kHeaderBytes))))
    return std::nullopt;
  mark_used(path);
  return std::move(entry->erase(0, kHeaderBytes));
}

Result<void> Cache::put(const ContentHash& key, std::string_view value) const {
  if (!folder_) return tl::unexpected(folder_.error());
  const uint64_t blocks = blocks_for(kHeaderBytes + value.size());
  const uint64_t max_blocks = max_bytes_ / kBlockBytes;
  if (blocks > max_blocks)
    return fail("{} bytes do not fit in a cache of {} bytes", value.size(), max_bytes_);
  // People clear caches while programs run.
  if (auto made = platform::make_private_folder(*folder_); !made) return made;

  const std::string path = platform::join_path(*folder_, key.hex());
  const std::string entry = entry_header(key, value).append(value);
  auto written = platform::write_file_atomically(path, entry, {.durable = false, .owner_only = true});
  if (!written) return written;
  mark_used(path);
  return account_for(*folder_, blocks, max_blocks);
}

}  // namespace longhaul::store
