// The DLLs become the program's first imports, so they start before its own DLLs can use CUDA. That is done
// to its headers in memory, never to its file.
//
// An import's name is ASCII, and .NET Framework programs have no imports. Then the first thread is given
// calls of LoadLibraryW, which it makes after the program's DLLs have started and before the program does.
#include "platform/windows/injection.h"

#include <winternl.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "platform/environment.h"
#include "platform/preload.h"
#include "platform/windows/imports.h"

namespace longhaul::platform {
namespace {

// No path holds one.
constexpr char kPreloadSeparator = '|';

template <class T>
bool read_remote(HANDLE process, const char* address, T& value) {
  return ::ReadProcessMemory(process, address, &value, sizeof value, nullptr);
}

char* image_base(HANDLE process) {
  constexpr std::size_t kImageBaseInPeb = 0x10;
  auto* query =
      loaded_function<decltype(::NtQueryInformationProcess)>(L"ntdll.dll", "NtQueryInformationProcess");
  PROCESS_BASIC_INFORMATION basics{};
  char* base = nullptr;
  if (query(process, ProcessBasicInformation, &basics, sizeof basics, nullptr) >= 0)
    read_remote(process, reinterpret_cast<char*>(basics.PebBaseAddress) + kImageBaseInPeb, base);
  return base;
}

// Only Windows 11 runs x64 programs on Arm, and only it answers this question. An Arm64EC program, which can
// load an x64 DLL, counts as x64.
bool is_arm64(HANDLE process) {
  constexpr int kProcessMachineTypeInfo = 9;
  constexpr USHORT kArm64 = 0xAA64;
  struct {
    USHORT machine, reserved;
    DWORD attributes;
  } answer{};
  auto* ask =
      loaded_function<BOOL WINAPI(HANDLE, int, void*, DWORD)>(L"kernel32.dll", "GetProcessInformation");
  return ask && ask(process, kProcessMachineTypeInfo, &answer, sizeof answer) && answer.machine == kArm64;
}

// Empty if even the short name is not ASCII.
std::string import_name(const std::wstring& path) {
  const auto is_ascii = [](const std::wstring& text) {
    return text.size() < MAX_PATH && std::ranges::all_of(text, [](wchar_t letter) { return letter < 0x80; });
  };
  if (is_ascii(path)) return narrow(path);
  // The loader knows a module by its file's name, so only the folder is shortened.
  const std::wstring name(file_name(path));
  const std::wstring folder = path.substr(0, path.size() - name.size());
  const std::wstring shortened =
      read_string([&](wchar_t* to, DWORD size) { return ::GetShortPathNameW(folder.c_str(), to, size); });
  return !shortened.empty() && is_ascii(shortened + name) ? narrow(shortened + name) : "";
}

// Each library's first export is imported, since the loader skips a library from which nothing is.
struct AddedImport {
  std::array<std::uint64_t, 2> lookups = {IMAGE_ORDINAL_FLAG64 | 1, 0};
  std::array<std::uint64_t, 2> addresses = lookups;
  std::array<char, MAX_PATH> name{};
};

// False if the program is as it was.
bool add_imports(HANDLE process, const std::vector<std::wstring>& paths) {
  std::vector<AddedImport> added(paths.size());
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (import_name(paths[i]).copy(added[i].name.data(), MAX_PATH - 1) == 0) return false;
  }
  char* const base = image_base(process);
  IMAGE_DOS_HEADER stub{};
  IMAGE_NT_HEADERS64 headers{};
  if (!read_remote(process, base, stub) || !read_remote(process, base + stub.e_lfanew, headers)) return false;
  IMAGE_DATA_DIRECTORY* const directories = headers.OptionalHeader.DataDirectory;
  IMAGE_DATA_DIRECTORY& imports = directories[IMAGE_DIRECTORY_ENTRY_IMPORT];
  if (headers.OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC || imports.VirtualAddress == 0 ||
      directories[IMAGE_DIRECTORY_ENTRY_IAT].Size == 0 ||
      directories[IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].Size != 0) {
    return false;
  }

