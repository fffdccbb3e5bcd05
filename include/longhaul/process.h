/* The part of longhaul's C API that protects and controls the calling process. The Python package is built on
 * it, and docs/python-api.md is its reference. The rules at the top of longhaul.h hold here too. */
#ifndef LONGHAUL_PROCESS_H
#define LONGHAUL_PROCESS_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */
#include "longhaul/longhaul.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { LONGHAUL_ERROR_TOO_LATE = 9 /* CUDA has started already. */ };

enum {
  LONGHAUL_PROTECT_STRICT = 1,    /* As --strict. */
  LONGHAUL_PROTECT_TIMED = 2,     /* Time every launch, as --report does. */
  LONGHAUL_PROTECT_QUIET = 4,     /* Print no notes. */
  LONGHAUL_PROTECT_CPU_DEVICE = 8 /* The caller has loaded the CPU device's driver. */
};

typedef struct longhaul_protect_config {
  uint32_t size;
  uint32_t flags;
  const char* slice;   /* As --slice. Null is $LONGHAUL_SLICE, or else the default. */
  const char* allow;   /* As --allow. Null is $LONGHAUL_ALLOW. */
  const char* command; /* What `longhaul status` calls the process. It may be null. */
  /* Unless it is null, this is called for each variable that `longhaul run` would set for Python's front
   * ends. */
  void (*set_variable)(const char* name, const char* value, void* user);
  void* user;
} longhaul_protect_config;

/* Makes this process a run of its own, as if `longhaul run` had started it. Call it before CUDA starts. If
 * the process belongs to a run already, that run's settings stay. The calls below fail until it has
 * succeeded. */
LONGHAUL_API longhaul_status longhaul_process_protect(const longhaul_protect_config* config);

/* Replaces both limits. After `timeout_ns` from now, which may be LONGHAUL_FOREVER, every job is cancelled
 * and every launch fails. `duty` is from 0.001 to 1, and a lower --duty of the run still holds. */
LONGHAUL_API longhaul_status longhaul_process_limit(uint64_t timeout_ns, double duty);

/* Says whether the first SIGINT during a kernel cancels it, or only the second. */
LONGHAUL_API longhaul_status longhaul_process_first_interrupt_cancels(int32_t cancels);

/* Cancels the jobs that have been launched, or else the next launch. It does not wait. Unless `for_interrupt`
 * is 0, this counts as an interrupt's cancel, which prints a message and fails the run. */
LONGHAUL_API longhaul_status longhaul_process_cancel(int32_t for_interrupt);

/* Waits for the jobs that had been launched when `*ticket` was 0, and for the work that is held behind them.
 * It sets `*ticket` to 0 if they have ended, and otherwise to the value with which to call again. */
LONGHAUL_API longhaul_status longhaul_process_wait(uint64_t timeout_ns, uint64_t* ticket);

enum {
  LONGHAUL_CANCELLED_ON_REQUEST = 0, /* By `longhaul cancel` or longhaul_process_cancel. */
  LONGHAUL_CANCELLED_BY_INTERRUPT = 1,
  LONGHAUL_CANCELLED_BY_TIME = 2 /* By longhaul_process_limit, --timeout or --time-limit. */
};

/* Gives how many jobs and launches have been cancelled so far, and the cause of the last. */
LONGHAUL_API longhaul_status longhaul_process_cancels(uint32_t* count, int32_t* cause);

/* Gives a mark that divides the work that has been launched from all later work. */
LONGHAUL_API longhaul_status longhaul_process_mark(uint64_t* mark);

/* Says that the caller knows of the cancelled work that was launched since `mark`, or of all if that is 0. No
 * later CUDA call returns its error, except that each of `other_threads`, which are the system's thread ids,
 * still gets the error of its own work. Older work keeps its error, and gets it back if a call has returned
 * it since the mark. `*keeps_older` says whether there is such work. */
LONGHAUL_API longhaul_status longhaul_process_forget_cancels(uint64_t mark, const uint64_t* other_threads,
                                                             uint64_t thread_count, int32_t* keeps_older);

enum {
  LONGHAUL_DESCRIBE_STATUS = 0,   /* A run of `longhaul status --json`, with only this process's kernels. */
  LONGHAUL_DESCRIBE_PROGRESS = 1, /* The text of the progress line. */
  LONGHAUL_DESCRIBE_REPORT = 2    /* The JSON of --report, so far. */
};

/* Calls `receive` once with the text, in UTF-8, before it returns. */
LONGHAUL_API longhaul_status longhaul_process_describe(int32_t what, longhaul_message_callback receive,
                                                       void* user);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
