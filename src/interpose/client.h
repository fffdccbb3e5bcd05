// The interposer's way to the system's dlsym, to the driver and to the runtime. Nothing here takes a lock:
// the loader may hold its own while it calls us.
#pragma once

#include "runtime/interface.h"

namespace longhaul::interpose {

using Dlsym = void* (*)(void* handle, const char* symbol);
Dlsym system_dlsym();

// Returns the first definition in the global scope, or null.
void* global_symbol(const char* symbol);

// Ends the process, which would otherwise run unprotected.
[[noreturn]] void give_up(const char* what, const char* cause);

// Loads the driver that the runtime uses, and returns its own definition, or null if it has none.
void* driver_symbol(const char* symbol);

// Loads the runtime's library but no driver, and returns one of its exports, or null if it cannot. It is not
// defined on Windows.
void* find_runtime_entry(const char* name);

// Loads the runtime. Without it the program would run unprotected, so this ends the process if it cannot.
const LonghaulRuntime& runtime();

// What the program gets in place of `real`, the driver's definition of `symbol`.
void* hook_for(const char* symbol, void* real);

// Likewise for a call of NVRTC, nvJitLink or Warp.
void* compiler_hook_for(const char* symbol, void* real);

// Our cuGetProcAddress, as the given CUDA version declares it.
void* get_proc_address_hook(int cuda_version);

}  // namespace longhaul::interpose
