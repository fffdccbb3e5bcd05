#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "longhaul/job.hpp"

namespace longhaul {

struct LaunchConfig {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;

  std::chrono::nanoseconds slice{};  // Zero for slice_length().
  bool paused = false;               // Nothing runs until resume().
  bool strict = false;               // Throw rather than run unsliced, unless the kernel is provably short.
  bool cooperative = false;          // As cudaLaunchCooperativeKernel.
  bool unordered = false;            // No CUDA call waits for the job. Only later jobs of its stream do.
};

namespace detail {

// Keeps arguments out of deduction, so that they convert as they do in kernel<<<...>>>(arguments).
template <class Parameter>
struct Argument {
  using Type = const Parameter&;
};

// This and launch() are static, like CUDA's own templates: each shared library may have its own CUDA runtime,
// and each file its own default stream.
static inline Job start_job(const void* kernel, const LaunchConfig& config, const void* const* arguments,
                            const std::uint32_t* sizes, std::size_t count) {
  if (config.slice.count() < 0) throw Exception(LONGHAUL_ERROR_INVALID, "the slice's length is negative");
  cudaFunction_t function = nullptr;
  if (const cudaError_t error = cudaGetFuncBySymbol(&function, kernel); error != cudaSuccess) {
    cudaGetLastError();
    const bool no_device = error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver;
    throw Exception(no_device ? LONGHAUL_ERROR_NO_DEVICE : LONGHAUL_ERROR_CUDA,
                    std::string("CUDA cannot load the kernel: ") + cudaGetErrorString(error), error);
  }
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  cudaStream_t stream = config.stream ? config.stream : cudaStreamPerThread;
#else
  cudaStream_t stream = config.stream;
#endif
  const int flags = (config.paused ? LONGHAUL_LAUNCH_PAUSED : 0) |
                    (config.strict ? LONGHAUL_LAUNCH_STRICT : 0) |
                    (config.cooperative ? LONGHAUL_LAUNCH_COOPERATIVE : 0) |
                    (config.unordered ? LONGHAUL_LAUNCH_UNORDERED : 0);
  const longhaul_launch_config described = {sizeof described,
                                            static_cast<std::uint32_t>(flags),
                                            {config.grid.x, config.grid.y, config.grid.z},
                                            {config.block.x, config.block.y, config.block.z},
                                            config.shared_bytes,
                                            static_cast<std::uint64_t>(config.slice.count()),
                                            stream,
                                            function,
                                            kernel,
                                            arguments,
                                            sizes,
                                            count};
  longhaul_job* job = nullptr;
  check(longhaul_launch(&described, &job));
  return Job(job);
}

}  // namespace detail

// Runs a __global__ function on the current device, slice by slice.
//
// The job is ordered like kernel<<<...>>>(arguments), except that calls from a job's callback, and calls that
// are made while it is paused, do not wait for it.
template <class... Parameters>
static Job launch(void (*kernel)(Parameters...), const LaunchConfig& config,
                  typename detail::Argument<Parameters>::Type... arguments) {
  // NOLINTBEGIN(modernize-avoid-c-arrays, bugprone-sizeof-expression)
  const void* const pointers[] = {static_cast<const void*>(std::addressof(arguments))..., nullptr};
  const std::uint32_t sizes[] = {static_cast<std::uint32_t>(sizeof(Parameters))..., 0};
  // NOLINTEND(modernize-avoid-c-arrays, bugprone-sizeof-expression)
  return detail::start_job(reinterpret_cast<const void*>(kernel), config, pointers, sizes,
                           sizeof...(Parameters));
}

}  // namespace longhaul
