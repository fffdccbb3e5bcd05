// The bytes of functors and of their values, without the padding, in which equal objects may differ.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>

#if defined(__has_builtin) && \
    (!defined(__NVCC__) || __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204)
#if __has_builtin(__builtin_clear_padding)
#define LONGHAUL_CLEARS_PADDING
#endif
#endif

namespace longhaul::detail {

// Returns the bytes of a T. Its padding is zero, if the compiler can tell where that is.
template <class T>
static std::string bytes_of(const void* object) {
  if constexpr (std::is_empty_v<T> || std::is_abstract_v<T>) {
    return {};
  } else {
    std::string bytes(static_cast<const char*>(object), sizeof(T));
#ifdef LONGHAUL_CLEARS_PADDING
    // The builtin takes a type that is not trivially copyable only as a variable.
    union Mask {
      Mask() {}   // NOLINT(modernize-use-equals-default): T's constructor must not run.
      ~Mask() {}  // NOLINT(modernize-use-equals-default)
      T unused;
    } mask;
    auto* const kept = reinterpret_cast<char*>(&mask);
    std::memset(kept, -1, sizeof mask);
    __builtin_clear_padding(&mask);
    for (std::size_t i = 0; i < sizeof(T); ++i) bytes[i] = static_cast<char>(bytes[i] & kept[i]);
#endif
    return bytes;
  }
}

// Says whether a functor is plain data. Others, such as those that hold a std::string, may have unused bytes.
template <class T>
inline constexpr bool kIsPlainData =
#ifdef __CUDACC_EXTENDED_LAMBDA__
    __nv_is_extended_host_device_lambda_closure_type(T) ||
#endif
    std::is_function_v<T> || std::is_trivially_copyable_v<T>;

// Appends a functor's bytes, so that any pointer in it is at a multiple of 8.
template <class T>
static void append_functor(std::string& bytes, const T& functor) {
  if constexpr (std::is_function_v<T>) {
    append_functor(bytes, &functor);
  } else {
    bytes += bytes_of<T>(std::addressof(functor));
    bytes.resize((bytes.size() + 7) / 8 * 8);
  }
}

}  // namespace longhaul::detail
