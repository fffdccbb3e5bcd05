// Follows the loader. The exports of CUDA's DLLs are hooked as they arrive, which covers every way of looking
// a call up; what was bound before that is bound again. Loading a DLL and starting a process each pass
// through one import of kernelbase.dll, whichever call the program made.
#include <algorithm>
#include <atomic>
#include <initializer_list>

#include "base/log.h"
#include "base/portable.h"
#include "driver/library_names.h"
#include "interpose/client.h"
#include "interpose/windows/stubs.h"
#include "platform/loaded_object.h"
#include "platform/windows/imports.h"
#include "platform/windows/injection.h"
#include "runtime/interface.h"

// After windows.h.
#include <winternl.h>

namespace longhaul::interpose {
namespace {

using platform::same_name;

std::atomic<void*> system_load_dll;
std::atomic<void*> system_create_process;
const std::vector<std::wstring>* preloaded;

std::wstring_view text_of(const UNICODE_STRING& text) { return {text.Buffer, text.Length / sizeof(wchar_t)}; }

bool starts_with_any(std::wstring_view name, std::initializer_list<const char*> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) {
    return same_name(name.substr(0, prefix.size()), platform::widen(prefix));
  });
}

bool is_compiler(std::wstring_view name) { return starts_with_any(name, {"nvrtc64_", "nvJitLink"}); }

void hook_if_cuda(HMODULE module, std::wstring_view name) {
  if (starts_with_any(name, {driver::kDriverLibrary})) hook_exports(module, Library::Driver);
  if (is_compiler(name)) hook_exports(module, Library::Compiler);
}

void* WINAPI get_unhooked_address(HMODULE module, const char* name) {
  return behind_stub(reinterpret_cast<void*>(::GetProcAddress(module, name)));
}

// The runtime needs the driver's own calls. So do the driver's parts and profilers, which run inside those
// calls and hold locks that the next slice needs.
void bind_imports(HMODULE module, std::wstring_view name) {
  const bool gets_unhooked = starts_with_any(name, {LONGHAUL_RUNTIME_LIBRARY, "nvcuda.", "nvcuda64.",
                                                    "nvcudadebugger", "cupti64_", "nvperf_", "sanitizer-"});
  platform::visit_imports(module, [&](std::string_view library, std::string_view symbol, void** slot) {
    void* wanted = *slot;
    if (gets_unhooked && symbol == "GetProcAddress") {
      wanted = reinterpret_cast<void*>(&get_unhooked_address);
    } else if (library.starts_with("nv") || library.starts_with("NV")) {
      wanted = gets_unhooked ? behind_stub(wanted) : stub_for(wanted);
    }
    if (wanted != *slot && !platform::overwrite(slot, static_cast<const void*>(&wanted), sizeof wanted))
      give_up("cannot hook CUDA", platform::error_text(::GetLastError()).c_str());
  });
}

// LDR_DLL_LOADED_NOTIFICATION_DATA, which no header declares.
struct LoadedDll {
  ULONG flags;
  const UNICODE_STRING* path;
  const UNICODE_STRING* name;
  HMODULE module;
};

// Before the DLL starts, and after the DLLs that it imports have been announced. Its imports must be bound by
// then, which Microsoft's reference does not promise.
void CALLBACK on_dll_event(ULONG reason, const LoadedDll* dll, void* /*context*/) noexcept {
  constexpr ULONG kLoaded = 1;
  if (reason != kLoaded) return;
  hook_if_cuda(dll->module, text_of(*dll->name));
  bind_imports(dll->module, text_of(*dll->name));
}

