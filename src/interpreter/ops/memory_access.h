// Blocks run on several host threads, so every access to device memory is a host atomic. Loads acquire and
// stores release, which is at least what any PTX ordering asks of them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "interpreter/decoder.h"

namespace longhaul::interpreter {

template <class T>
std::atomic_ref<T> atomic_at(std::byte* place) {
  return std::atomic_ref<T>(*reinterpret_cast<T*>(place));
}

// `bytes` is 1, 2, 4 or 8.
inline std::uint64_t load_bits(std::byte* place, std::uint32_t bytes) {
  switch (bytes) {
    case 1:
      return atomic_at<std::uint8_t>(place).load(std::memory_order_acquire);
    case 2:
      return atomic_at<std::uint16_t>(place).load(std::memory_order_acquire);
    case 4:
      return atomic_at<std::uint32_t>(place).load(std::memory_order_acquire);
    default:
      return atomic_at<std::uint64_t>(place).load(std::memory_order_acquire);
  }
}

inline void store_bits(std::byte* place, std::uint32_t bytes, std::uint64_t value) {
  constexpr std::memory_order kOrder = std::memory_order_release;
  switch (bytes) {
    case 1:
      atomic_at<std::uint8_t>(place).store(static_cast<std::uint8_t>(value), kOrder);
      break;
    case 2:
      atomic_at<std::uint16_t>(place).store(static_cast<std::uint16_t>(value), kOrder);
      break;
    case 4:
      atomic_at<std::uint32_t>(place).store(static_cast<std::uint32_t>(value), kOrder);
      break;
    default:
      atomic_at<std::uint64_t>(place).store(value, kOrder);
  }
}

// Held around 16-byte accesses that other blocks may race with. A GPU does those in one piece, and look-back
// scans rely on it.
inline std::mutex& wide_access_mutex() {
  static std::mutex mutex;
  return mutex;
}

// Takes scopes and cache hints, which change nothing here, and the memory order. True if the order says that
// other threads may race with the access.
inline bool take_memory_order(Decoder& decoder) {
  decoder.ignore({"cta", "cluster", "gpu", "sys", "weak", "mmio", "nc", "ca", "cs", "lu", "wb", "wt"});
  decoder.ignore_prefixed("L1::");
  decoder.ignore_prefixed("L2::");
  const bool past_cache = decoder.take_one_of({"cg", "cv"}).has_value();
  return decoder.take_one_of({"volatile", "relaxed", "acquire", "release", "acq_rel"}) || past_cache;
}

}  // namespace longhaul::interpreter
