#include "platform/threads.h"

#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "platform/isolated_call.h"
#include "platform/loaded_object.h"
#include "platform/thread_id.h"
#include "platform/windows/imports.h"

namespace longhaul::platform {
namespace {

using ExitHandlers = std::array<std::atomic<void (*)()>, 8>;

ExitHandlers exit_handlers;
ExitHandlers success_handlers;
std::atomic<void*> next_exit_process;

void add_handler(ExitHandlers& handlers, void (*handler)()) {
  for (auto& place : handlers) {
    if (void (*none)() = nullptr; place.compare_exchange_strong(none, handler) || none == handler) break;
  }
}

void run_handlers(ExitHandlers& handlers) {
  for (std::size_t i = handlers.size(); i-- > 0;) {
    if (const auto handler = handlers[i].exchange(nullptr); handler && !other_threads_are_gone()) handler();
  }
}

void run_exit_handlers() { run_handlers(exit_handlers); }

void WINAPI exit_process(UINT code) {
  run_exit_handlers();
  if (code == 0) run_handlers(success_handlers);
  reinterpret_cast<decltype(&exit_process)>(next_exit_process.load())(code);
}

void precede_exit_process() {
  (void)pin_object_at(&exit_handlers);
  for (const HMODULE module : loaded_modules()) {
    // Its own ExitProcess may be a jump through such an import.
    if (module == ::GetModuleHandleW(L"kernel32.dll")) continue;
    replace_import(module, "ExitProcess", reinterpret_cast<void*>(&exit_process), next_exit_process);
  }
}

struct IsolatedCall {
  std::function<Result<std::string>()> body;
  std::optional<Result<std::string>> answer;
};

DWORD WINAPI make_isolated_call(void* argument) {
  auto& call = *static_cast<IsolatedCall*>(argument);
  try {
    call.answer = call.body();
  } catch (const std::exception& error) {
    call.answer = fail("{}", error.what());
  }
  return 0;
}

}  // namespace

std::thread start_quiet_thread(const char* name, std::function<void()> body) {
  return std::thread([name, run = std::move(body)] {
    if (auto* describe =
            loaded_function<HRESULT WINAPI(HANDLE, PCWSTR)>(L"kernelbase.dll", "SetThreadDescription"))
      describe(::GetCurrentThread(), widen(name).c_str());
    run();
  });
}

// A stack is one allocation.
bool is_on_own_stack(std::uint64_t address) {
  MEMORY_BASIC_INFORMATION stack{};
  MEMORY_BASIC_INFORMATION region{};
  return ::VirtualQuery(&stack, &stack, sizeof stack) != 0 &&
         ::VirtualQuery(reinterpret_cast<void*>(address), &region, sizeof region) != 0 &&
         region.AllocationBase == stack.AllocationBase;
}

std::uint64_t own_thread_id() { return ::GetCurrentThreadId(); }

void on_fork_in_child(void (* /*handler*/)()) {}

// A DLL's own atexit() list runs too late. So the handler joins the lists of the shared C libraries, and for
// a program that has its own linked in, precedes ExitProcess.
void at_exit(void (*handler)()) {
  precede_exit_process();
  add_handler(exit_handlers, handler);
  for (const auto& [library, name] : {std::pair(L"ucrtbase.dll", "_crt_atexit"),
                                      {L"ucrtbased.dll", "_crt_atexit"},
                                      {L"msvcrt.dll", "atexit"}}) {
    if (auto* add = loaded_function<int(void (*)())>(library, name)) add(run_exit_handlers);
  }
}

// Only ExitProcess is told the exit code.
void at_successful_exit(void (*handler)()) {
  add_handler(success_handlers, handler);
  precede_exit_process();
}

bool other_threads_are_gone() {
  static auto* const kAsk = loaded_function<BOOLEAN NTAPI()>(L"ntdll.dll", "RtlDllShutdownInProgress");
  return kAsk && kAsk();
}

// There is no fork(), and no need to keep the driver out of this process. A thread guards against a hang
// only.
Result<std::string> call_isolated(const std::function<Result<std::string>()>& body, Duration patience) {
  auto call = std::make_unique<IsolatedCall>(IsolatedCall{body});
  const Handle thread(::CreateThread(nullptr, 0, make_isolated_call, call.get(), 0, nullptr));
  if (!thread) return fail("cannot start a thread: {}", error_text(::GetLastError()));
  const auto milliseconds =
      static_cast<DWORD>(std::chrono::ceil<std::chrono::milliseconds>(patience).count());
  if (::WaitForSingleObject(thread.get(), milliseconds) == WAIT_OBJECT_0) return *call->answer;
  // For good, since `body` refers to the caller's variables.
  ::SuspendThread(thread.get());
  (void)call.release();
  return fail("there was no answer in {}", format_duration(patience));
}

}  // namespace longhaul::platform
