// How a CallInterceptor puts a hook of its own, a wrapper, in front of the runtime's hook for a driver call.
#pragma once

#include <atomic>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "driver/driver.h"

namespace longhaul::runtime {

// Makes the program's call with its arguments unchanged.
using PassOn = std::function<CUresult()>;

// It is empty for the synchronous form of a call, which has no stream parameter.
using OptionalStream = std::optional<CUstream>;

// Says what a null stream handle means to the entry point that was called.
enum class NullStream : bool { Legacy, PerThread };

struct Wrapper {
  std::string_view symbol;
  void* function;
  std::atomic<void*>* next;  // This receives the hook that the wrapper passes the call on to.
};

// Puts the wrapper for `entry` in front of `hook`, and returns it. Returns null if no list has such a
// wrapper.
inline void* place_wrapper(std::initializer_list<std::span<const Wrapper>> lists,
                           const driver::EntryPoint& entry, void* hook) {
  for (const std::span<const Wrapper> list : lists) {
    for (const Wrapper& wrapper : list) {
      if (wrapper.symbol != entry.symbol) continue;
      *wrapper.next = hook;
      return wrapper.function;
    }
  }
  return nullptr;
}

constexpr NullStream null_stream_of(std::string_view symbol) {
  return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds") ? NullStream::PerThread : NullStream::Legacy;
}

template <auto Call>
inline std::atomic<void*> next_hook;

template <auto Call, NullStream Null, auto Guard, auto Body, class... Args>
CUresult wrapped(Args... args) {
  const auto next = [&] { return reinterpret_cast<CUresult (*)(Args...)>(next_hook<Call>.load())(args...); };
  const PassOn pass = std::cref(next);
  const auto call = [&](auto... null) {
    using Type = decltype(Body);
    if constexpr (std::is_invocable_v<Type, const PassOn&, decltype(null)..., Args...>) {
      return Body(pass, null..., args...);
    } else if constexpr (std::is_invocable_v<Type, const PassOn&, decltype(null)..., Args...,
                                             OptionalStream>) {
      return Body(pass, null..., args..., std::nullopt);
    } else {
      return Body(pass, null...);
    }
  };
  const auto body = [&] {
    if constexpr (std::is_invocable_v<decltype(Body), const PassOn&, NullStream, Args...> ||
                  std::is_invocable_v<decltype(Body), const PassOn&, NullStream, Args..., OptionalStream>) {
      return call(Null);
    } else {
      return call();
    }
  };
  return Guard(pass, std::cref(body));
}

// Makes the Wrapper for `symbol` from a function, the body. The body takes a PassOn, then optionally a
// NullStream, and then either all of the call's arguments or none. If its last parameter is an
// OptionalStream, it also serves a call that has no stream. The wrapper runs the body through `guard(pass,
// body)`, which the namespace that uses the macro must define.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LONGHAUL_WRAP(symbol, ...)                                                              \
  runtime::Wrapper {                                                                            \
    #symbol,                                                                                    \
        reinterpret_cast<void*>(static_cast<decltype(driver::Driver::symbol)>(                  \
            runtime::wrapped<&driver::Driver::symbol, runtime::null_stream_of(#symbol), &guard, \
                             &__VA_ARGS__>)),                                                   \
        &runtime::next_hook<&driver::Driver::symbol>                                            \
  }
// NOLINTEND(bugprone-macro-parentheses)
// Wraps a call and its form for the per-thread default stream.
#define LONGHAUL_WRAP_STREAMS(symbol, ...) \
  LONGHAUL_WRAP(symbol, __VA_ARGS__), LONGHAUL_WRAP(symbol##_ptsz, __VA_ARGS__)
// Wraps a synchronous call and its asynchronous twin, each in its forms for both default streams.
#define LONGHAUL_WRAP_PAIR(blocking, async, ...)                                     \
  LONGHAUL_WRAP(blocking, __VA_ARGS__), LONGHAUL_WRAP(blocking##_ptds, __VA_ARGS__), \
      LONGHAUL_WRAP_STREAMS(async, __VA_ARGS__)

}  // namespace longhaul::runtime
