// The hooks of the driver calls that have no hook of their own, and of calls that this build does not know.
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/log.h"
#include "base/portable.h"
#include "driver/call_class.h"
#include "driver/entry_index.h"
#include "runtime/hooks/hooks.h"

namespace longhaul::runtime::hooks {
namespace {

std::array<std::atomic<bool>, driver::kEntryCount> is_stream_ordered;

// The constructor waits until the jobs before a call have ended, and the call is made while the Gate exists.
// It is not inlined, because hundreds of hooks use it.
class Gate {
 public:
  // `entry` is null for an unknown call.
  LONGHAUL_NOINLINE Gate(const driver::EntryPoint* entry, CUstream handle) {
    if (platform::other_threads_are_gone()) error_ = CUDA_ERROR_DEINITIALIZED;
    if (error_ != CUDA_SUCCESS || inside_.is_nested()) return;
    try {
      Runtime& runtime = Runtime::instance();
      runtime.timer().end_group();
      if (!entry || !is_stream_ordered[static_cast<std::size_t>(entry - driver::entry_points().data())]) {
        error_ = runtime.scheduler().synchronise();
        return;
      }
      const Stream stream = Stream::describe(runtime.api(), handle, entry->per_thread);
      if (!stream.context || stream.capturing) return;
      direct_.emplace(runtime.scheduler(), stream, Scheduler::DirectCall::When::AfterWaiting);
      error_ = entry->name.ends_with("Async") || !entry->name.starts_with("cuMemcpy")
                   ? runtime.scheduler().errors().lasting(stream.context)
                   : runtime.scheduler().errors().take(stream.context);
    } catch (const std::exception&) {
      error_ = error_for_exception();
    }
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  LONGHAUL_NOINLINE ~Gate() = default;

  CUresult error() const { return error_; }

 private:
  Inside inside_;
  std::optional<Scheduler::DirectCall> direct_;
  CUresult error_ = CUDA_SUCCESS;
};

// These two overloads pick the stream out of a call's arguments.
CUstream stream_or(CUstream stream, CUstream /*earlier*/) { return stream; }

template <class Other>
CUstream stream_or(const Other& /*unused*/, CUstream earlier) {
  return earlier;
}

template <std::size_t Index, class... Args>
CUresult gated(Args... args) {
  const driver::EntryPoint& entry = driver::entry_points()[Index];
  CUstream stream = nullptr;
  ((stream = stream_or(args, stream)), ...);
  const Gate gate(&entry, stream);
  if (gate.error() != CUDA_SUCCESS) return gate.error();
  return reinterpret_cast<CUresult (*)(Args...)>(api().address(entry))(args...);
}

// The ABIs pass integers and pointers in registers and then on the stack, pass floating-point values in
// registers of their own, and let a function ignore surplus arguments. So one signature with many arguments
// of both kinds can forward any driver call. On Windows this fails for a call with a floating-point value
// among its first four arguments, but no recent call has one.
template <std::size_t>
using Word = std::uintptr_t;
template <std::size_t>
using Real = double;

constexpr std::size_t kMostUnknownCalls = 256;
std::array<std::atomic<void*>, kMostUnknownCalls> unknown_calls;

template <class Words, class Reals>
struct Forwarder;

template <std::size_t... W, std::size_t... R>
struct Forwarder<std::index_sequence<W...>, std::index_sequence<R...>> {
  LONGHAUL_NOINLINE static CUresult forward(Word<W>... words, Real<R>... reals, std::size_t slot) {
    if (CallInterceptor* interceptor = Runtime::interceptor()) interceptor->on_unknown_call();
    const Gate gate(nullptr, nullptr);
    if (gate.error() != CUDA_SUCCESS) return gate.error();
    return reinterpret_cast<CUresult (*)(Word<W>..., Real<R>...)>(unknown_calls[slot].load())(words...,
                                                                                              reals...);
  }

  template <std::size_t Slot>
  static CUresult call(Word<W>... words, Real<R>... reals) {
    return forward(words..., reals..., Slot);
  }

  template <std::size_t... Slot>
  static void* hook(std::size_t slot, std::index_sequence<Slot...> /*unused*/) {
    static constexpr std::array kHooks = {&call<Slot>...};
    return reinterpret_cast<void*>(kHooks[slot]);
  }
};

}  // namespace

void* generic_hook(const driver::EntryPoint& entry) {
#define LONGHAUL_GATED(symbol, name, version, per_thread, Pointer, ...) \
  reinterpret_cast<void*>(static_cast<Pointer>(&gated<driver::index_of_##symbol>)),
  static void* const hooks[] = {LONGHAUL_ENTRY_POINTS(LONGHAUL_GATED)};
#undef LONGHAUL_GATED
  const auto index = static_cast<std::size_t>(&entry - driver::entry_points().data());
  is_stream_ordered[index] = driver::classify(entry.name) == driver::CallClass::StreamOrdered;
  return hooks[index];
}

void* unknown_call_hook(void* real) {
  using Generous = Forwarder<std::make_index_sequence<20>, std::make_index_sequence<8>>;
  for (std::size_t slot = 0; slot < kMostUnknownCalls; ++slot) {
    void* held = nullptr;
    if (unknown_calls[slot].compare_exchange_strong(held, real) || held == real) {
      return Generous::hook(slot, std::make_index_sequence<kMostUnknownCalls>());
    }
  }
  log_line("warning: ",
           "too many driver calls are unknown to keep them in order; rebuild longhaul with a newer CUDA");
  return real;
}

}  // namespace longhaul::runtime::hooks
