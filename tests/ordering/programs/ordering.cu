// Self-checking cases of CUDA's ordering rules, for a GPU or the CPU device, with or without longhaul.
//
//   ordering --list                 each case, and whether it may share a process
//   ordering CASE...
//   ordering --seeds FIRST LAST     random stream programs
//
// ORDERING_SLICE_US is the slice that long kernels must outlast (1000), ORDERING_PATIENCE_S how long a kernel
// waits for the host (5), and ORDERING_LONG_TICKS the length of the longest kernels, in 1.25 slices (240).
#include "stream_cases.cuh"
// After those, one of which a child process runs.
#include "concurrency_cases.cuh"
#include "generator.cuh"
#include "graph_cases.cuh"
#include "main.cuh"
#include "next_cases.cuh"

int main(int count, char** arguments) { return run_main(count, arguments, run_seed); }
