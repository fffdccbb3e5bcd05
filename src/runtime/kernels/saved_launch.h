#pragma once

#include <cstddef>
#include <vector>

#include "runtime/kernels/launch.h"

namespace longhaul::runtime {

// A launch that has copied its arguments, so that it can be made later.
class SavedLaunch {
 public:
  // `packed` is what launch.pack_arguments(layout) gave. `layout` must outlive it.
  SavedLaunch(const Launch& launch, const std::vector<slicing::Parameter>& layout,
              std::vector<std::byte> packed);

  const Launch& shape() const { return shape_; }
  const std::vector<std::byte>& packed() const { return packed_; }
  // Launches the original kernel.
  CUresult launch(const driver::Driver& api, CUstream stream);

 private:
  Launch shape_;
  std::vector<CUlaunchAttribute> attributes_;
  const std::vector<slicing::Parameter>* layout_;
  std::vector<std::byte> packed_;
};

}  // namespace longhaul::runtime
