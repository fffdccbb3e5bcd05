// The stubs that hooked DLLs export. They are made at run time, since an export must lie near its DLL.
#pragma once

#include "interpose/hooked_call.h"
#include "platform/windows/win32.h"

namespace longhaul::interpose {

// Every later import from `module`, and every GetProcAddress of it, gets a stub for a CUDA call.
void hook_exports(HMODULE module, Library library);

// Each returns its argument if that is not hooked.
void* stub_for(void* real);
void* behind_stub(void* stub);

}  // namespace longhaul::interpose
