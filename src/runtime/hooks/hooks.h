// What the program calls in place of the driver. This folder is the runtime's shared library.
#pragma once

#include <span>
#include <string_view>

#include "driver/driver.h"
#include "platform/threads.h"
#include "runtime/runtime.h"

namespace longhaul::runtime::hooks {

struct CustomHook {
  std::string_view symbol;
  void* function;
};

// The compiler checks each hook against the signature of the call that it stands for.
#define LONGHAUL_HOOK(symbol, ...) \
  CustomHook { #symbol, reinterpret_cast<void*>(static_cast<decltype(driver::Driver::symbol)>(__VA_ARGS__)) }
// For a template that takes the call which it stands for.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define LONGHAUL_HOOK_OF(symbol, hook) LONGHAUL_HOOK(symbol, hook<&driver::Driver::symbol>)

void* find_launch_hook(std::string_view symbol);
void* find_copy_hook(std::string_view symbol);
void* find_stream_hook(std::string_view symbol);
void* find_graph_hook(std::string_view symbol);
void* find_module_hook(std::string_view symbol);
void* find_lifetime_hook(std::string_view symbol);
void* find_hook_among(std::span<const CustomHook> hooks, std::string_view symbol);

// For a call whose class says all that there is to do.
void* generic_hook(const driver::EntryPoint& entry);
// For a call whose signature is unknown. It waits for all jobs first.
void* unknown_call_hook(void* real);

const driver::Driver& api();

inline CUcontext current_context() {
  CUcontext context = nullptr;
  return api().cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : nullptr;
}

// Marks the thread as inside a hook. A tool that the driver calls back may call the driver in turn.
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

// Logs the exception being handled.
CUresult error_for_exception();

// Runs `body` with the runtime, or only `original` if this is a tool's call. Lets no exception out.
template <class Original, class Body>
CUresult with_runtime(const Original& original, const Body& body) {
  if (platform::other_threads_are_gone()) return CUDA_ERROR_DEINITIALIZED;
  const Inside inside;
  if (inside.is_nested()) return original();
  try {
    return body(Runtime::instance());
  } catch (const std::exception&) {
    return error_for_exception();
  }
}

// The same, for a call other than a launch that may touch a stream.
template <class Original, class Body>
CUresult intercept(const Original& original, const Body& body) {
  return with_runtime(original, [&](Runtime& runtime) {
    runtime.timer().end_group();
    return body(runtime);
  });
}

// Tells the runtime about a call that has succeeded.
template <class Note>
CUresult after(CUresult result, const Note& note) {
  if (result != CUDA_SUCCESS) return result;
  return with_runtime([&] { return result; },
                      [&](Runtime& runtime) {
                        note(runtime);
                        return result;
                      });
}

}  // namespace longhaul::runtime::hooks