  std::vector<IMAGE_IMPORT_DESCRIPTOR> table(added.size());
  const char* next = base + imports.VirtualAddress;
  do {
    if (!read_remote(process, next, table.emplace_back())) return false;
    next += sizeof table[0];
  } while (table.back().Name != 0);
  const std::size_t added_bytes = added.size() * sizeof added[0];
  const std::size_t table_bytes = table.size() * sizeof table[0];
  char* const room = allocate_after(process, base, added_bytes + table_bytes);
  if (!room) return false;
  for (std::size_t i = 0; i < added.size(); ++i) {
    const auto at = static_cast<DWORD>(room + i * sizeof added[0] - base);
    table[i].OriginalFirstThunk = at + offsetof(AddedImport, lookups);
    table[i].FirstThunk = at + offsetof(AddedImport, addresses);
    table[i].Name = at + offsetof(AddedImport, name);
  }
  imports = {static_cast<DWORD>(room + added_bytes - base), static_cast<DWORD>(table_bytes)};
  directories[IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT] = {};

  char* const place = base + stub.e_lfanew;
  DWORD protection = 0;
  if (!::WriteProcessMemory(process, room, added.data(), added_bytes, nullptr) ||
      !::WriteProcessMemory(process, room + added_bytes, table.data(), table_bytes, nullptr) ||
      !::VirtualProtectEx(process, place, sizeof headers, PAGE_READWRITE, &protection)) {
    return false;
  }
  const bool written = ::WriteProcessMemory(process, place, &headers, sizeof headers, nullptr);
  ::VirtualProtectEx(process, place, sizeof headers, protection, &protection);
  return written;
}

bool queue_load(HANDLE process, HANDLE thread, const std::wstring& path) {
  // kernel32.dll is at the same address in every process.
  auto* load = loaded_function<void NTAPI(ULONG_PTR)>(L"kernel32.dll", "LoadLibraryW");
  const std::size_t bytes = (path.size() + 1) * sizeof path[0];
  void* name = ::VirtualAllocEx(process, nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  return name && ::WriteProcessMemory(process, name, path.c_str(), bytes, nullptr) &&
         ::QueueUserAPC(load, thread, reinterpret_cast<ULONG_PTR>(name));
}

}  // namespace

std::vector<std::wstring> preloaded_libraries(const wchar_t* environment) {
  const std::wstring prefix = widen(kPreloadVariable) + L'=';
  std::vector<std::wstring> paths;
  for (std::wstring_view entry; environment && *environment; environment += entry.size() + 1) {
    entry = environment;
    if (!same_name(entry.substr(0, prefix.size()), prefix)) continue;
    for (std::size_t at = prefix.size(); at < entry.size(); at += paths.back().size() + 1)
      paths.emplace_back(entry.substr(at, entry.find(kPreloadSeparator, at) - at));
  }
  return paths;
}

Result<void> inject_libraries(HANDLE process, HANDLE thread, const std::vector<std::wstring>& paths) {
  if (paths.empty()) return {};
  if (BOOL is_32_bit = FALSE; ::IsWow64Process(process, &is_32_bit) && is_32_bit)
    return fail("it is a 32-bit program; build it for x64");
  if (is_arm64(process)) return fail("it is an ARM64 program; build it for x64");
  for (const std::wstring& path : paths) {
    // The program would not start at all.
    if (::GetFileAttributesW(path.c_str()) == INVALID_FILE_ATTRIBUTES)
      return os_failure("find", narrow(path));
  }
  if (add_imports(process, paths)) return {};
  for (const std::wstring& path : paths) {
    if (!queue_load(process, thread, path)) return os_failure("load", narrow(path));
  }
  return {};
}

Result<std::string> loader_safe_folder(const std::string& folder) { return folder; }

void add_preloaded_libraries(Command& command, const std::vector<std::string>& paths) {
  std::string list;
  for (const std::string& path : paths)
    list += (list.empty() ? "" : std::string(1, kPreloadSeparator)) + path;
  command.environment[kPreloadVariable] = list;
}

void remove_preloaded_libraries(Command& command) { command.environment[kPreloadVariable] = std::nullopt; }

void prepend_library_folder(Command& command, const std::string& folder) {
  command.environment["PATH"] = folder + ';' + get_environment("PATH").value_or("");
}

}  // namespace longhaul::platform
