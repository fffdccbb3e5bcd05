#include "runtime/kernels/saved_launch.h"

#include <utility>

namespace longhaul::runtime {

// A graph's node has a cluster but no list of attributes.
SavedLaunch::SavedLaunch(const Launch& launch, const std::vector<slicing::Parameter>& layout,
                         std::vector<std::byte> packed)
    : shape_(launch),
      attributes_(launch.attributes.empty() ? launch.slice_attributes() : launch.attributes_without_events()),
      layout_(&layout),
      packed_(std::move(packed)) {
  shape_.arguments = shape_.extra = nullptr;
  shape_.attributes = {};
}

std::vector<void*> SavedLaunch::arguments() {
  std::vector<void*> pointers;
  pointers.reserve(layout_->size() + 1);
  for (const slicing::Parameter& parameter : *layout_) pointers.push_back(packed_.data() + parameter.offset);
  return pointers;
}

CUresult SavedLaunch::launch(const driver::Driver& api, CUstream stream) {
  std::vector<void*> pointers = arguments();
  Launch launch = shape_;
  launch.stream = stream;
  launch.arguments = pointers.data();
  launch.attributes = attributes_;
  return launch.issue(api);
}

}  // namespace longhaul::runtime
