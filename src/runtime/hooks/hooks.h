// What all hooks share. A hook is a function that the program calls in place of one of the driver's. This
// folder builds the runtime's shared library.
#pragma once

#include <span>
#include <string_view>

#include "driver/driver.h"
#include "platform/threads.h"
#include "runtime/device/fault.h"
#include "runtime/runtime.h"

namespace longhaul::runtime::hooks {

struct CustomHook {
  std::string_view symbol;
  void* function;
};

// Pairs a driver symbol with its hook. The cast makes the compiler check that their signatures match.
#define LONGHAUL_HOOK(symbol, ...) \
  CustomHook { #symbol, reinterpret_cast<void*>(static_cast<decltype(driver::Driver::symbol)>(__VA_ARGS__)) }
// Does the same for a hook that is a template, whose argument is the driver function that it replaces.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define LONGHAUL_HOOK_OF(symbol, hook) LONGHAUL_HOOK(symbol, hook<&driver::Driver::symbol>)

// Each of these returns the hook that one file has for `symbol`, or null.
void* find_launch_hook(std::string_view symbol);
void* find_copy_hook(std::string_view symbol);
void* find_stream_hook(std::string_view symbol);
void* find_waiter_hook(std::string_view symbol);
void* find_attachment_hook(std::string_view symbol);
void* find_graph_hook(std::string_view symbol);
void* find_module_hook(std::string_view symbol);
void* find_lifetime_hook(std::string_view symbol);
void* find_release_hook(std::string_view symbol);
void* find_pool_hook(std::string_view symbol);
void* find_batch_hook(std::string_view symbol);
void* find_interop_hook(std::string_view symbol);
void* find_hook_among(std::span<const CustomHook> hooks, std::string_view symbol);

// Returns the hook for a call that has none of its own. It waits for earlier jobs, as the call's CallClass
// requires, and then makes the call.
void* generic_hook(const driver::EntryPoint& entry);
// Returns a hook for a call whose signature is unknown. It waits for all jobs, and then calls `real`.
void* unknown_call_hook(void* real);

const driver::Driver& api();

inline CUcontext current_context() {
  CUcontext context = nullptr;
  return api().cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : nullptr;
}

// While this exists, the thread counts as inside a hook. The driver may call back a tool, such as a profiler,
// which may call the driver in turn. Such a nested call must go straight to the driver.
class Inside {
 public:
  Inside();
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside();

  bool is_nested() const { return nested_; }

 private:
  bool nested_;
};

// Call this in a catch block. It returns the error for the program, and logs any exception but
// std::bad_alloc.
CUresult error_for_exception();

// Runs `body` with the runtime, and turns an exception into an error. In a nested call it runs only
// `original`.
template <class Original, class Body>
CUresult with_runtime(const Original& original, const Body& body) {
  if (platform::other_threads_are_gone()) return CUDA_ERROR_DEINITIALIZED;
  const Inside inside;
  if (inside.is_nested()) return original();
  try {
    Runtime& runtime = Runtime::instance();
    const CUresult result = body(runtime);
    if (result != CUDA_SUCCESS) runtime.on_error(result);
    return result;
  } catch (const std::exception&) {
    return error_for_exception();
  }
}

// Does the same as with_runtime(), but first ends the group of brief launches that LaunchTimer is timing. Use
// it for any call, other than a kernel launch, that may touch a stream.
template <class Original, class Body>
CUresult intercept(const Original& original, const Body& body) {
  return with_runtime(original, [&](Runtime& runtime) {
    runtime.timer().end_group();
    return body(runtime);
  });
}

// Calls `note` with the runtime if the driver call that gave `result` has succeeded. Returns `result`, unless
// with_runtime() fails.
template <class Note>
CUresult after(CUresult result, const Note& note) {
  if (result != CUDA_SUCCESS) return watch_for_fault(api(), result);
  return with_runtime([&] { return result; },
                      [&](Runtime& runtime) {
                        note(runtime);
                        return result;
                      });
}

}  // namespace longhaul::runtime::hooks
