#include "runtime/kernels/saved_launch.h"

#include <utility>

namespace longhaul::runtime {

SavedLaunch::SavedLaunch(const Launch& launch, const std::vector<slicing::Parameter>& layout,
                         std::vector<std::byte> packed)
    : shape_(launch),
      attributes_(launch.attributes.begin(), launch.attributes.end()),
      layout_(&layout),
      packed_(std::move(packed)) {
  shape_.arguments = shape_.extra = nullptr;
  shape_.attributes = {};
}

CUresult SavedLaunch::launch(const driver::Driver& api, CUstream stream) {
  std::vector<void*> arguments;
  arguments.reserve(layout_->size());
  for (const slicing::Parameter& parameter : *layout_) arguments.push_back(packed_.data() + parameter.offset);
  const auto& [grid_x, grid_y, grid_z] = shape_.grid;
  const auto& [block_x, block_y, block_z] = shape_.block;
  const unsigned shared = shape_.dynamic_shared_bytes;
  if (!attributes_.empty()) {
    const CUlaunchConfig config = {grid_x,
                                   grid_y,
                                   grid_z,
                                   block_x,
                                   block_y,
                                   block_z,
                                   shared,
                                   stream,
                                   attributes_.data(),
                                   static_cast<unsigned>(attributes_.size())};
    return api.cuLaunchKernelEx(&config, shape_.function, arguments.data(), nullptr);
  }
  if (shape_.cooperative) {
    return api.cuLaunchCooperativeKernel(shape_.function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                         shared, stream, arguments.data());
  }
  return api.cuLaunchKernel(shape_.function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared,
                            stream, arguments.data(), nullptr);
}

}  // namespace longhaul::runtime
