// Warp has NVRTC linked in statically, where no hook can reach it, and makes a cubin if the driver is older
// than that NVRTC. So Warp's own function that calls NVRTC is hooked. The hook compiles the module a second
// time with line info, which embeds the PTX, and records that PTX if both cubins have the same code.
#pragma once

#include <string>
#include <string_view>

namespace longhaul::runtime::hooks {

constexpr std::string_view kWarpCompiler = "wp_cuda_compile_program";

// `real` is that function in the file `library`. Returns it unchanged if it cannot be hooked.
void* find_warp_hook(const std::string& library, void* real);

}  // namespace longhaul::runtime::hooks
