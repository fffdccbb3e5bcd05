#include "runtime/kernels/launch.h"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace longhaul::runtime {
namespace {

// These launch attributes are given by number, since the oldest headers that longhaul builds with lack them.
constexpr int kPreferredClusterAttribute = 11;
constexpr int kLaunchCompletionEventAttribute = 12;
constexpr int kDeviceUpdatableAttribute = 13;
constexpr int kCarveoutAttribute = 14;
constexpr int kNvlinkSchedulingAttribute = 16;

// An argument buffer that is a C struct may end in this much padding.
constexpr std::size_t kMostTailPadding = 15;

bool records_event(const CUlaunchAttribute& attribute) {
  return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
         static_cast<int>(attribute.id) == kLaunchCompletionEventAttribute;
}

const slicing::Reason* obstacle_in(const CUlaunchAttribute& attribute) {
  switch (static_cast<int>(attribute.id)) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
    case kLaunchCompletionEventAttribute:
    case kCarveoutAttribute:
    case kNvlinkSchedulingAttribute:
      return nullptr;
    case kPreferredClusterAttribute:
      return &slicing::reasons::kCluster;
    default:
      return &slicing::reasons::kLaunchAttribute;
  }
}

// Returns the argument buffer that `extra` gives, or nothing if `extra` has any other kind of entry.
std::optional<std::span<const std::byte>> buffer_in(void** extra) {
  const std::byte* buffer = nullptr;
  const std::size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const std::size_t*>(extra[1]);
    } else {
      return std::nullopt;
    }
  }
  return buffer && size ? std::span(buffer, *size) : std::span<const std::byte>();
}

}  // namespace

void Launch::take_attributes(std::span<const CUlaunchAttribute> given) {
  attributes = given;
  for (const CUlaunchAttribute& attribute : given) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) cooperative = attribute.value.cooperative != 0;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y, attribute.value.clusterDim.z};
    if (!obstacle) obstacle = obstacle_in(attribute);
  }
}

std::vector<CUlaunchAttribute> Launch::slice_attributes() const {
  std::vector<CUlaunchAttribute> kept;
  for (const CUlaunchAttribute& attribute : attributes) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PRIORITY ||
        attribute.id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW ||
        attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE ||
        static_cast<int>(attribute.id) == kCarveoutAttribute)
      kept.push_back(attribute);
  }
  if (cluster) {
    kept.push_back({.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
    kept.back().value.clusterDim = {(*cluster)[0], (*cluster)[1], (*cluster)[2]};
  }
  return kept;
}

std::vector<CUlaunchAttribute> Launch::attributes_without_events() const {
  std::vector<CUlaunchAttribute> kept;
  std::ranges::remove_copy_if(attributes, std::back_inserter(kept), records_event);
  return kept;
}

CUresult Launch::issue(const driver::Driver& api) const {
  if (!attributes.empty()) {
    const CUlaunchConfig config = {
        .gridDimX = grid[0],
        .gridDimY = grid[1],
        .gridDimZ = grid[2],
        .blockDimX = block[0],
        .blockDimY = block[1],
        .blockDimZ = block[2],
        .sharedMemBytes = dynamic_shared_bytes,
        .hStream = stream,
        .attrs = const_cast<CUlaunchAttribute*>(attributes.data()),  // They are only read.
        .numAttrs = static_cast<unsigned>(attributes.size())};
    return api.cuLaunchKernelEx(&config, function, arguments, nullptr);
  }
  if (cooperative) {
    return api.cuLaunchCooperativeKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                         dynamic_shared_bytes, stream, arguments);
  }
  return api.cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                            dynamic_shared_bytes, stream, arguments, nullptr);
}

std::vector<CUevent> Launch::events() const {
  std::vector<CUevent> recorded;
  for (const CUlaunchAttribute& attribute : attributes) {
    // The values of both kinds of attribute start with the event.
    if (records_event(attribute)) recorded.push_back(attribute.value.programmaticEvent.event);
  }
  return recorded;
}

bool Launch::can_be_held() const {
  return std::ranges::all_of(attributes, [](const CUlaunchAttribute& attribute) {
    const int id = static_cast<int>(attribute.id);
    return id <= kNvlinkSchedulingAttribute && id != kDeviceUpdatableAttribute && !records_event(attribute);
  });
}

std::optional<std::vector<std::byte>> Launch::pack_arguments(const slicing::Manifest& manifest) const {
  if (extra && manifest.has_over_aligned_parameter) return std::nullopt;
  return pack_arguments(manifest.parameters, manifest.parameter_bytes);
}

std::optional<std::vector<std::byte>> Launch::pack_arguments(const std::vector<slicing::Parameter>& layout,
                                                             std::size_t bytes) const {
  const std::size_t used = layout.empty() ? 0 : layout.back().offset + layout.back().bytes;
  std::vector<std::byte> packed(std::max(bytes, used));
  if (layout.empty()) return packed;
  if ((arguments == nullptr) == (extra == nullptr)) return std::nullopt;

  if (extra) {
    const auto buffer = buffer_in(extra);
    if (!buffer || buffer->size() < used || buffer->size() > packed.size() + kMostTailPadding)
      return std::nullopt;
    std::copy_n(buffer->begin(), std::min(buffer->size(), packed.size()), packed.begin());
    return packed;
  }
  for (std::size_t i = 0; i < layout.size(); ++i) {
    if (!arguments[i]) return std::nullopt;
    std::memcpy(packed.data() + layout[i].offset, arguments[i], layout[i].bytes);
  }
  return packed;
}

}  // namespace longhaul::runtime
