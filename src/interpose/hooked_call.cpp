#include "interpose/hooked_call.h"

#include "driver/cuda_api.h"
#include "interpose/client.h"

namespace longhaul::interpose {
namespace {

CUresult unsupported_call() { return CUDA_ERROR_NOT_SUPPORTED; }

}  // namespace

bool is_hooked(Library library, const char* name) {
  if (library == Library::Driver) return starts_with(name, "cu") && name[2] >= 'A' && name[2] <= 'Z';
  return starts_with(name, "nvrtcCompileProgram") || starts_with(name, "nvJitLink") ||
         starts_with(name, "__nvJitLink") || starts_with(name, "wp_cuda_compile_program");
}

void* resolve(HookedCall& call) {
  if (call.library == Library::Compiler) return call.target = compiler_hook_for(call.name, call.real);
  void* real = driver_symbol(call.name);
  return call.target = real ? hook_for(call.name, real) : reinterpret_cast<void*>(&unsupported_call);
}

}  // namespace longhaul::interpose
