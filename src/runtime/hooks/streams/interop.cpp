// The hooks of external semaphores and graphics resources, through which CUDA takes turns with another API.
//
// That API knows nothing of held calls. So a call is held only if the other side can wait for something that
// the driver has not been given yet. cuGraphicsUnmapResources is not such a call: the other API uses the
// resource as soon as it returns.
#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "runtime/device/stall_notice.h"
#include "runtime/hooks/releases.h"
#include "runtime/hooks/streams/ordered.h"

namespace longhaul::runtime::hooks {
namespace {

using SemaphoreType = CUexternalSemaphoreHandleType;

// Knows the type of each semaphore that the program has imported. Any thread may use it.
class Semaphores {
 public:
  static Semaphores& instance() {
    // It is never destroyed, because programs call the driver from their own static destructors.
    static auto* const semaphores = new Semaphores;
    return *semaphores;
  }

  void add(CUexternalSemaphore semaphore, SemaphoreType type) {
    const std::lock_guard lock(mutex_);
    types_[semaphore] = type;
  }

  bool remove(CUexternalSemaphore semaphore) {
    const std::lock_guard lock(mutex_);
    return types_.erase(semaphore) > 0;
  }

  bool are_all(std::span<const CUexternalSemaphore> semaphores, bool (*has_type)(SemaphoreType)) {
    const std::lock_guard lock(mutex_);
    return std::ranges::all_of(semaphores, [&](CUexternalSemaphore semaphore) {
      const auto found = types_.find(semaphore);
      return found != types_.end() && has_type(found->second);
    });
  }

 private:
  std::mutex mutex_;
  std::map<CUexternalSemaphore, SemaphoreType> types_;
};

// Only a semaphore that counts may be waited for before its signal has been submitted.
bool can_hold_signal(SemaphoreType type) {
  return type == CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE ||
         type == CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D11_FENCE ||
         type == CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD ||
         type == CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_WIN32;
}

// A wait for NvSciSync points to a fence, which longhaul cannot copy.
bool can_hold_wait(SemaphoreType type) { return type != CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_NVSCISYNC; }

template <class Description>
CUresult import_semaphore(CUexternalSemaphore* semaphore, const Description* description) {
  return after(api().cuImportExternalSemaphore(semaphore, description),
               [&](Runtime& /*unused*/) { Semaphores::instance().add(*semaphore, description->type); });
}

CUresult destroy_semaphore(CUexternalSemaphore semaphore) {
  const auto original = [semaphore] { return api().cuDestroyExternalSemaphore(semaphore); };
  return intercept(original, [&](Runtime& runtime) {
    const bool is_known = Semaphores::instance().remove(semaphore);
    return release_later(runtime, {Resource::Kind::Semaphore, reinterpret_cast<std::uintptr_t>(semaphore)},
                         original, [&] { return is_known; });
  });
}

template <bool PerThread, auto Real, class Parameters>
CUresult use_semaphores(const CUexternalSemaphore* semaphores, const Parameters* parameters, unsigned count,
                        CUstream handle) {
  constexpr bool kWaits = std::is_same_v<Parameters, CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_v1>;
  constexpr Work kWork = kWaits ? Work::Waiter : Work::Finite;
  const auto call = [&](CUstream stream) { return (api().*Real)(semaphores, parameters, count, stream); };
  if (!semaphores || !parameters) return call(named_stream(handle, PerThread));
  std::optional<StallNotice> notice;
  const auto deferral = [&] {
    if (Semaphores::instance().are_all({semaphores, count}, kWaits ? can_hold_wait : can_hold_signal))
      return Deferral::Hold;
    notice.emplace("the use of an external semaphore",
                   "only a timeline semaphore or a fence can be used late");
    return Deferral::Wait;
  };
  const auto hold = [&] {
    return std::make_unique<Call>(
        [handles = std::vector(semaphores, semaphores + count),
         values = std::vector(parameters, parameters + count),
         count](CUstream stream) { return (api().*Real)(handles.data(), values.data(), count, stream); },
        nullptr, kWork);
  };
  return in_order(handle, PerThread, std::cref(call), std::cref(deferral), std::cref(hold), false, kWork);
}

// The program asks for the resources' addresses next, so they are mapped at once.
template <bool PerThread>
CUresult map_resources(unsigned count, CUgraphicsResource* resources, CUstream handle) {
  const auto call = [&](CUstream stream) { return api().cuGraphicsMapResources(count, resources, stream); };
  const auto original = [&] { return call(named_stream(handle, PerThread)); };
  return intercept(original, [&](Runtime& runtime) {
    const Stream stream = Stream::describe(api(), handle, PerThread);
    return !stream.context || stream.capturing ? original() : ahead_of_held_work(runtime, stream, call);
  });
}

}  // namespace

void* find_interop_hook(std::string_view symbol) {
  static const std::array hooks = {
      LONGHAUL_HOOK(cuImportExternalSemaphore, import_semaphore),
      LONGHAUL_HOOK(cuDestroyExternalSemaphore, destroy_semaphore),
      LONGHAUL_EITHER_STREAM(cuSignalExternalSemaphoresAsync, _ptsz, use_semaphores,
                             cuSignalExternalSemaphoresAsync),
      LONGHAUL_EITHER_STREAM(cuWaitExternalSemaphoresAsync, _ptsz, use_semaphores,
                             cuWaitExternalSemaphoresAsync),
      LONGHAUL_EITHER_STREAM(cuGraphicsMapResources, _ptsz, map_resources),
  };
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
