#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/hash.h"
#include "base/result.h"

namespace longhaul::store {

// Bytes on disk by content hash, shared by one user's threads and processes. The key must cover all that the
// value depends on: hash_parts({version(), options, input}).
class Cache {
 public:
  static constexpr uint64_t kDefaultMaxBytes = uint64_t{1} << 30;

  // The cache `name` under platform::user_cache_folder(). With no such folder, a cache that holds nothing.
  static Cache for_user(std::string_view name);

  // A folder that cannot be created, or that is another user's, gives a cache that holds nothing.
  explicit Cache(const std::string& folder, uint64_t max_bytes = kDefaultMaxBytes);

  // Empty when the entry is missing or damaged.
  std::optional<std::string> get(const ContentHash& key) const;

  // Evicts the least recently used entries to make room. A failure costs only the caching, so a caller may
  // ignore it or pass it to log_debug().
  Result<void> put(const ContentHash& key, std::string_view value) const;

 private:
  explicit Cache(Error unusable) : folder_(tl::unexpected(std::move(unusable))) {}

  Result<std::string> folder_;
  uint64_t max_bytes_ = 0;
};

}  // namespace longhaul::store
