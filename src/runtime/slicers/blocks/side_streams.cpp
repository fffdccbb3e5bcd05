#include "runtime/slicers/blocks/side_streams.h"

#include <algorithm>

namespace longhaul::runtime {

// After a failure the mirror holds zeros, which no slice that has started reports.
Result<void> SideStreams::copy(std::size_t index, CUdeviceptr status) const {
  OwnedStream& stream = workspace_.side_streams.at(index);
  if (!stream) {
    if (auto made = api_.check(create_nonblocking_stream(api_, stream), "cuStreamCreate"); !made) return made;
  }
  std::fill_n(mirror_address(index), slicing::kStatusBytes, std::byte{0});
  workspace_.is_copying.at(index) = true;
  return api_.check(
      api_.cuMemcpyDtoHAsync_v2(mirror_address(index), status, slicing::kStatusBytes, stream.get()),
      "cuMemcpyDtoHAsync");
}

CUresult SideStreams::poll(std::size_t index) const {
  const CUresult state = api_.cuStreamQuery(handle(index));
  workspace_.is_copying.at(index) = state == CUDA_ERROR_NOT_READY;
  return state;
}

std::span<const std::byte, slicing::kStatusBytes> SideStreams::mirror(std::size_t index) const {
  return std::span<const std::byte, slicing::kStatusBytes>(mirror_address(index), slicing::kStatusBytes);
}

}  // namespace longhaul::runtime
