// The hooks of host functions, and of the calls that wait for values or write them.
#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <tuple>

#include "runtime/hooks/streams/ordered.h"
#include "runtime/operations/held_memory_operations.h"

namespace longhaul::runtime::hooks {
namespace {

using MemoryOperation = CUstreamBatchMemOpParams;

// The driver rejects a batch of this many operations.
constexpr unsigned kTooManyMemoryOperations = 256;

template <bool PerThread>
CUresult launch_host_function(CUstream handle, CUhostFn function, void* data) {
  return in_order(
      handle, PerThread, [=](CUstream stream) { return api().cuLaunchHostFunc(stream, function, data); },
      [&] { return function ? Deferral::Hold : Deferral::Reject; }, Work::Waiter);
}

// A held cuStreamAddCallback. The callback must be given the program's stream, even if it runs in a stand-in
// stream, and must run even after an error.
struct Callback {
  CUstream stream;
  CUstreamCallback function;
  void* data;
  CUresult status = CUDA_SUCCESS;

  CUresult add_to(CUstream real) const {
    auto copy = std::make_unique<Callback>(*this);
    const auto relay = [](CUstream /*unused*/, CUresult result, void* pointer) {
      const std::unique_ptr<Callback> self(static_cast<Callback*>(pointer));
      self->function(self->stream, result == CUDA_SUCCESS ? self->status : result, self->data);
    };
    const CUresult result = api().cuStreamAddCallback(real, relay, copy.get(), 0);
    if (result == CUDA_SUCCESS) std::ignore = copy.release();
    return result;
  }

  void fail(CUstream real, CUresult why) const {
    if (Callback{stream, function, data, why}.add_to(real) != CUDA_SUCCESS) function(stream, why, data);
  }
};

template <auto Real, bool PerThread>
CUresult add_callback(CUstream handle, CUstreamCallback function, void* data, unsigned flags) {
  const Callback callback = {handle, function, data};
  return in_order(
      handle, PerThread, [&](CUstream /*unused*/) { return (api().*Real)(handle, function, data, flags); },
      [&] { return function && flags == 0 ? Deferral::Hold : Deferral::Reject; },
      [&] {
        return std::make_unique<Call>(
            [callback](CUstream stream) { return callback.add_to(stream); },
            [callback](CUstream stream, CUresult why) { callback.fail(stream, why); }, Work::Waiter);
      },
      false, Work::Waiter);
}

// A wait and a write both start with their kind and their address.
Deferral deferral_of_operation(const MemoryOperation& operation) {
  const CUstreamBatchMemOpType kind = operation.operation;
  const bool is_wide = kind == CU_STREAM_MEM_OP_WAIT_VALUE_64 || kind == CU_STREAM_MEM_OP_WRITE_VALUE_64;
  if (!is_wide && kind != CU_STREAM_MEM_OP_WAIT_VALUE_32 && kind != CU_STREAM_MEM_OP_WRITE_VALUE_32)
    return Deferral::Hold;
  const std::size_t bytes = is_wide ? sizeof(cuuint64_t) : sizeof(cuuint32_t);
  const CUdeviceptr address = operation.waitValue.address;
  const Memory memory = memory_at(address, bytes);
  return hold_if(address % bytes == 0 && memory != Memory::Pageable && memory != Memory::Doubtful, memory);
}

// `issue` must capture only by value.
template <class Issue>
CUresult use_memory(CUstream handle, bool per_thread, std::span<MemoryOperation> operations,
                    const Issue& issue) {
  const auto call = [&](CUstream stream) { return issue(stream, operations); };
  const auto deferral = [&] {
    Deferral worst = Deferral::Hold;
    for (const MemoryOperation& operation : operations)
      worst = std::max(worst, deferral_of_operation(operation));
    return worst;
  };
  const auto hold = [&] {
    const auto context =
        Runtime::instance().kernels().known_context(Stream::describe(api(), handle, per_thread).context);
    return held_memory_operations(context, operations, issue);
  };
  return in_order(handle, per_thread, std::cref(call), std::cref(deferral), std::cref(hold), false,
                  work_of(operations));
}

template <bool PerThread, auto Real, bool Waits, class Value>
CUresult use_value(CUstream handle, CUdeviceptr address, Value value, unsigned flags) {
  MemoryOperation operation{};
  if constexpr (sizeof value == sizeof(cuuint64_t)) {
    operation.waitValue.operation = Waits ? CU_STREAM_MEM_OP_WAIT_VALUE_64 : CU_STREAM_MEM_OP_WRITE_VALUE_64;
    operation.waitValue.value64 = value;
  } else {
    operation.waitValue.operation = Waits ? CU_STREAM_MEM_OP_WAIT_VALUE_32 : CU_STREAM_MEM_OP_WRITE_VALUE_32;
    operation.waitValue.value = value;
  }
  operation.waitValue.address = address;
  operation.waitValue.flags = flags;
  return use_memory(handle, PerThread, {&operation, 1},
                    [=](CUstream stream, std::span<MemoryOperation> /*unused*/) {
                      return (api().*Real)(stream, address, value, flags);
                    });
}

template <bool PerThread, auto Real, class Value>
CUresult wait_for_value(CUstream handle, CUdeviceptr address, Value value, unsigned flags) {
  return use_value<PerThread, Real, true>(handle, address, value, flags);
}

template <bool PerThread, auto Real, class Value>
CUresult write_value(CUstream handle, CUdeviceptr address, Value value, unsigned flags) {
  return use_value<PerThread, Real, false>(handle, address, value, flags);
}

template <bool PerThread, auto Real>
CUresult batch_memory_operations(CUstream handle, unsigned count, MemoryOperation* operations,
                                 unsigned flags) {
  if (!operations || count >= kTooManyMemoryOperations || flags != 0) {
    return in_order(
        handle, PerThread, [=](CUstream stream) { return (api().*Real)(stream, count, operations, flags); },
        [] { return Deferral::Wait; }, Work::Waiter);
  }
  return use_memory(handle, PerThread, {operations, count},
                    [](CUstream stream, std::span<MemoryOperation> some) {
                      return (api().*Real)(stream, static_cast<unsigned>(some.size()), some.data(), 0);
                    });
}

}  // namespace

void* find_waiter_hook(std::string_view symbol) {
#define LONGHAUL_BOTH_VERSIONS(call, hook) \
  LONGHAUL_EITHER_STREAM(call, _ptsz, hook, call), LONGHAUL_EITHER_STREAM(call##_v2, _ptsz, hook, call##_v2)
  static const std::array hooks = {
      LONGHAUL_EITHER_STREAM(cuLaunchHostFunc, _ptsz, launch_host_function),
      LONGHAUL_BOTH_STREAMS(cuStreamAddCallback, add_callback),
      LONGHAUL_BOTH_VERSIONS(cuStreamWaitValue32, wait_for_value),
      LONGHAUL_BOTH_VERSIONS(cuStreamWaitValue64, wait_for_value),
      LONGHAUL_BOTH_VERSIONS(cuStreamWriteValue32, write_value),
      LONGHAUL_BOTH_VERSIONS(cuStreamWriteValue64, write_value),
      LONGHAUL_BOTH_VERSIONS(cuStreamBatchMemOp, batch_memory_operations),
  };
#undef LONGHAUL_BOTH_VERSIONS
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