// A preloaded DLL answers for its name in every folder, so the CPU device stands in for the system's driver.
NTSTATUS NTAPI load_dll(void* search, void* flags, const UNICODE_STRING* path, HMODULE* module) noexcept {
  const auto load = reinterpret_cast<decltype(&load_dll)>(system_load_dll.load());
  const std::wstring_view name = platform::file_name(text_of(*path));
  for (const std::wstring& ours : *preloaded) {
    const std::wstring_view our_name = platform::file_name(ours);
    if (!same_name(name, our_name) && !same_name(name, our_name.substr(0, our_name.rfind(L'.')))) continue;
    const auto bytes = static_cast<USHORT>(ours.size() * sizeof(wchar_t));
    const UNICODE_STRING other = {bytes, bytes, const_cast<wchar_t*>(ours.c_str())};
    return load(search, flags, &other, module);
  }
  return load(search, flags, path, module);
}

// The start of RTL_USER_PROCESS_PARAMETERS, of which winternl.h leaves out the environment.
struct ProcessParameters {
  RTL_USER_PROCESS_PARAMETERS known;
  const wchar_t* environment;
};

// CreateProcess always makes the first thread suspended, and resumes it later unless asked not to.
NTSTATUS NTAPI create_process(HANDLE* process, HANDLE* thread, ULONG process_access, ULONG thread_access,
                              void* process_attributes, void* thread_attributes, ULONG process_flags,
                              ULONG thread_flags, const ProcessParameters* parameters, void* info,
                              void* attributes) noexcept {
  const NTSTATUS status = reinterpret_cast<decltype(&create_process)>(system_create_process.load())(
      process, thread, process_access, thread_access, process_attributes, thread_attributes, process_flags,
      thread_flags, parameters, info, attributes);
  if (status < 0 || !parameters) return status;
  const auto injected =
      platform::inject_libraries(*process, *thread, platform::preloaded_libraries(parameters->environment));
  if (!injected) {
    log_warning("{} runs unprotected: {}", quote(platform::narrow(text_of(parameters->known.ImagePathName))),
                injected.error().message);
  }
  return status;
}

void start() {
  (void)platform::pin_object_at(static_cast<const void*>(&preloaded));
  // A program that is linked to one copy of this DLL may be given another by `run`.
  const std::wstring mark = L"Local\\longhaul-hooks-" + std::to_wstring(::GetCurrentProcessId());
  if (::CreateEventW(nullptr, FALSE, FALSE, mark.c_str()) && ::GetLastError() == ERROR_ALREADY_EXISTS) return;

  auto* follow = platform::loaded_function<NTSTATUS NTAPI(ULONG, decltype(&on_dll_event), void*, void**)>(
      L"ntdll.dll", "LdrRegisterDllNotification");
  if (void* cookie = nullptr; !follow || follow(0, on_dll_event, nullptr, &cookie) < 0)
    give_up("cannot hook CUDA", "the loader does not report new DLLs");
  const std::vector<HMODULE> modules = platform::loaded_modules();
  for (const auto step : {hook_if_cuda, bind_imports}) {
    for (const HMODULE module : modules) step(module, platform::file_name(platform::module_path(module)));
  }

  wchar_t* const environment = ::GetEnvironmentStringsW();
  preloaded = new std::vector(platform::preloaded_libraries(environment));
  ::FreeEnvironmentStringsW(environment);
  if (preloaded->empty()) return;
  const HMODULE system = ::GetModuleHandleW(L"kernelbase.dll");
  // Only the CPU device has more than this DLL.
  if (preloaded->size() > 1)
    platform::replace_import(system, "LdrLoadDll", reinterpret_cast<void*>(&load_dll), system_load_dll);
  if (!platform::replace_import(system, "NtCreateUserProcess", reinterpret_cast<void*>(&create_process),
                                system_create_process)) {
    log_warning("this version of Windows hides new processes from longhaul, so they run unprotected");
  }
}

}  // namespace
}  // namespace longhaul::interpose

// Importing this is what loads the DLL.
LONGHAUL_EXPORTED void longhaul_protect() {}

extern "C" BOOL WINAPI DllMain(HINSTANCE /*module*/, DWORD reason, void* /*reserved*/) {
  if (reason == DLL_PROCESS_ATTACH) longhaul::interpose::start();
  return TRUE;
}
