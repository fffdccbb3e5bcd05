#pragma once

#include <array>
#include <cstdint>

#include "interpreter/memory.h"

namespace longhaul::interpreter {

// A one- or two-dimensional view of device memory, for `tex`.
struct Texture {
  enum class Channel : std::uint8_t { Unsigned, Signed, Float };
  enum class Edge : std::uint8_t { Wrap, Clamp, Mirror, Border };  // In the order of CUaddress_mode.

  Address data = 0;
  std::uint64_t width = 0;  // In texels.
  std::uint64_t height = 1;
  std::uint64_t pitch = 0;  // Bytes from one row to the next.

  Channel channel = Channel::Unsigned;
  std::uint32_t channel_bytes = 4;  // 1, 2 or 4.
  std::uint32_t channels = 1;       // 1, 2 or 4.

  // CU_RESOURCE_TYPE_LINEAR: a fetch out of range gives zeros, whatever `edges` says.
  bool linear_memory = false;
  bool read_as_normalized_float = false;  // For 8- and 16-bit integer channels.
  bool normalized_coordinates = false;
  bool linear_filter = false;
  std::array<Edge, 2> edges = {Edge::Clamp, Edge::Clamp};
  std::array<float, 4> border = {};
};

}  // namespace longhaul::interpreter
