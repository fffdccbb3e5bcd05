#pragma once

#include "cpu_cudart/api.h"

namespace longhaul::cpu_cudart {

cudaMemcpy3DParms one_layer(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                            std::size_t width, std::size_t height, cudaMemcpyKind kind);
CUDA_MEMCPY3D driver_copy(const cudaMemcpy3DParms* copy);

}  // namespace longhaul::cpu_cudart
