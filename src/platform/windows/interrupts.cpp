// Windows calls a process's Ctrl-C handlers on a new thread, the latest first, until one claims the event.
// Ours counts it and claims nothing, so it has to stay the latest.
#include "platform/interrupts.h"

#include <atomic>
#include <utility>

#include "platform/interrupt_deferral.h"
#include "platform/windows/win32.h"

namespace longhaul::platform {
namespace {

std::atomic<std::uint32_t> interrupt_count;
std::atomic<bool> is_renewing;
// Each event has a thread of its own, which may come to both handlers below while they change places.
thread_local bool has_counted = false;

// Two that take turns, so that one is always in place.
template <bool kSecond>
BOOL WINAPI count_interrupt(DWORD event) {
  static std::atomic<int> distinct;  // Keeps the linker from folding the two into one.
  ++distinct;
  if (event == CTRL_C_EVENT && !std::exchange(has_counted, true)) ++interrupt_count;
  return FALSE;
}

DWORD WINAPI become_latest_handler(void* /*unused*/) {
  static PHANDLER_ROUTINE current = count_interrupt<false>;
  static PHANDLER_ROUTINE spare = count_interrupt<true>;
  std::swap(current, spare);
  ::SetConsoleCtrlHandler(current, TRUE);
  ::SetConsoleCtrlHandler(spare, FALSE);
  is_renewing = false;
  return 0;
}

}  // namespace

std::uint32_t Interrupts::count() { return interrupt_count.load(std::memory_order_relaxed); }

// Nothing tells, and nothing needs to: the count misses no Ctrl-C that the process receives.
bool Interrupts::have_default_action() { return false; }

void Interrupts::listen() { renew(); }

// On another thread, since it waits for a handler that is running, and that may be waiting for us.
void Interrupts::renew() {
  if (!is_renewing.exchange(true) && !::QueueUserWorkItem(become_latest_handler, nullptr, WT_EXECUTEDEFAULT))
    is_renewing = false;
}

void Interrupts::stop_listening() {}

// No handler runs on a thread that holds our locks.
bool InterruptDeferral::holds_one() const { return active_; }
void InterruptDeferral::suspend() {}
void InterruptDeferral::resume() {}

}  // namespace longhaul::platform
