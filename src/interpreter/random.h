#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace longhaul::interpreter {

// SplitMix64. Unlike the standard distributions, it gives the same schedule with every C++ library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  Random(std::uint64_t seed, std::uint64_t stream) : state_(Random(seed).next() ^ Random(~stream).next()) {}

  std::uint64_t next() {
    std::uint64_t x = state_ += 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  std::uint32_t below(std::uint64_t bound) {
    return static_cast<std::uint32_t>((next() >> 32) * bound >> 32);
  }

  // From 1 to 2^bits, with every order of magnitude as likely as the next.
  std::uint32_t length(unsigned bits) { return 1 + below(std::uint64_t{1} << below(bits + 1)); }

  // Far cheaper than next() for each word, and as good at showing a read of unset state.
  void poison(std::span<std::byte> bytes) {
    constexpr std::size_t kWord = sizeof(std::uint64_t);
    std::uint64_t word = next();
    const std::uint64_t step = next() | 1;
    std::size_t done = 0;
    for (; done + kWord <= bytes.size(); done += kWord, word += step) std::memcpy(&bytes[done], &word, kWord);
    if (done < bytes.size()) std::memcpy(&bytes[done], &word, bytes.size() - done);
  }

 private:
  std::uint64_t state_;
};

}  // namespace longhaul::interpreter
