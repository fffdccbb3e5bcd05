#include "base/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace longhaul {

std::string ContentHash::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

ContentHash hash_bytes(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {.high = hash.high64, .low = hash.low64};
}

ContentHash hash_parts(std::initializer_list<std::string_view> parts) {
  std::string digests;
  for (const std::string_view part : parts) digests += hash_bytes(part).hex();
  return hash_bytes(digests);
}

}  // namespace longhaul
