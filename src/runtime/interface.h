/* The C interface of the runtime's shared library, through which the interposer gets the hooks. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
#define LONGHAUL_RUNTIME_LIBRARY "longhaul_runtime.dll"
#define LONGHAUL_INTERPOSER_LIBRARY "longhaul_interpose.dll"
#else
#define LONGHAUL_RUNTIME_LIBRARY "liblonghaul_runtime.so"
#define LONGHAUL_INTERPOSER_LIBRARY "liblonghaul_interpose.so"
#endif
#define LONGHAUL_RUNTIME_ENTRY "longhaul_runtime"

/* Later versions only add members at the end. */
#define LONGHAUL_RUNTIME_VERSION 1

/* Each function takes `real`, the driver's own pointer for a call, and returns the pointer to give the
 * program. That is `real` itself if the call needs no hook. */
struct LonghaulRuntime {
  /* Use this for a symbol that the driver exports, such as "cuMemcpyDtoH_v2_ptds". */
  void* (*hook_symbol)(const char* symbol, void* real);
  /* Use this for a pointer that cuGetProcAddress returned. */
  void* (*hook_procedure)(const char* name, int cuda_version, int per_thread, void* real);
};

/* Prints a message and returns null if the library is older than `version` or cannot load the driver. */
const struct LonghaulRuntime* longhaul_runtime(unsigned version);

/* Does the same as hook_symbol for a function of NVRTC, nvJitLink or Warp, which the file `library` defines.
 * It needs no driver. */
#define LONGHAUL_COMPILER_ENTRY "longhaul_hook_compiler"
void* longhaul_hook_compiler(const char* symbol, const char* library, void* real);

/* Call this with the arguments of main, before ptxas or nvlink starts in this process. Returns null, or a
 * function to call if the tool exits with 0. It needs no driver. */
#define LONGHAUL_TOOL_ENTRY "longhaul_watch_tool"
typedef void (*LonghaulToolSucceeded)(void); /* NOLINT(modernize-use-using, modernize-redundant-void-arg) */
LonghaulToolSucceeded longhaul_watch_tool(int is_linker, int count, char** words);

/* Has plain launches sliced, in a program whose hooks were installed only for the jobs of the library.
 * Returns 0 if they were sliced already. It needs no driver. */
#define LONGHAUL_SLICE_ALL_ENTRY "longhaul_slice_all_launches"
int longhaul_slice_all_launches(void);

/* The interposer exports this on Linux. A running program, such as Python, loads the interposer with dlopen
 * and calls this to hook CUDA. If it is too late, nothing changes, because a kernel that is sliced beside
 * calls that are not hooked would give wrong results. No other thread may load a library or call CUDA
 * meanwhile. */
#define LONGHAUL_ATTACH_ENTRY "longhaul_attach"
#define LONGHAUL_TOO_LATE 0
#define LONGHAUL_ATTACHED 1
#define LONGHAUL_ALREADY_ATTACHED 2
int longhaul_attach(void);

#ifdef __cplusplus
}
#endif
