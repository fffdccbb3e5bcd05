/* longhaul's C API. docs/library.md is its reference.
 *
 * Only fixed-size integers, doubles and pointers cross it, and memory is freed on the side that allocated it,
 * so the program and the library may come from different compilers. Later versions only add functions,
 * constants, and members at the end of a struct. Each struct starts with `size`: set it to the struct's
 * sizeof, and the rest to zero. Any thread may make any call, but no signal handler. */
#ifndef LONGHAUL_LONGHAUL_H
#define LONGHAUL_LONGHAUL_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */
#include <stdint.h>

#define LONGHAUL_API_VERSION 2

#if !defined(_WIN32)
#define LONGHAUL_API __attribute__((visibility("default")))
#elif defined(LONGHAUL_BUILDING)
#define LONGHAUL_API __declspec(dllexport)
#else
#define LONGHAUL_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The library's LONGHAUL_API_VERSION, and its release, such as "0.1.0". */
LONGHAUL_API uint32_t longhaul_api_version(void);
LONGHAUL_API const char* longhaul_version(void);

/* Errors */

typedef int32_t longhaul_status;
enum {
  LONGHAUL_OK = 0,
  LONGHAUL_ERROR_INVALID = 1,     /* An argument, or a call that is not allowed here. */
  LONGHAUL_ERROR_NO_DEVICE = 2,   /* No driver, or no GPU. */
  LONGHAUL_ERROR_CUDA = 3,        /* A driver call failed, or a kernel faulted. */
  LONGHAUL_ERROR_NOT_SLICED = 4,  /* The launch is strict, and its kernel cannot be sliced. */
  LONGHAUL_ERROR_INTERRUPTED = 5, /* Cancelled from outside the program, under `longhaul run`. */
  LONGHAUL_ERROR_CHECKPOINT = 6,  /* One is damaged, in use, or of other work. */
  LONGHAUL_ERROR_MISMATCH = 7,    /* The GPU and the CPU disagree. */
  LONGHAUL_ERROR_INTERNAL = 8     /* Anything else, such as a lack of host memory. */
};

/* Of this thread's latest call that failed: what went wrong, in UTF-8, and CUDA's error code or 0. */
LONGHAUL_API const char* longhaul_last_error(void);
LONGHAUL_API int32_t longhaul_last_cuda_error(void);

/* Receives each line that `longhaul run` would print, on any thread. It must not call CUDA or longhaul. */
typedef void (*longhaul_message_callback)(const char* line, void* user);
LONGHAUL_API void longhaul_on_message(longhaul_message_callback callback, void* user);

/* Jobs */

typedef struct longhaul_job longhaul_job;

enum {
  LONGHAUL_LAUNCH_PAUSED = 1,      /* Nothing runs until longhaul_job_resume. */
  LONGHAUL_LAUNCH_STRICT = 2,      /* Fail rather than run unsliced, unless the kernel is provably short. */
  LONGHAUL_LAUNCH_COOPERATIVE = 4, /* As cudaLaunchCooperativeKernel. */
  LONGHAUL_LAUNCH_UNORDERED = 8    /* No CUDA call waits for the job. Only later jobs of its stream do. */
};

typedef struct longhaul_launch_config {
  uint32_t size;
  uint32_t flags;
  uint32_t grid[3];
  uint32_t block[3];
  uint64_t shared_bytes;
  uint64_t slice_ns;         /* 0 for longhaul_slice_ns(). */
  void* stream;              /* A cudaStream_t or CUstream. Null is the legacy default stream. */
  void* function;            /* A CUfunction of the current context, as from cudaGetFuncBySymbol. */
  const void* host_function; /* The __global__ function's address, by which its PTX is found. */
  const void* const* arguments;
  const uint32_t* argument_sizes;
  uint64_t argument_count;
} longhaul_launch_config;

enum {
  LONGHAUL_JOB_QUEUED = 0,
  LONGHAUL_JOB_RUNNING = 1,
  LONGHAUL_JOB_PAUSED = 2,
  LONGHAUL_JOB_FINISHED = 3, /* This and those after it are final. */
  LONGHAUL_JOB_CANCELLED = 4,
  LONGHAUL_JOB_FAILED = 5
};

typedef struct longhaul_progress {
  uint32_t size;
  int32_t state;
  uint64_t slices;          /* That have ended. */
  uint64_t suspensions;     /* How often a thread has stopped, to go on in a later slice. */
  double fraction;          /* An estimate from 0 to 1, or negative if there is none. */
  double elapsed_seconds;   /* Since it started, without pauses. */
  double device_seconds;    /* The sum of its slices. */
  double remaining_seconds; /* An estimate, or negative if there is none. */
} longhaul_progress;

/* The strings last as long as the job. They are null for a job that is sliced. */
typedef struct longhaul_refusal {
  uint32_t size;
  uint32_t reserved;
  const char* code;
  const char* reason;
  const char* cure;
} longhaul_refusal;

/* Runs on a thread of the library's while no slice of the job does. A result other than 0 cancels the job. */
typedef int32_t (*longhaul_progress_callback)(const longhaul_progress* progress, void* user);

#define LONGHAUL_FOREVER UINT64_MAX

/* The length of a slice in this process. 0 under `longhaul run --slice stress`. */
LONGHAUL_API uint64_t longhaul_slice_ns(void);

/* Copies the arguments and returns. The job is ordered like a kernel in its stream, except that
 * calls from a job's callback, and calls that are made while it is paused, do not wait for it. */
LONGHAUL_API longhaul_status longhaul_launch(const longhaul_launch_config* config, longhaul_job** job);

/* Gives the job's state, which is not final if the time ran out. Returns the error of a job that failed. */
LONGHAUL_API longhaul_status longhaul_job_wait(longhaul_job* job, uint64_t timeout_ns, int32_t* state);
LONGHAUL_API longhaul_status longhaul_job_progress(longhaul_job* job, longhaul_progress* progress);
LONGHAUL_API longhaul_status longhaul_job_refusal(longhaul_job* job, longhaul_refusal* refusal);

/* Pause and cancel return once the running slice has ended. None of the three affects a job that is over. */
LONGHAUL_API longhaul_status longhaul_job_pause(longhaul_job* job);
LONGHAUL_API longhaul_status longhaul_job_resume(longhaul_job* job);
LONGHAUL_API longhaul_status longhaul_job_cancel(longhaul_job* job);

/* Replaces the callback, or with null removes it. It is called between slices, at most once a period, and
 * once when the job has finished. */
LONGHAUL_API longhaul_status longhaul_job_on_progress(longhaul_job* job, longhaul_progress_callback callback,
                                                      void* user, uint64_t period_ns);

/* Waits for the job, or cancels it if it is paused, and frees it. Null is allowed. */
LONGHAUL_API longhaul_status longhaul_job_release(longhaul_job* job);

/* Devices */

typedef struct longhaul_device {
  uint32_t size;
  int32_t index;           /* For cudaSetDevice. */
  int32_t watchdog;        /* 1, 0, or -1 if that is not known. */
  int32_t display;         /* Likewise: whether it drives one. */
  double watchdog_seconds; /* Negative if there is no limit, or it is not known. */
  char name[256];
  char uuid[64];
} longhaul_device;

/* 0 without a driver. None of these creates a context. */
LONGHAUL_API longhaul_status longhaul_device_count(int32_t* count);
LONGHAUL_API longhaul_status longhaul_device_get(int32_t index, longhaul_device* device);
/* The one that `longhaul run` would choose: no watchdog, then no display, then the fastest. */
LONGHAUL_API longhaul_status longhaul_best_device(int32_t* index);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
