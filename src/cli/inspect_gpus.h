// Chooses the GPU that `longhaul inspect` answers for, and finds the others for which its answer holds.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/result.h"
#include "image/selection.h"

namespace longhaul::cli {

// Each is a number such as 86, for sm_86.
using Architectures = std::set<std::uint32_t>;

// `option` is --gpu, as typed. For "auto" this starts the driver in a child, and asks about device 0. The
// result is empty for "any", and for "auto" on a machine with no GPU.
Result<std::optional<image::Device>> gpu_to_inspect_for(const std::string& option);

// Returns the architectures on which the driver runs the same code of the image as on `device`. If
// `ptx_target` is not empty, it adds those on which the driver compiles that PTX.
Architectures architectures_like(const image::Image& code, const image::Device& device,
                                 std::string_view ptx_target);

// Returns text such as "sm_75, sm_86 to sm_89".
std::string describe_architectures(const Architectures& architectures);

}  // namespace longhaul::cli
