// A launch with its own copy of the arguments and attributes, so that it can be made after the call returns.
#pragma once

#include <cstddef>
#include <vector>

#include "runtime/kernels/launch.h"

namespace longhaul::runtime {

class SavedLaunch {
 public:
  // `packed` is the result of launch.pack_arguments(layout). `layout` must outlive this object. The
  // events of the launch's attributes are left for the caller to record.
  SavedLaunch(const Launch& launch, const std::vector<slicing::Parameter>& layout,
              std::vector<std::byte> packed);

  // Returns the launch without its arguments and attributes.
  const Launch& shape() const { return shape_; }
  const std::vector<std::byte>& packed() const { return packed_; }
  // Returns a pointer to each argument in packed().
  std::vector<void*> arguments();
  // Launches the original kernel.
  CUresult launch(const driver::Driver& api, CUstream stream);

 private:
  Launch shape_;
  std::vector<CUlaunchAttribute> attributes_;
  const std::vector<slicing::Parameter>* layout_;
  std::vector<std::byte> packed_;
};

}  // namespace longhaul::runtime
