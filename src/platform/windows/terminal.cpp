#include "platform/terminal.h"

#include "platform/windows/win32.h"

namespace longhaul::platform {
namespace {

HANDLE stderr_handle() { return ::GetStdHandle(STD_ERROR_HANDLE); }

// Windows cannot tell whether a write would wait, so another thread makes it.
struct PendingWrite {
  std::string text;
  Handle thread;
};

DWORD WINAPI write_to_stderr(void* pending) {
  const std::string& text = static_cast<PendingWrite*>(pending)->text;
  if (!stderr_is_terminal()) return write_whole(stderr_handle(), text);
  const std::wstring wide = widen(text);
  DWORD count = 0;
  return ::WriteConsoleW(stderr_handle(), wide.data(), static_cast<DWORD>(wide.size()), &count, nullptr);
}

}  // namespace

bool stderr_is_terminal() {
  DWORD mode = 0;
  return ::GetConsoleMode(stderr_handle(), &mode);
}

TerminalSize terminal_size() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!::GetConsoleScreenBufferInfo(stderr_handle(), &screen)) return {24, 80};
  return {screen.srWindow.Bottom - screen.srWindow.Top + 1, screen.srWindow.Right - screen.srWindow.Left + 1};
}

// The mode is the whole console's. It stays on, as shells leave it: the progress line's last bytes need it
// too.
bool terminal_obeys_escapes() {
  DWORD mode = 0;
  return ::GetConsoleMode(stderr_handle(), &mode) &&
         ::SetConsoleMode(stderr_handle(),
                          mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

bool terminal_is_free() {
  DWORD mode = 0;
  return !::GetConsoleMode(::GetStdHandle(STD_INPUT_HANDLE), &mode) || (mode & ENABLE_LINE_INPUT) != 0;
}

bool stderr_ends_mid_line() {
  if (::GetFileType(stderr_handle()) != FILE_TYPE_DISK) return false;
  const Handle file(
      ::ReOpenFile(stderr_handle(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, 0));
  char last = '\n';
  DWORD count = 0;
  return file && ::SetFilePointer(file.get(), -1, nullptr, FILE_END) != INVALID_SET_FILE_POINTER &&
         ::ReadFile(file.get(), &last, 1, &count, nullptr) && last != '\n';
}

// A write that waits is left to finish, and none is made until it has.
bool try_write_to_stderr(std::string_view text) {
  constexpr DWORD kPatienceMs = 100;
  static auto* const pending = new PendingWrite;
  if (pending->thread && ::WaitForSingleObject(pending->thread.get(), 0) == WAIT_TIMEOUT) return false;
  pending->text = text;
  pending->thread = Handle(::CreateThread(nullptr, 0, write_to_stderr, pending, 0, nullptr));
  DWORD outcome = 0;
  ::WaitForSingleObject(pending->thread.get(), kPatienceMs);
  return ::GetExitCodeThread(pending->thread.get(), &outcome) && outcome != 0;
}

// A new handle does not become a standard one by itself.
void fill_closed_streams() {}

void survive_closed_pipes() {}

// Without fork(), it would take a whole new process. `cls` mends a console that a killed run has left.
LastWords::LastWords(std::string_view /*text*/) {}

LastWords::~LastWords() = default;

}  // namespace longhaul::platform
