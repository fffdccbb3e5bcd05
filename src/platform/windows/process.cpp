#include "platform/process.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "platform/environment.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/source_files.h"
#include "platform/windows/command_line.h"
#include "platform/windows/injection.h"

namespace longhaul::platform {
namespace {

// As cmd.exe does: the working folder and then PATH, with the extensions that CreateProcess can start.
tl::expected<std::string, StartError> locate_program(const std::string& name) {
  if (name.empty()) return cannot_run(name, "the program's name is empty", kNotFound);
  const std::size_t name_start = name.find_last_of("\\/:") + 1;
  std::string search = name_start > 0 ? "" : get_environment("PATH").value_or("");
  std::erase(search, '"');
  if (name_start == 0 && ::NeedCurrentDirectoryForExePathW(widen(name).c_str())) search.insert(0, ".;");
  for (size_t start = 0, end = 0; start <= search.size(); start = end + 1) {
    end = std::min(search.find(';', start), search.size());
    if (name_start == 0 && end == start) continue;
    for (const std::string_view extension : {"", ".com", ".exe", ".bat", ".cmd"}) {
      if (extension.empty() && name.find('.', name_start) == std::string::npos) continue;
      const std::string path = join_path(search.substr(start, end - start), name).append(extension);
      // Not file_info(), which cannot open the aliases of the Store's programs, such as python.exe.
      if ((::GetFileAttributesW(wide_path(path).c_str()) & FILE_ATTRIBUTE_DIRECTORY) == 0) return path;
    }
  }
  if (name_start == 0)
    return cannot_run(name, "it is not on PATH; check the name, or give its path", kNotFound);
  if (file_info(name))
    return cannot_run(name, "it is a folder, or has no extension; name a program", kNotRunnable);
  return cannot_run(name, "no such file; check the path", kNotFound);
}

// Sorted by name without regard to case, as Windows requires.
std::wstring environment_block(const Command& command) {
  const auto before = [](const std::wstring& a, const std::wstring& b) {
    return ::CompareStringOrdinal(a.c_str(), -1, b.c_str(), -1, TRUE) == CSTR_LESS_THAN;
  };
  std::map<std::wstring, std::wstring, decltype(before)> variables;
  wchar_t* const own = ::GetEnvironmentStringsW();
  for (std::wstring_view entry = own; !entry.empty(); entry = entry.data() + entry.size() + 1) {
    // The names of the drives' working folders start with "=".
    const std::size_t end = std::min(entry.find(L'=', 1), entry.size());
    variables.emplace(entry.substr(0, end), entry.substr(end));
  }
  ::FreeEnvironmentStringsW(own);
  for (const auto& [name, value] : command.environment) {
    if (value) {
      variables[widen(name)] = L'=' + widen(*value);
    } else {
      variables.erase(widen(name));
    }
  }
  std::wstring block;
  for (const auto& [name, rest] : variables) block += name + rest + L'\0';
  return block + L'\0';
}

struct Child {
  Handle process;
  // Kills it if we are killed: it would keep the GPU busy with nobody watching. Its own children are left
  // alone.
  Handle job;
};

tl::expected<Child, StartError> spawn(const Command& command, STARTUPINFOW& startup, DWORD flags) {
  const auto program = locate_program(command.arguments.empty() ? "" : command.arguments.front());
  if (!program) return tl::unexpected(program.error());
  const std::wstring path = wide_path(*program);
  std::wstring line = widen(join_command_line(command.arguments, narrow(::GetCommandLineW())));
  std::wstring environment = environment_block(command);
  PROCESS_INFORMATION made{};
  if (!::CreateProcessW(path.c_str(), line.data(), nullptr, nullptr, TRUE,
                        flags | CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT, environment.data(), nullptr,
                        &startup, &made)) {
    const DWORD cause = ::GetLastError();
    return cannot_run(*program,
                      cause == ERROR_BAD_EXE_FORMAT
                          ? explain_source_file(*program, "it is not a program for this machine")
                          : error_text(cause),
                      kNotRunnable);
  }
  const Handle thread(made.hThread);
  Child child = {Handle(made.hProcess), Handle(::CreateJobObjectW(nullptr, nullptr))};
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                            JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK |
                                            JOB_OBJECT_LIMIT_BREAKAWAY_OK;
  if (::SetInformationJobObject(child.job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits))
    ::AssignProcessToJobObject(child.job.get(), made.hProcess);
  if (const auto injected =
          inject_libraries(made.hProcess, made.hThread, preloaded_libraries(environment.c_str()));
      !injected) {
    ::TerminateProcess(made.hProcess, kNotRunnable);
    return cannot_run(*program, injected.error().message, kNotRunnable);
  }
  ::ResumeThread(made.hThread);
  return child;
}

ExitStatus exit_status_of(const Child& child) {
  DWORD code = 0;
  ::WaitForSingleObject(child.process.get(), INFINITE);
  ::GetExitCodeProcess(child.process.get(), &code);
  const bool is_fatal_status = code >> 28 == 0xc;
  return {.code = static_cast<int>(code),
          .signal = code == STATUS_CONTROL_C_EXIT ? SIGINT
                    : is_fatal_status             ? SIGSEGV
                                                  : 0};
}

// The console tells every process on it, the program too. After a close it ends us once this returns, and the
// job would take from the program its time to clean up.
BOOL WINAPI leave_to_program(DWORD event) {
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) ::Sleep(INFINITE);
  return TRUE;
}

struct CapturePipe {
  Handle reader;
  Handle writer;

