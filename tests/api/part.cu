// Built several times, with PART set to a number: as files of the test program, and as a library that it
// loads.
#include <cstdlib>
#include <longhaul/launch.hpp>

#define JOIN(a, b) a##b
#define NAMED(a, b) JOIN(a, b)

#if PART == 3
// check.sh preloads this library, so that CUDA starts before longhaul's library does.
[[maybe_unused]] static const bool kStartedEarly =
    std::getenv("START_CUDA_EARLY") && cudaSetDevice(0) == cudaSuccess;
#endif

static __device__ unsigned step = PART;

// Every copy has the same name, and its own code.
static __global__ void twin(unsigned* out, unsigned rounds) {
  unsigned sum = PART;
  for (unsigned i = 0; i < rounds; ++i) sum = (sum ^ sum >> 3) + step;
  *out = sum;
}

extern "C" void NAMED(launch_part, PART)(longhaul::Job* job, const longhaul::LaunchConfig* config,
                                         unsigned* out, unsigned rounds) {
  *job = longhaul::launch(twin, *config, out, rounds);
}
