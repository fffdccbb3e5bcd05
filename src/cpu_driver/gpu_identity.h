// How the simulated GPUs are told apart. Each has a number, which is its place in the machine.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "driver/cuda_api.h"

namespace longhaul::cpu_driver {

CUuuid uuid_of_gpu(int number);

// Returns the numbers of the GPUs that the entries of CUDA_VISIBLE_DEVICES name, of `count` in all. As in
// NVIDIA's driver, an entry is a number or the start of a UUID, and the first that names no GPU ends the
// list.
std::vector<int> visible_gpus(std::span<const std::string> entries, int count);

}  // namespace longhaul::cpu_driver
