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
#include "runtime/device/fault.h"
#include "runtime/device/stall_notice.h"
#include "runtime/hooks/releases.h"

namespace longhaul::runtime::hooks {
namespace {

std::array<std::atomic<driver::CallClass>, driver::kEntryCount> call_classes;

driver::CallClass class_of(const driver::EntryPoint& entry) {
  return call_classes[static_cast<std::size_t>(&entry - driver::entry_points().data())];
}

// `entry` is null for an unknown call.
CUresult wait_for_all_jobs(Runtime& runtime, const driver::EntryPoint* entry) {
  std::optional<StallNotice> notice;
  if (!entry) notice.emplace("a driver call", "this build of longhaul cannot tell what the call touches");
  if (entry && class_of(*entry) == driver::CallClass::Stalling)
    notice.emplace(entry->name, "it may concern the work of any stream");
  return after_all_jobs(runtime, [] { return CUDA_SUCCESS; });
}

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
      const bool is_stream_ordered = entry && class_of(*entry) == driver::CallClass::StreamOrdered;
      error_ = is_stream_ordered ? take_turn(runtime, *entry, handle) : wait_for_all_jobs(runtime, entry);
    } catch (const std::exception&) {
      error_ = error_for_exception();
    }
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  LONGHAUL_NOINLINE ~Gate() = default;

  CUresult error() const { return error_; }

 private:
  CUresult take_turn(Runtime& runtime, const driver::EntryPoint& entry, CUstream handle) {
    const Stream stream = Stream::describe(runtime.api(), handle, entry.per_thread);
    if (!stream.context || stream.capturing) return CUDA_SUCCESS;
    Scheduler& scheduler = runtime.scheduler();
    const bool blocks_natively = entry.name.starts_with("cuMemcpy") && !entry.name.ends_with("Async");
    std::optional<StallNotice> notice;
    if (!blocks_natively)
      notice.emplace(entry.name, "what the program does next may depend on the driver having seen the call");
    direct_.emplace(
        scheduler, stream,
        blocks_natively ? Scheduler::DirectCall::When::Blocking : Scheduler::DirectCall::When::AfterWaiting);
    return blocks_natively ? scheduler.errors().take(stream.context)
                           : scheduler.errors().lasting(stream.context);
  }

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
  const auto real = reinterpret_cast<CUresult (*)(Args...)>(api().address(entry));
  if (class_of(entry) == driver::CallClass::Allocating) {
    if (entry.name == "cuMemAllocManaged") LaunchCost::note_managed_memory();
    const CUresult result = real(args...);
    return watch_for_fault(api(),
                           result == CUDA_ERROR_OUT_OF_MEMORY && has_made_room() ? real(args...) : result);
  }
  CUstream stream = nullptr;
  ((stream = stream_or(args, stream)), ...);
  const Gate gate(&entry, stream);
  if (gate.error() != CUDA_SUCCESS) return gate.error();
  return watch_for_fault(api(), real(args...));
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
    const auto real = reinterpret_cast<CUresult (*)(Word<W>..., Real<R>...)>(unknown_calls[slot].load());
    return watch_for_fault(api(), real(words..., reals...));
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
  call_classes[index] = driver::classify(entry.name);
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
