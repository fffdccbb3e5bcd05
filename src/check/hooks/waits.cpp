// The calls by which the host waits for the device, and those that order one stream after another.
#include <array>
#include <memory>

#include "check/hooks/wrappers.h"

namespace longhaul::check::hooks {
namespace {

using driver::Driver;

// A call that does not block leaves the device's printf alone. CUDA need not flush it there, though the
// launch of each slice does.
template <bool Blocks>
CUresult learn(const Pass& pass, Wait wait) {
  wait.began = recorder().next_number();
  const CUresult result = pass();
  if (result == CUDA_SUCCESS) recorder().on_waited(wait);
  if (Blocks) recorder().collect_printed();
  return result;
}

CUresult wait_for_context(const Pass& pass, CUcontext context) {
  return waiting(pass, {.stream = {.context = context ? context : runtime::hooks::current_context()}});
}

CUresult wait_for_current(const Pass& pass) { return wait_for_context(pass, nullptr); }

// Only the legacy stream's own synchronisation is sure to wait for the work of other streams.
template <bool Blocks>
CUresult wait_for_stream(const Pass& pass, NullStream null, CUstream handle) {
  const auto stream = running_stream(null, handle);
  if (!stream) return pass();
  const bool waits_for_others = Blocks && stream->handle == CU_STREAM_LEGACY;
  return learn<Blocks>(pass, {waits_for_others ? Wait::For::Everything : Wait::For::Stream, *stream});
}

template <bool Blocks>
CUresult wait_for_event(const Pass& pass, CUevent event) {
  return learn<Blocks>(pass, {.what = Wait::For::Event, .event = event});
}

template <class... Flags>
CUresult record_event(const Pass& pass, NullStream null, CUevent event, CUstream handle, Flags... /*flags*/) {
  const auto stream = running_stream(null, handle);
  const Wait before = stream ? all_before(*stream) : Wait{};
  const CUresult result = pass();
  if (result == CUDA_SUCCESS) recorder().on_record(event, before);
  return result;
}

CUresult order_after_event(const Pass& pass, NullStream null, CUstream handle, CUevent event,
                           unsigned /*flags*/) {
  const auto stream = running_stream(null, handle);
  const CUresult result = pass();
  if (stream && result == CUDA_SUCCESS) recorder().on_stream_wait(*stream, event);
  return result;
}

CUresult destroy_stream(const Pass& pass, CUstream handle) {
  recorder().on_stream_destroyed(handle);
  return pass();
}

// Stands in for the program's callback, and first hashes the copies that the callback may read.
template <class Function>
struct Relay {
  std::function<void()> hash_copies;
  Function function;
  void* data;
};

void CUDA_CB relay_host_function(void* pointer) {
  const std::unique_ptr<Relay<CUhostFn>> relay(static_cast<Relay<CUhostFn>*>(pointer));
  relay->hash_copies();
  relay->function(relay->data);
}

void CUDA_CB relay_callback(CUstream stream, CUresult status, void* pointer) {
  const std::unique_ptr<Relay<CUstreamCallback>> relay(static_cast<Relay<CUstreamCallback>*>(pointer));
  if (status == CUDA_SUCCESS) relay->hash_copies();
  relay->function(stream, status, relay->data);
}

template <auto Call, auto Relayer, class... Flags>
CUresult add_relay(const Pass& pass, NullStream null, CUstream handle, decltype(Relayer) function, void* data,
                   Flags... flags) {
  using Function = decltype(Relayer);
  const auto stream = running_stream(null, handle);
  if (!stream || !function) return pass();
  auto relay = std::make_unique<Relay<Function>>(
      Relay<Function>{recorder().hand_to_callback(all_before(*stream)), function, data});
  const auto next =
      reinterpret_cast<CUresult (*)(CUstream, Function, void*, Flags...)>(runtime::next_hook<Call>.load());
  const CUresult result = next(handle, Relayer, relay.get(), flags...);
  if (result == CUDA_SUCCESS) std::ignore = relay.release();
  return result;
}

}  // namespace

CUresult waiting(const Pass& pass, const Wait& wait) { return learn<true>(pass, wait); }

std::span<const Wrapper> wait_wrappers() {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define LONGHAUL_RELAY(call, ...) LONGHAUL_WRAP(call, add_relay<&Driver::call, __VA_ARGS__>)
  static const std::array wrappers = {
      LONGHAUL_WRAP(cuCtxSynchronize, wait_for_current),
      LONGHAUL_WRAP_STREAMS(cuStreamSynchronize, wait_for_stream<true>),
      LONGHAUL_WRAP_STREAMS(cuStreamQuery, wait_for_stream<false>),
      LONGHAUL_WRAP(cuEventSynchronize, wait_for_event<true>),
      LONGHAUL_WRAP(cuEventQuery, wait_for_event<false>),
      LONGHAUL_WRAP_STREAMS(cuEventRecord, record_event<>),
      LONGHAUL_WRAP_STREAMS(cuEventRecordWithFlags, record_event<unsigned>),
      LONGHAUL_WRAP_STREAMS(cuStreamWaitEvent, order_after_event),
      LONGHAUL_WRAP(cuStreamDestroy_v2, destroy_stream),
      LONGHAUL_WRAP_STREAMS(cuGraphLaunch, launch_graph),
      LONGHAUL_RELAY(cuLaunchHostFunc, relay_host_function),
      LONGHAUL_RELAY(cuLaunchHostFunc_ptsz, relay_host_function),
      LONGHAUL_RELAY(cuStreamAddCallback, relay_callback, unsigned),
      LONGHAUL_RELAY(cuStreamAddCallback_ptsz, relay_callback, unsigned),
#if CUDA_VERSION >= 13000
      LONGHAUL_WRAP(cuCtxSynchronize_v2, wait_for_context),
#endif
  };
#undef LONGHAUL_RELAY
  return wrappers;
}

}  // namespace longhaul::check::hooks
