/* The C API for ranges, under the rules of longhaul.h. docs/ranges.md is its reference. */
#ifndef LONGHAUL_RANGES_H
#define LONGHAUL_RANGES_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */
#include "longhaul/longhaul.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { LONGHAUL_ERROR_HOPELESS = 32 /* The range would take longer than the options allow. */ };

enum {
  LONGHAUL_RANGE_MAX_VALUE_BYTES = 256,
  LONGHAUL_RANGE_BLOCK_THREADS = 128,
  LONGHAUL_RANGE_MAX_RUN = 2048
};

typedef struct longhaul_index {
  uint64_t low;
  uint64_t high;
} longhaul_index;

/* The indices from base + first up to base + last, of which there is at least one. Their tree is the same as
 * that of the offsets from first up to last. */
typedef struct longhaul_chunk {
  longhaul_index base;
  uint64_t first;
  uint64_t last;
} longhaul_chunk;

/* The first argument of a range's kernel. Block b has the LONGHAUL_RANGE_BLOCK_THREADS * run offsets from
 * (first_block + b) times that number on, as far as they are in the chunk. */
typedef struct longhaul_chunk_launch {
  longhaul_chunk chunk;
  uint32_t run; /* A power of two, up to LONGHAUL_RANGE_MAX_RUN. */
  uint32_t first_block;
  uint32_t sampled_block; /* A value of b. */
  uint32_t zero;
  void* partials;     /* Room for a value for each block and each group of blocks. */
  uint32_t* arrivals; /* A zero for each of those, to be left as zero. */
  void* results;      /* Takes the value of the chunk, and after it that of the sampled block. */
} longhaul_chunk_launch;

enum {
  LONGHAUL_TASK_REDUCE = 0,
  LONGHAUL_TASK_FIND = 1,    /* A value is a longhaul_index: the lowest match, or all ones. */
  LONGHAUL_TASK_FOR_EACH = 2 /* Cannot be checked. With a checkpoint, its effects must be durable. */
};

/* What to compute. Its callbacks run on several threads at once, and fail by returning other than 0. A value
 * is any `value_bytes` bytes, with no alignment. */
typedef struct longhaul_range_task {
  uint32_t size;
  int32_t kind;
  longhaul_index begin;
  longhaul_index end;
  uint32_t index_bits; /* The most that the callbacks can take: 64 or 128. */
  uint32_t value_bytes;
  const char* description; /* Of the operation and its values. It helps to tell checkpoints apart. */

  void* user;
  int32_t (*evaluate)(const longhaul_chunk* chunk, void* value, void* user);
  int32_t (*combine)(const void* left, const void* right, void* value, void* user);
  /* Whether two values agree, as 1 or 0. Null compares their bytes. */
  int32_t (*agree)(const void* gpu, const void* cpu, void* user);

  /* The rest is for GPUs. This makes a context of `device` current, waits for its work, and gives the
   * kernel's CUfunction there. It returns a cudaError_t. */
  int32_t (*load_kernel)(int32_t device, void** function, void* user);
  const void* host_function;
  const void* const* arguments; /* Those after the first. */
  const uint32_t* argument_sizes;
  uint64_t argument_count;

  /* The next four tell a checkpoint whether the functor has changed, and may be zero. These are the bytes
   * that the functor holds, with zeroes for padding. A pointer among them must be at a multiple of 8, and may
   * move. */
  const void* captured;
  uint32_t captured_bytes;
  uint32_t captured_is_plain; /* 1 if every difference in those bytes makes it another functor. */
  /* As `agree`, which stands in for it, for a saved value and one that other hardware may have computed. */
  int32_t (*resemble)(const void* saved, const void* fresh, void* user);

  /* This is 1 if `combine` reads no managed memory, so that no kernel has to wait for it. */
  uint64_t combine_is_pure;
} longhaul_range_task;

/* The processes that share a range, and how they reach each other. Only the calling thread uses it. */
typedef struct longhaul_cluster {
  uint32_t size;
  int32_t rank;
  int32_t ranks;
  int32_t local_rank; /* Among those on this machine. */
  int32_t local_ranks;
  uint32_t reserved;
  void* user;
  /* Returns 0 on success. It may wait for the receiver. */
  int32_t (*send)(int32_t to, const void* bytes, uint64_t count, void* user);
  /* Returns at once: 1 for a message, which lasts until the next call, 0 for none, and -1 on failure. */
  int32_t (*receive)(int32_t* from, const void** bytes, uint64_t* count, void* user);
} longhaul_cluster;

/* For all ranks together. The counts of chunks, slices and samples are of this run. */
typedef struct longhaul_range_progress {
  uint32_t size;
  uint32_t workers;
  longhaul_index total;
  longhaul_index done;    /* Exactly the indices whose values have been recorded. */
  longhaul_index resumed; /* Those of them that came from the checkpoint. */
  longhaul_index saved;   /* Those that are safely in it. */
  double elapsed_seconds;
  double indices_per_second;
  double remaining_seconds;  /* An estimate, or negative until there is one. */
  uint32_t at_least;         /* 1 if that is a lower bound, since a worker has finished nothing yet. */
  uint32_t unsliced_workers; /* GPUs on which the kernel cannot be sliced. */
  uint64_t chunks;
  uint64_t slices;
  uint64_t samples; /* That the CPU has checked. */
} longhaul_range_progress;

enum { LONGHAUL_ON_THREADS = 0, LONGHAUL_ON_GPU = 1, LONGHAUL_ON_ALL_GPUS = 2 };

/* Its callbacks run on the calling thread, and may be null. */
typedef struct longhaul_range_options {
  uint32_t size;
  int32_t where;
  int32_t device;         /* For LONGHAUL_ON_GPU. */
  uint32_t threads;       /* 0 for one on each core. */
  uint32_t check;         /* 1 to check samples of the GPUs' work on the CPU. */
  uint32_t trust_name;    /* 1 to resume a checkpoint of this name without testing the functor. */
  uint64_t slice_ns;      /* 0 for longhaul_slice_ns(). */
  double longest_seconds; /* A range that would take longer is refused. 0 for no limit. */

  const char* checkpoint; /* A folder, in UTF-8, or null. */
  const char* name;       /* Of the job. A checkpoint needs one. */
  double save_seconds;

  const longhaul_cluster* cluster;

  double progress_seconds;
  void* user;
  /* A result other than 0 ends the run, with LONGHAUL_ERROR_INTERRUPTED for should_stop. */
  int32_t (*should_stop)(void* user);
  int32_t (*on_progress)(const longhaul_range_progress* progress, void* user);
  int32_t (*on_warning)(const char* line, void* user); /* If null, a checkpoint's warnings go to stderr. */
} longhaul_range_options;

/* Returns when the range is done or has been stopped and saved. `value` is written only for LONGHAUL_OK and a
 * range that is not empty. `progress` may be null. In a cluster every rank calls it, and gets the same. */
LONGHAUL_API longhaul_status longhaul_range_run(const longhaul_range_task* task,
                                                const longhaul_range_options* options, void* value,
                                                longhaul_range_progress* progress);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
