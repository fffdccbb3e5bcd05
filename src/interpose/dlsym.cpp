// The system's dlsym finds stubs in a hooked library. This one gives the driver's own calls to those that
// need them, and spares all others the stub.
//
// The system's dlsym reads its return address to learn where RTLD_NEXT starts and which libraries
// RTLD_DEFAULT sees. So a lookup that is not ours must reach it by a jump, which only assembly can promise.
#include <dlfcn.h>

#include "interpose/client.h"
#include "interpose/loader.h"
#include "interpose/stubs.h"

namespace longhaul::interpose {
namespace {

struct Routing {
  Dlsym jump_to;  // If null, dlsym returns `answer`.
  void* answer;
};

HookedCall* find_call(void* handle, const char* symbol) {
  void* found = system_dlsym()(handle, symbol);
  if (HookedCall* call = call_of_stub(found)) return call;
  // A library that was linked without the C library's start files has not announced itself.
  visit_object_at(found, hook_if_cuda);
  return call_of_stub(system_dlsym()(handle, symbol));
}

Routing route(void* handle, const char* symbol, const void* caller) {
  const bool is_cuda = symbol && (is_hooked(Library::Driver, symbol) || is_hooked(Library::Compiler, symbol));
  HookedCall* call =
      is_cuda && handle != RTLD_NEXT && is_following_loader() ? find_call(handle, symbol) : nullptr;
  if (!call) return {system_dlsym(), nullptr};

  bool unhooked = false;
  visit_object_at(caller, [&](const ElfObject& object) { unhooked = gets_unhooked_driver(object); });
  if (unhooked) return {nullptr, call->real};
  void* hook = resolve(*call);
  dlerror();  // Loading the runtime looks for calls that the driver may lack.
  return {nullptr, hook};
}

}  // namespace

extern "C" [[gnu::used]] void* longhaul_route_dlsym(void* handle, const char* symbol, const void* caller,
                                                    void** answer) {
  const Routing routing = route(handle, symbol, caller);
  *answer = routing.answer;
  return reinterpret_cast<void*>(routing.jump_to);
}

}  // namespace longhaul::interpose

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  movq (%rsp), %rdx
  subq $24, %rsp
  .cfi_adjust_cfa_offset 24
  movq %rdi, 8(%rsp)
  movq %rsi, 16(%rsp)
  movq %rsp, %rcx
  call longhaul_route_dlsym
  movq %rax, %r11
  movq (%rsp), %rax
  movq 8(%rsp), %rdi
  movq 16(%rsp), %rsi
  addq $24, %rsp
  .cfi_adjust_cfa_offset -24
  testq %r11, %r11
  jz 1f
  jmp *%r11
1:
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, %function
  .p2align 2
dlsym:
  hint #34
  stp x29, x30, [sp, #-48]!
  mov x29, sp
  stp x0, x1, [sp, #16]
  mov x2, x30
  add x3, sp, #32
  bl longhaul_route_dlsym
  mov x16, x0
  ldp x0, x1, [sp, #16]
  ldr x2, [sp, #32]
  ldp x29, x30, [sp], #48
  cbz x16, 1f
  br x16
1:
  mov x0, x2
  ret
  .size dlsym, . - dlsym
  .popsection
)");
#else
#error "the dlsym hook exists for x86-64 and AArch64"
#endif
