#include "interpose/stubs.h"

#include <array>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <string_view>

#include "interpose/client.h"

// A file of the driver takes about a thousand stubs.
#define LONGHAUL_STUB_COUNT 8192
#define LONGHAUL_STUB_BYTES 16
#define LONGHAUL_CALL_BYTES 40

namespace longhaul::interpose {

// The assembly below shares these. Stub N jumps to the target of call N, with that call in a scratch
// register.
extern "C" {
[[gnu::used]] constinit std::array<HookedCall, LONGHAUL_STUB_COUNT> longhaul_calls{};
[[gnu::visibility("hidden")]] extern char longhaul_stubs[];
[[gnu::visibility("hidden")]] extern char longhaul_resolver[];

[[gnu::used]] void* longhaul_resolve(HookedCall* call) {
  const int error = errno;
  void* target = resolve(*call);
  errno = error;
  return target;
}
}
static_assert(sizeof(HookedCall) == LONGHAUL_CALL_BYTES);

namespace {

struct Allotment {
  std::size_t path_hash = 0;
  std::span<HookedCall> calls;
};
std::array<Allotment, 128> allotments;

// A library that was unloaded gets its stubs back when it is loaded again.
std::span<HookedCall> allot(std::string_view path, std::size_t count) {
  const std::size_t path_hash = std::hash<std::string_view>()(path);
  std::span<HookedCall> unused = longhaul_calls;
  for (Allotment& allotment : allotments) {
    if (allotment.calls.empty() && count <= unused.size()) allotment = {path_hash, unused.first(count)};
    if (allotment.path_hash == path_hash && allotment.calls.size() == count) return allotment.calls;
    unused = unused.subspan(allotment.calls.size());
  }
  give_up("cannot hook CUDA",
          "the program has loaded too many different files of the driver and its compilers");
}

}  // namespace

std::span<const HookedCall> hook_exports(const ElfObject& object, Library library) {
  const auto needs_stub = [&](const char* name, const Elf64_Sym& symbol) {
    return is_hooked(library, name) && object.holds(object.address_of(symbol));
  };
  std::size_t count = 0;
  object.visit_exports([&](const char* name, const Elf64_Sym& symbol) { count += needs_stub(name, symbol); });
  if (count == 0) return {};

  const std::span<HookedCall> calls = allot(object.path(), count);
  const Writable writable(object, std::as_bytes(object.symbols()));
  HookedCall* call = calls.data();
  object.visit_exports([&](const char* name, Elf64_Sym& symbol) {
    if (!needs_stub(name, symbol)) return;
    call->real = object.address_of(symbol);
    call->stub = longhaul_stubs + ((call - longhaul_calls.data()) * LONGHAUL_STUB_BYTES);
    call->name = name;
    call->library = library;
    call->target = longhaul_resolver;
    object.redirect(symbol, call++->stub);
  });
  return calls;
}

HookedCall* call_of_stub(const void* address) {
  const std::uintptr_t index =
      (reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(longhaul_stubs)) /
      LONGHAUL_STUB_BYTES;
  return index < longhaul_calls.size() ? &longhaul_calls[index] : nullptr;
}

const HookedCall* call_of_function(const void* address) {
  for (const HookedCall& call : longhaul_calls) {
    if (call.real == address) return &call;
  }
  return nullptr;
}

}  // namespace longhaul::interpose

#define LONGHAUL_TEXT(number) #number
#define LONGHAUL_SET(name, number) ".set " name ", " LONGHAUL_TEXT(number) "\n"
#define LONGHAUL_SIZES                              \
  LONGHAUL_SET(".Lstub_count", LONGHAUL_STUB_COUNT) \
  LONGHAUL_SET(".Lstub_bytes", LONGHAUL_STUB_BYTES) LONGHAUL_SET(".Lcall_bytes", LONGHAUL_CALL_BYTES)

// The resolver keeps every register that can hold an argument.
#if defined(__x86_64__)
asm(LONGHAUL_SIZES R"(
  .pushsection .text
  .balign .Lstub_bytes
longhaul_stubs:
  .cfi_startproc
  .set .Loffset, 0
  .rept .Lstub_count
  endbr64
  leaq longhaul_calls + .Loffset(%rip), %r11
  jmp *(%r11)
  .balign .Lstub_bytes
  .set .Loffset, .Loffset + .Lcall_bytes
  .endr
longhaul_resolver:
  endbr64
  .irp register, rdi, rsi, rdx, rcx, r8, r9
  pushq %\register
  .cfi_adjust_cfa_offset 8
  .endr
  subq $136, %rsp
  .cfi_adjust_cfa_offset 136
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups %xmm\n, 16 * \n(%rsp)
  .endr
  movq %r11, %rdi
  call longhaul_resolve
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups 16 * \n(%rsp), %xmm\n
  .endr
  addq $136, %rsp
  .cfi_adjust_cfa_offset -136
  .irp register, r9, r8, rcx, rdx, rsi, rdi
  popq %\register
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%rax
  .cfi_endproc
  .popsection
)");
#elif defined(__aarch64__)
asm(LONGHAUL_SIZES R"(
  .pushsection .text
  .balign .Lstub_bytes
longhaul_stubs:
  .set .Loffset, 0
  .rept .Lstub_count
  hint #34
  adrp x16, longhaul_calls + .Loffset
  add x16, x16, :lo12:longhaul_calls + .Loffset
  b .Ljump_to_target
  .set .Loffset, .Loffset + .Lcall_bytes
  .endr
.Ljump_to_target:
  ldar x17, [x16]
  br x17
longhaul_resolver:
  hint #34
  stp x29, x30, [sp, #-144]!
  mov x29, sp
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  str x\n, [sp, #16 + 8 * \n]
  str d\n, [sp, #80 + 8 * \n]
  .endr
  mov x0, x16
  bl longhaul_resolve
  mov x17, x0
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  ldr x\n, [sp, #16 + 8 * \n]
  ldr d\n, [sp, #80 + 8 * \n]
  .endr
  ldp x29, x30, [sp], #144
  br x17
  .popsection
)");
#else
#error "the stubs exist for x86-64 and AArch64"
#endif
