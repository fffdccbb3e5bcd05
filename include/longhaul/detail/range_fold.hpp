// How the values of consecutive indices become one, on the host and on the device alike.
//
// The tree: to reduce the indices from a up to b, cut them at the one in between with the most trailing zero
// bits, and reduce both parts. It depends on nothing but the range, and any of its nodes can be a chunk.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "longhaul/index.hpp"
#include "longhaul/ranges.h"

namespace longhaul {

struct Plus {
  template <class T>
  LONGHAUL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a + b);
  }
};

// Of equal values, both keep the one with the lower index.
struct Min {
  template <class T>
  LONGHAUL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return b < a ? b : a;
  }
};

struct Max {
  template <class T>
  LONGHAUL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return a < b ? b : a;
  }
};

namespace detail {

constexpr Index from_c(longhaul_index index) { return Index::of(index.high, index.low); }
constexpr longhaul_index to_c(Index index) { return {index.low, index.high}; }

// Only `Tree` has to follow the tree. The others give the same result in any order.
enum class Fold : std::uint8_t { Tree, Exact, Count, Find, Visit };

template <class Reduce>
inline constexpr bool kIsOwnReduction =
    std::is_same_v<Reduce, Plus> || std::is_same_v<Reduce, Min> || std::is_same_v<Reduce, Max>;

template <class T, class Reduce>
constexpr bool kIsExact = (std::is_integral_v<T> || std::is_same_v<T, Index>) && kIsOwnReduction<Reduce>;

// Changes nothing in an exact reduction.
template <class T, class Reduce>
constexpr T kNeutral = std::is_same_v<Reduce, Min>   ? (std::numeric_limits<T>::max)()
                       : std::is_same_v<Reduce, Max> ? std::numeric_limits<T>::lowest()
                                                     : T();

template <class T, class Reduce>
LONGHAUL_HOST_DEVICE constexpr T neutral() {
  if constexpr (std::is_same_v<T, Index>) {
    return std::is_same_v<Reduce, Min> ? ~Index() : Index();
  } else {
    return kNeutral<T, Reduce>;
  }
}

template <class Function>
constexpr bool kTakesIndex = std::is_invocable_v<const Function&, Index>;

template <bool kWhole>
LONGHAUL_HOST_DEVICE constexpr auto argument(Index index) {
  if constexpr (kWhole) {
    return index;
  } else {
    return index.low;
  }
}

// The same value, but the compiler cannot tell. Otherwise it would fuse the product that makes a value with
// the sum that uses it, in some places and not in others, and the last bit would depend on the chunks.
template <class T>
LONGHAUL_HOST_DEVICE T opaque(T value, std::uint32_t zero) {
  using Word = std::conditional_t<sizeof(T) % 8 == 0, std::uint64_t, std::uint32_t>;
  Word words[(sizeof(T) + sizeof(Word) - 1) / sizeof(Word)] = {};
  memcpy(words, &value, sizeof value);
  for (Word& word : words) word ^= zero;
  memcpy(static_cast<void*>(&value), words, sizeof value);
  return value;
}

// Reduces values over the tree, given in order. `held` has one for each finished subtree whose neighbour is
// still to come, so 2^n values need room for n + 1. Their offsets must not cross a multiple of 2^32.
template <class T>
class TreeFold {
 public:
  LONGHAUL_HOST_DEVICE TreeFold(T* held, std::uint32_t zero) : held_(held), zero_(zero) {}

  template <class Reduce>
  LONGHAUL_HOST_DEVICE void add(std::uint32_t offset, T value, const Reduce& reduce) {
    value = opaque(value, zero_);
    for (; (offset & 1) != 0 && count_ > 0; offset >>= 1) value = join(value, reduce);
    held_[count_++] = value;
  }

  template <class Reduce>
  LONGHAUL_HOST_DEVICE T finish(const Reduce& reduce) {
    T value = held_[--count_];
    while (count_ > 0) value = join(value, reduce);
    return value;
  }

 private:
  template <class Reduce>
  LONGHAUL_HOST_DEVICE T join(const T& right, const Reduce& reduce) {
    return opaque<T>(reduce(held_[--count_], right), zero_);
  }

  T* held_;
  std::uint32_t zero_;
  int count_ = 0;
};

}  // namespace detail
}  // namespace longhaul
