#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace longhaul {

// XXH3-128: the same on every machine, and no defence against someone who wants a collision.
struct ContentHash {
  uint64_t high = 0;
  uint64_t low = 0;

  // 32 lower-case digits.
  std::string hex() const;

  friend auto operator<=>(const ContentHash&, const ContentHash&) = default;
};

ContentHash hash_bytes(std::string_view bytes);

// The boundaries count: {"ab", "c"} and {"a", "bc"} differ.
ContentHash hash_parts(std::initializer_list<std::string_view> parts);

}  // namespace longhaul
