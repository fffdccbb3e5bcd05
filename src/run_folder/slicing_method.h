// The ways in which a job is cut into slices.
#pragma once

#include <cstdint>
#include <string_view>

namespace longhaul::run_folder {

enum class SlicingMethod : std::uint8_t {
  Threads,  // Threads suspend at the safepoints of rewritten PTX.
  Blocks,   // Each slice runs some whole blocks of the kernel's own machine code.
};

// Returns the word that reports use for the method.
constexpr std::string_view method_name(SlicingMethod method) {
  return method == SlicingMethod::Threads ? "threads" : "blocks";
}

}  // namespace longhaul::run_folder
