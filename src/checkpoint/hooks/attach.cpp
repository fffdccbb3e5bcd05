// Attaches checkpoints to the runtime, and sorts every driver call: covered, harmless, or reported.
#include <array>
#include <cstdint>

#include "base/portable.h"
#include "checkpoint/coverage.h"
#include "checkpoint/hooks/wrappers.h"
#include "checkpoint/launches.h"
#include "driver/entry_index.h"
#include "platform/environment.h"
#include "runtime/runtime.h"

namespace longhaul::checkpoint::hooks {
namespace {

std::array<std::atomic<void*>, driver::kEntryCount> behind_reports;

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

// Reports a call that is not covered, and returns the function that makes it. This is not inlined, because it
// has hundreds of callers.
LONGHAUL_NOINLINE void* report_call(std::size_t index) {
  static std::atomic<bool> has_reported;
  const std::string_view name = driver::entry_points()[index].name;
  const bool launches = name.starts_with("cuLaunch");
  if (!has_reported || launches) report(describe_call(name), launches);
  has_reported = true;
  return behind_reports[index];
}

template <std::size_t Index, class... Args>
CUresult reported(Args... args) {
  return reinterpret_cast<CUresult (*)(Args...)>(report_call(Index))(args...);
}

void* reporting_hook(const driver::EntryPoint& entry, void* hook) {
#define LONGHAUL_REPORTED(symbol, name, version, per_thread, Pointer, ...) \
  reinterpret_cast<void*>(static_cast<Pointer>(&reported<driver::index_of_##symbol>)),
  static void* const hooks[] = {LONGHAUL_ENTRY_POINTS(LONGHAUL_REPORTED)};
#undef LONGHAUL_REPORTED
  const auto index = static_cast<std::size_t>(&entry - driver::entry_points().data());
  behind_reports[index] = hook;
  return hooks[index];
}

class CheckpointAttachment : public runtime::CallInterceptor, public runtime::CheckpointHooks {
 public:
  void* wrap(const driver::EntryPoint& entry, void* hook) override {
    if (!Session::instance() || is_harmless(entry.name)) return hook;
    void* wrapper =
        runtime::place_wrapper({memory_wrappers(), copy_wrappers(), other_wrappers()}, entry, hook);
    return wrapper ? wrapper : reporting_hook(entry, hook);
  }

  void on_unknown_call() override {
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

  bool is_covering() override { return launches() && launches()->is_covering(); }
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
    return body();
  } catch (const std::exception& error) {
    // The journal and the device may no longer agree.
    const Session::Lock lock = session().lock();
    session().end_in_failure(fmt::format("checkpoints failed: {}", error.what()));
  }
}

}  // namespace longhaul::checkpoint::hooks