  bool open() {
    std::array<HANDLE, 2> ends{};
    if (!::CreatePipe(&ends[0], &ends[1], nullptr, 0)) return false;
    reader = Handle(ends[0]);
    writer = Handle(ends[1]);
    return true;
  }

  void read_to_end(std::string& text) const {
    std::array<char, 16384> buffer{};
    for (DWORD count = 0; ::ReadFile(reader.get(), buffer.data(), sizeof buffer, &count, nullptr);)
      text.append(buffer.data(), count);
  }
};

// Returns stdin, stdout and stderr, in that order, for a child to inherit.
Result<std::array<Handle, 3>> open_streams(const Redirection& files) {
  std::array streams = {open_file(files.input, GENERIC_READ, OPEN_EXISTING),
                        open_file("NUL", GENERIC_WRITE, OPEN_EXISTING),
                        open_file(files.errors, GENERIC_WRITE, CREATE_ALWAYS)};
  for (const Handle& stream : streams) {
    if (!stream || !::SetHandleInformation(stream.get(), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))
      return fail("cannot open {} and {}", quote(files.input), quote(files.errors));
  }
  return streams;
}

}  // namespace

Result<std::string> find_program(const std::string& name) {
  return locate_program(name).map_error([](const StartError& error) { return Error{error.message}; });
}

int own_process_id() { return static_cast<int>(::GetCurrentProcessId()); }

tl::expected<ExitStatus, StartError> run_in_foreground(const Command& command, ChildMonitor* monitor) {
  restore_console_code_page();
  // It stays, so that a second Ctrl-C does not replace the program's exit code.
  ::SetConsoleCtrlHandler(leave_to_program, TRUE);
  // Ours, with the standard handles and the C library's other descriptors.
  STARTUPINFOW startup{};
  ::GetStartupInfoW(&startup);
  startup.dwFlags |= STARTF_USESTDHANDLES;
  startup.hStdInput = ::GetStdHandle(STD_INPUT_HANDLE);
  startup.hStdOutput = ::GetStdHandle(STD_OUTPUT_HANDLE);
  startup.hStdError = ::GetStdHandle(STD_ERROR_HANDLE);
  const auto streams = command.redirection ? open_streams(*command.redirection) : std::array<Handle, 3>();
  if (!streams) return tl::unexpected(StartError{streams.error().message});
  if (command.redirection) {
    startup.cbReserved2 = 0;  // The C library's descriptors would take precedence.
    startup.lpReserved2 = nullptr;
    startup.hStdInput = (*streams)[0].get();
    startup.hStdOutput = (*streams)[1].get();
    startup.hStdError = (*streams)[2].get();
  }
  const auto child = spawn(command, startup, 0);
  if (!child) return tl::unexpected(child.error());
  while (monitor) {
    const auto patience = std::chrono::ceil<std::chrono::milliseconds>(monitor->update_progress());
    if (monitor->ends_program()) ::TerminateProcess(child->process.get(), 1);
    if (::WaitForSingleObject(child->process.get(), static_cast<DWORD>(patience.count())) != WAIT_TIMEOUT)
      break;
  }
  return exit_status_of(*child);
}

int mirror_exit_status(ExitStatus status) { return status.code; }

Result<CapturedRun> run_and_capture(const Command& command) {
  const Handle nothing = open_file("NUL", GENERIC_READ, OPEN_EXISTING);
  CapturePipe out;
  CapturePipe err;
  if (!nothing || !out.open() || !err.open())
    return fail("cannot create a pipe: {}", error_text(::GetLastError()));

  // Only these three, or a child that another thread starts would keep our pipes open.
  std::array<HANDLE, 3> handles = {nothing.get(), out.writer.get(), err.writer.get()};
  for (const HANDLE handle : handles)
    ::SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  std::array<void*, 32> attributes{};
  SIZE_T size = sizeof attributes;
  STARTUPINFOEXW startup = {{.cb = sizeof startup,
                             .dwFlags = STARTF_USESTDHANDLES,
                             .hStdInput = handles[0],
                             .hStdOutput = handles[1],
                             .hStdError = handles[2]},
                            reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data())};
  ::InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size);
  ::UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, handles.data(),
                              sizeof handles, nullptr, nullptr);
  const auto child = spawn(command, startup.StartupInfo, EXTENDED_STARTUPINFO_PRESENT);
  ::DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (!child) return tl::unexpected(Error{child.error().message});
  out.writer = Handle();
  err.writer = Handle();

  // Both at once: a program blocks on whichever pipe is full.
  CapturedRun run;
  std::thread other([&] { err.read_to_end(run.err); });
  out.read_to_end(run.out);
  other.join();
  run.status = exit_status_of(*child);
  return run;
}

}  // namespace longhaul::platform
