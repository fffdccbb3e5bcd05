#include "interpose/windows/stubs.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "interpose/client.h"
#include "platform/windows/imports.h"

namespace longhaul::interpose {
namespace {

using platform::at_offset;

// Newest first, since a library may take the place of one that was unloaded. None is ever freed.
struct HookedLibrary {
  std::vector<HookedCall> calls;
  const HookedLibrary* next;
};
std::atomic<const HookedLibrary*> hooked_libraries;

void* resolve_call(HookedCall* call) noexcept {
  const DWORD error = ::GetLastError();
  void* target = resolve(*call);
  ::SetLastError(error);
  return target;
}

// As bytes, since MSVC has no inline assembly for x64. Each has room for one address.
constexpr std::size_t kStubBytes = 16;
constexpr std::size_t kAddressInStub = 2;
constexpr std::array<std::uint8_t, kStubBytes> kStub = {
    0x49, 0xbb, 0,    0, 0, 0, 0, 0, 0, 0,  // mov r11, call
    0x41, 0xff, 0x23,                       // jmp [r11]
};
constexpr std::size_t kResolverBytes = 128;
constexpr std::array<std::uint8_t, kResolverBytes> kResolver = {
    0x48, 0xb8, 0,    0,    0,    0,    0, 0, 0, 0,  // mov rax, resolve_call
    0x51, 0x52, 0x41, 0x50, 0x41, 0x51,              // push rcx, rdx, r8, r9
    0x48, 0x83, 0xec, 0x68,                          // sub rsp, 0x68
    0x0f, 0x29, 0x44, 0x24, 0x20,                    // movaps [rsp + 0x20], xmm0
    0x0f, 0x29, 0x4c, 0x24, 0x30,                    // ... xmm1
    0x0f, 0x29, 0x54, 0x24, 0x40,                    // ... xmm2
    0x0f, 0x29, 0x5c, 0x24, 0x50,                    // ... xmm3
    0x4c, 0x89, 0xd9,                                // mov rcx, r11
    0xff, 0xd0,                                      // call rax
    0x0f, 0x28, 0x44, 0x24, 0x20,                    // movaps xmm0, [rsp + 0x20]
    0x0f, 0x28, 0x4c, 0x24, 0x30,                    // ... xmm1
    0x0f, 0x28, 0x54, 0x24, 0x40,                    // ... xmm2
    0x0f, 0x28, 0x5c, 0x24, 0x50,                    // ... xmm3
    0x48, 0x83, 0xc4, 0x68,                          // add rsp, 0x68
    0x41, 0x59, 0x41, 0x58, 0x5a, 0x59,              // pop r9, r8, rdx, rcx
    0xff, 0xe0,                                      // jmp rax
};

template <std::size_t kBytes>
void write_code(char* to, const std::array<std::uint8_t, kBytes>& code, const void* address) {
  std::memcpy(to, code.data(), kBytes);
  std::memcpy(to + kAddressInStub, static_cast<const void*>(&address), sizeof address);
}

void* translate(void* address, void* HookedCall::* from, void* HookedCall::* to) {
  for (const HookedLibrary* library = hooked_libraries; library; library = library->next) {
    for (const HookedCall& call : library->calls) {
      if (call.*from == address) return call.*to;
    }
  }
  return address;
}

}  // namespace

void hook_exports(HMODULE module, Library library) {
  const IMAGE_DATA_DIRECTORY place = platform::directory_of(module, IMAGE_DIRECTORY_ENTRY_EXPORT);
  if (place.Size == 0) return;
  const auto& table = *at_offset<IMAGE_EXPORT_DIRECTORY>(module, place.VirtualAddress);
  std::vector<std::pair<const char*, DWORD*>> exports;
  for (DWORD i = 0; i < table.NumberOfNames; ++i) {
    const char* name = at_offset<char>(module, at_offset<DWORD>(module, table.AddressOfNames)[i]);
    DWORD* offset = at_offset<DWORD>(module, table.AddressOfFunctions) +
                    at_offset<WORD>(module, table.AddressOfNameOrdinals)[i];
    const bool is_forwarded = *offset - place.VirtualAddress < place.Size;
    if (is_hooked(library, name) && !is_forwarded) exports.emplace_back(name, offset);
  }
  if (exports.empty()) return;
  // A DLL that the program imports is announced after we have seen it.
  if (void* first = at_offset<void>(module, *exports[0].second); behind_stub(first) != first) return;

  const std::size_t bytes = kResolverBytes + exports.size() * kStubBytes;
  char* const code = platform::allocate_after(::GetCurrentProcess(), module, bytes);
  if (!code) give_up("cannot hook CUDA", "there is no free memory near its DLL");
  write_code(code, kResolver, reinterpret_cast<void*>(&resolve_call));
  auto* const hooked = new HookedLibrary{std::vector<HookedCall>(exports.size()), hooked_libraries};
  for (std::size_t i = 0; i < exports.size(); ++i) {
    HookedCall& call = hooked->calls[i];
    call.target = code;
    call.real = at_offset<void>(module, *exports[i].second);
    call.stub = code + kResolverBytes + i * kStubBytes;
    call.name = exports[i].first;
    call.library = library;
    write_code(static_cast<char*>(call.stub), kStub, &call);
  }
  DWORD protection = 0;
  bool done = ::VirtualProtect(code, bytes, PAGE_EXECUTE_READ, &protection);
  ::FlushInstructionCache(::GetCurrentProcess(), code, bytes);
  hooked_libraries = hooked;
  for (std::size_t i = 0; done && i < exports.size(); ++i) {
    const auto offset =
        static_cast<DWORD>(static_cast<char*>(hooked->calls[i].stub) - at_offset<char>(module, 0));
    done = platform::overwrite(exports[i].second, &offset, sizeof offset);
  }
  if (!done) give_up("cannot hook CUDA", platform::error_text(::GetLastError()).c_str());
}

void* stub_for(void* real) { return translate(real, &HookedCall::real, &HookedCall::stub); }

void* behind_stub(void* stub) { return translate(stub, &HookedCall::stub, &HookedCall::real); }

}  // namespace longhaul::interpose
