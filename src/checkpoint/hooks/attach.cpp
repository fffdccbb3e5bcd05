// Attaches checkpoints to the runtime, and sorts every driver call: covered, harmless, or reported.
#include <array>
#include <cstdint>
#include <cstring>

#include "base/portable.h"
#include "checkpoint/coverage.h"
#include "checkpoint/hooks/wrappers.h"
#include "checkpoint/launches.h"
#include "driver/entry_index.h"
#include "platform/environment.h"
#include "runtime/runtime.h"

namespace longhaul::checkpoint::hooks {
namespace {

// This says what follows the first hook of each call.
struct Behind {
  std::atomic<void*> function;
  std::atomic<bool> is_covered;
};
std::array<Behind, driver::kEntryCount> behind_entries;

// Zeroes the stack that a hook has used. The program's next struct lies there, and its padding would
// otherwise hold what longhaul and the driver left, which is different in a replay.
LONGHAUL_NOINLINE void wipe_stack() {
  static void* (*const volatile fill)(void*, int, std::size_t) = std::memset;
  std::array<char, 16 << 10> used;
  fill(used.data(), 0, used.size());
}

// Gives up because of `what`. `runs_original` marks the legacy launch calls, whose kernels are never sliced
// and so would not find variables that were moved into the heap.
void report(std::string_view what, bool runs_original = false) {
  guard([] { return CUDA_SUCCESS; },
        [&] {
          const Session::Lock lock = session().lock();
          if (runs_original && session().device().modules.has_moved_any())
            session().end_in_failure(fmt::format("checkpoints do not cover {}, {}", what, kMovedVariables));
          session().give_up(what);
          return CUDA_SUCCESS;
        });
}

// Notes the call's name, reports it if it is not covered, and returns the function that makes it. This is not
// inlined, because it has hundreds of callers.
LONGHAUL_NOINLINE void* enter_call(std::size_t index) {
  static std::atomic<bool> has_reported;
  const std::string_view name = current_call = driver::entry_points()[index].name;
  const Behind& behind = behind_entries[index];
  if (behind.is_covered) return behind.function;
  const bool launches = name.starts_with("cuLaunch");
  if (!has_reported || launches) report(describe_call(name), launches);
  has_reported = true;
  return behind.function;
}

template <std::size_t Index, class... Args>
CUresult entered(Args... args) {
  return reinterpret_cast<CUresult (*)(Args...)>(enter_call(Index))(args...);
}

void* first_hook(const driver::EntryPoint& entry, void* next, bool is_covered) {
#define LONGHAUL_ENTERED(symbol, name, version, per_thread, Pointer, ...) \
  reinterpret_cast<void*>(static_cast<Pointer>(&entered<driver::index_of_##symbol>)),
  static void* const hooks[] = {LONGHAUL_ENTRY_POINTS(LONGHAUL_ENTERED)};
#undef LONGHAUL_ENTERED
  const auto index = static_cast<std::size_t>(&entry - driver::entry_points().data());
  behind_entries[index].function = next;
  behind_entries[index].is_covered = is_covered;
  return hooks[index];
}

class CheckpointAttachment : public runtime::CallInterceptor, public runtime::CheckpointHooks {
 public:
  void* wrap(const driver::EntryPoint& entry, void* hook) override {
    if (!Session::instance()) return hook;
    if (is_harmless(entry.name))
      return entry.name.starts_with("cuLaunch") ? first_hook(entry, hook, true) : hook;
    void* wrapper =
        runtime::place_wrapper({memory_wrappers(), copy_wrappers(), other_wrappers()}, entry, hook);
    return first_hook(entry, wrapper ? wrapper : hook, wrapper != nullptr);
  }

  void on_unknown_call() override {
    current_call = {};
    if (launches()) report("a driver call that this build of longhaul does not know");
  }

  CUresult launch(const runtime::Launch& launch, const Pass& proceed) override {
    return launches() ? guard(proceed, [&] { return launches()->launch(launch, proceed); }) : proceed();
  }

  void on_kernel() override {
    if (launches()) launches()->on_kernel();
  }

  const runtime::SlicerCode* saved_code() override { return launches() ? launches()->saved_code() : nullptr; }

  void on_unreadable_code(const Error& cause) override { launches()->on_unreadable_code(cause); }

  void on_unsliced(const runtime::OriginalKernel& kernel, const slicing::Reason& why) override {
    if (launches()) launches()->on_unsliced(kernel, why);
  }

  bool wants_job() override { return launches() && launches()->wants_job(); }

  std::unique_ptr<runtime::SliceHooks> hooks_for_job(runtime::JobWatch& watch) override {
    return launches()->hooks_for_job(watch);
  }

 private:
  // Returns null in a process that has no session of its own.
  static Launches* launches() {
    static auto* const all = Session::instance() ? new Launches(session()) : nullptr;
    return all && !session().is_forked() ? all : nullptr;
  }
};

// NOLINTNEXTLINE(cert-err58-cpp)
[[maybe_unused]] const bool kIsAttached = [] {
  if (!platform::get_environment(kChannelVariable)) return false;
  auto* const attachment = new CheckpointAttachment;
  runtime::Runtime::attach({.calls = attachment, .checkpoints = attachment});
  return true;
}();

}  // namespace

CUresult guard(const Pass& pass, const Pass& body) {
  if (session().is_forked()) return pass();
  try {
    const CUresult result = [&] {
      const Host::Pause pause;
      return body();
    }();
    wipe_stack();
    return result;
  } catch (const std::exception& error) {
    // The journal and the device may no longer agree.
    const Session::Lock lock = session().lock();
    session().end_in_failure(fmt::format("checkpoints failed: {}", error.what()));
  }
}

}  // namespace longhaul::checkpoint::hooks
