// Which GPU a program gets as its device 0. The others stay visible, after it and in their own order. That
// changes what the program's device numbers mean, so "auto" never does it, and only names a better GPU.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "doctor/facts.h"

namespace longhaul::doctor {

// Whether `wanted` is "auto", "best", a CUDA index, or a UUID or the start of one.
bool names_gpu(std::string_view wanted);

// Whether "auto" has no GPU to suggest, by the environment: the user made one GPU visible, or a
// launcher has given this process a rank by which to pick one.
bool environment_settles_gpu();

struct GpuChoice {
  size_t index = 0;             // Into the GPUs given.
  std::string visible_devices;  // For CUDA_VISIBLE_DEVICES; empty when the order stays.
  std::string note;             // Empty when there is nothing to say.
};

// "best" prefers no watchdog, then no display, then speed. `gpus` are in the order of Facts::gpus. `listed`
// is the user's CUDA_VISIBLE_DEVICES, whose entries keep their form.
Result<GpuChoice> choose_gpu(const std::vector<Gpu>& gpus, std::string_view wanted,
                             std::string_view listed = "");

}  // namespace longhaul::doctor
