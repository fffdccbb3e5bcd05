// What the hooks of calls on a stream share: how a call keeps its place in the program's order, and the
// questions about memory that decide whether it can be held.
#pragma once

#include <memory>

#include "runtime/hooks/hooks.h"
#include "runtime/ordering/rejection.h"

namespace longhaul::runtime::hooks {

// NOLINTBEGIN(bugprone-macro-parentheses)
// Hooks a call and its per-thread form. The hook is a template, whose arguments are the driver function and
// whether a null stream means the per-thread default stream.
#define LONGHAUL_BOTH_STREAMS(call, hook)                  \
  LONGHAUL_HOOK(call, hook<&driver::Driver::call, false>), \
      LONGHAUL_HOOK(call##_ptsz, hook<&driver::Driver::call##_ptsz, true>)
// Does the same for a hook that always calls the legacy form, with the stream named explicitly. Its first
// template argument is that flag, and the driver function may follow.
#define LONGHAUL_EITHER_STREAM(call, suffix, hook, ...)                         \
  LONGHAUL_HOOK(call, hook<false __VA_OPT__(, &driver::Driver::) __VA_ARGS__>), \
      LONGHAUL_HOOK(call##suffix, hook<true __VA_OPT__(, &driver::Driver::) __VA_ARGS__>)
// NOLINTEND(bugprone-macro-parentheses)

// Says what becomes of a call that has unfinished work before it, from best to worst.
enum class Deferral : std::uint8_t {
  Hold,    // It becomes an Operation, and the hook returns at once.
  Block,   // The hook waits for that work, as the call does natively.
  Wait,    // The hook waits for that work, although natively the call might return at once.
  Reject,  // It goes to the driver at once, which is sure to refuse it.
};

using MakeOperation = std::function<std::unique_ptr<Operation>()>;

// Makes the call now if no unfinished work is before it. Otherwise `deferral` decides what happens, and
// `hold` makes the Operation if one is needed. For `is_brief`, see LaunchTimer::before_brief_work().
CUresult in_order(CUstream handle, bool per_thread, const Call::Issue& call,
                  const std::function<Deferral()>& deferral, const MakeOperation& hold, bool is_brief = false,
                  Work work = Work::Finite);

// This form holds a copy of `call`, which must therefore capture only by value.
template <class Issue, class Decide>
CUresult in_order(CUstream handle, bool per_thread, const Issue& call, const Decide& deferral,
                  Work work = Work::Finite) {
  return in_order(
      handle, per_thread, std::cref(call), std::cref(deferral),
      [&] { return std::make_unique<Call>(call, nullptr, work); }, false, work);
}

// Makes the call now, even ahead of held work, and keeps its place in the stream's order. This is for a call
// whose answer the program needs at once, and which does no harm early.
CUresult ahead_of_held_work(Runtime& runtime, const Stream& stream, const Call::Issue& call);

inline CUstream named_stream(CUstream handle, bool per_thread) {
  return !handle && per_thread ? CU_STREAM_PER_THREAD : handle;
}

// Says what kind of memory a range of addresses is. Invalid means that the driver is sure to reject the
// range, and Doubtful that longhaul cannot tell.
enum class Memory : std::uint8_t { Pageable, Pinned, Device, Managed, Doubtful, Invalid };
Memory memory_at(CUdeviceptr address, std::size_t bytes);

// Returns whether an address that seems to be Pageable may belong to a graph whose launch is held.
bool may_be_of_held_graph();
// Returns whether `address` is in the memory of a device other than the current context's.
bool is_on_other_device(CUdeviceptr address);
// Returns whether kernels in `stream` can reach `address` without peer access.
bool is_of_context(CUdeviceptr address, CUstream stream);
// Returns whether the attribute is not zero for the current context's device.
bool device_has(CUdevice_attribute attribute);

inline Deferral hold_if(bool can_be_held, Memory first, Memory second = Memory::Device) {
  if (first == Memory::Invalid || second == Memory::Invalid) return Deferral::Reject;
  return can_be_held ? Deferral::Hold : Deferral::Wait;
}

}  // namespace longhaul::runtime::hooks
