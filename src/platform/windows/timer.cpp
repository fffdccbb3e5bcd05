#include "platform/timer.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "platform/windows/win32.h"

namespace longhaul::platform {
namespace {

// Returns no handle before Windows 10 version 1803.
Handle make_precise_timer() {
  constexpr DWORD kHighResolution = 2;  // This is CREATE_WAITABLE_TIMER_HIGH_RESOLUTION.
  return Handle(
      ::CreateWaitableTimerExW(nullptr, nullptr, kHighResolution, SYNCHRONIZE | TIMER_MODIFY_STATE));
}

bool start_timer(const Handle& timer, Duration length) {
  using Ticks = std::chrono::duration<LONGLONG, std::ratio<1, 10'000'000>>;
  // A negative time counts from now.
  LARGE_INTEGER due{};
  due.QuadPart = -std::max<LONGLONG>(std::chrono::ceil<Ticks>(length).count(), 1);
  return timer && ::SetWaitableTimer(timer.get(), &due, 0, nullptr, nullptr, FALSE);
}

DWORD whole_milliseconds(Duration length) {
  return static_cast<DWORD>(
      std::chrono::ceil<std::chrono::milliseconds>(std::max(length, Duration::zero())).count());
}

}  // namespace

void sleep_precisely(Duration length) {
  const Handle timer = make_precise_timer();
  if (start_timer(timer, length)) {
    ::WaitForSingleObject(timer.get(), INFINITE);
  } else {
    ::Sleep(whole_milliseconds(length));
  }
}

struct InterruptibleSleep::State {
  Handle timer = make_precise_timer();
  Handle interruption{::CreateEventW(nullptr, FALSE, FALSE, nullptr)};
};

InterruptibleSleep::InterruptibleSleep() : state_(std::make_unique<State>()) {}
InterruptibleSleep::~InterruptibleSleep() = default;

void InterruptibleSleep::sleep_for(Duration length) {
  const std::array<HANDLE, 2> handles = {state_->interruption.get(), state_->timer.get()};
  if (start_timer(state_->timer, length)) {
    ::WaitForMultipleObjects(handles.size(), handles.data(), FALSE, INFINITE);
  } else {
    ::WaitForSingleObject(handles[0], whole_milliseconds(length));
  }
}

void InterruptibleSleep::interrupt() { ::SetEvent(state_->interruption.get()); }

}  // namespace longhaul::platform
