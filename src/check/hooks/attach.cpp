// Attaches the recorder to the runtime, and names the ways to get results that it cannot observe.
#include <algorithm>
#include <array>
#include <utility>

#include "check/hooks/wrappers.h"
#include "driver/entry_index.h"
#include "platform/environment.h"

namespace longhaul::check::hooks {
namespace {

// By the start of a call's name. A call that has a wrapper is not looked up here.
constexpr std::pair<std::string_view, std::string_view> kUnobservedCalls[] = {
    {"cuMemcpyBatch", "batched copies"},
    {"cuMemcpy3DBatch", "batched copies in three dimensions"},
    {"cuGraphicsMapResources", "graphics interoperation"},
    {"cuImportExternalMemory", "memory of another API"},
    {"cuIpcGetMemHandle", "memory that it shares with other processes"},
    {"cuMemExportToShareableHandle", "memory that it shares with other processes"},
    {"cuLaunchGrid", "deprecated launches"},
    {"cuLaunchCooperativeKernelMultiDevice", "deprecated launches"},
};

constexpr std::string_view unobserved_feature(std::string_view name) {
  for (const auto& [start, feature] : kUnobservedCalls) {
    if (name.starts_with(start)) return feature;
  }
  return {};
}

void note_unobserved(std::string_view feature) {
  recorder().journal().add_gap(
      fmt::format("The program uses {}. Results that leave the device that way were not compared.", feature));
}

std::array<std::atomic<void*>, driver::kEntryCount> behind_notes;

template <std::size_t Index, class... Args>
CUresult noted(Args... args) {
  const auto next = [&] {
    return reinterpret_cast<CUresult (*)(Args...)>(behind_notes[Index].load())(args...);
  };
  return guard(std::cref(next), [&] {
    note_unobserved(unobserved_feature(driver::entry_points()[Index].name));
    return next();
  });
}

// Null for a call that needs no note.
template <std::size_t Index, bool IsUnobserved, class Pointer>
void* noting_hook() {
  if constexpr (IsUnobserved) return reinterpret_cast<void*>(static_cast<Pointer>(&noted<Index>));
  return nullptr;
}

void* note_if_unobserved(const driver::EntryPoint& entry, void* hook) {
#define LONGHAUL_NOTED(symbol, name, version, per_thread, Pointer, ...) \
  noting_hook<driver::index_of_##symbol, !unobserved_feature(name).empty(), Pointer>(),
  static void* const hooks[] = {LONGHAUL_ENTRY_POINTS(LONGHAUL_NOTED)};
#undef LONGHAUL_NOTED
  const auto index = static_cast<std::size_t>(&entry - driver::entry_points().data());
  behind_notes[index] = hook;
  return hooks[index] ? hooks[index] : hook;
}

// These are the errors that a kernel leaves in its context.
bool is_fault(CUresult result) {
  return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
         result == CUDA_ERROR_ASSERT ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

class RecordingInterceptor : public runtime::CallInterceptor {
 public:
  void* wrap(const driver::EntryPoint& entry, void* hook) override {
    void* wrapper =
        runtime::place_wrapper({allocation_wrappers(), copy_wrappers(), wait_wrappers()}, entry, hook);
    return wrapper ? wrapper : note_if_unobserved(entry, hook);
  }

  void on_unknown_call() override {
    note_unobserved("a driver call that this build of longhaul does not know");
  }

  CUresult launch(const runtime::Launch& launch, const Pass& proceed) override {
    const auto stream = running_stream(static_cast<NullStream>(launch.per_thread), launch.stream);
    if (!stream) return proceed();
    if (!recorder().admits_launch()) return CUDA_ERROR_NOT_PERMITTED;
    const CUresult result = proceed();
    result == CUDA_SUCCESS ? recorder().on_launch(launch, *stream) : recorder().on_error(result);
    return result;
  }
};

// NOLINTNEXTLINE(cert-err58-cpp)
[[maybe_unused]] const bool kIsRecording = [] {
  if (platform::get_environment(kJournalVariable))
    runtime::Runtime::attach({.calls = new RecordingInterceptor});
  return true;
}();

}  // namespace

CUresult guard(const Pass& pass, const Pass& body) {
  if (platform::other_threads_are_gone()) return pass();
  try {
    const CUresult result = body();
    if (is_fault(result)) recorder().on_error(result);
    return result;
  } catch (const std::exception&) {
    return runtime::hooks::error_for_exception();
  }
}

}  // namespace longhaul::check::hooks
