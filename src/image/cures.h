// Says how to get PTX into a program, in the terms of what builds it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longhaul::image {

// Nvcc stands for CMake too, and for any other build that calls nvcc.
enum class Builder : std::uint8_t { Nvcc, VisualStudio, PyTorch };

#ifdef _WIN32
constexpr Builder kUsualBuilder = Builder::VisualStudio;
#else
constexpr Builder kUsualBuilder = Builder::Nvcc;
#endif

// `target` is such as "compute_90a".
std::string add_ptx_cure(std::string_view target, Builder builder = kUsualBuilder);

}  // namespace longhaul::image
