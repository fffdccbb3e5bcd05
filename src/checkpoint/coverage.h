#pragma once

#include <string>
#include <string_view>

namespace longhaul::checkpoint {

// Whether a driver call neither changes what a checkpoint holds, nor tells the host anything that kernels
// decide. `name` is EntryPoint::name. Every other call has a hook that covers it, or is reported.
bool is_harmless(std::string_view name);

// For that report: "managed memory (cuMemAllocManaged)".
std::string describe_call(std::string_view name);

}  // namespace longhaul::checkpoint
