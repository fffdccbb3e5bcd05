#include "runtime/launch.h"

#include <algorithm>
#include <cstring>

namespace longhaul::runtime {
namespace {

// By number, since the oldest headers that longhaul builds with lack them.
constexpr int kPreferredClusterAttribute = 11;
constexpr int kLaunchCompletionEventAttribute = 12;
constexpr int kCarveoutAttribute = 14;
constexpr int kNvlinkSchedulingAttribute = 16;

// A buffer that is a C struct may end in padding.
constexpr std::size_t kMostTailPadding = 15;

const Reason* obstacle_in(const CUlaunchAttribute& attribute) {
  switch (static_cast<int>(attribute.id)) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case kCarveoutAttribute:
    case kNvlinkSchedulingAttribute:
      return nullptr;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
    case kPreferredClusterAttribute:
      return &reasons::kCluster;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      return attribute.value.programmaticStreamSerializationAllowed ? &reasons::kProgrammatic : nullptr;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
    case kLaunchCompletionEventAttribute:
      return &reasons::kProgrammatic;
    default:
      return &reasons::kLaunchAttribute;
  }
}

// Empty if `extra` holds anything but a buffer and its size.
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

void Launch::take_attributes(std::span<const CUlaunchAttribute> attributes) {
  for (const CUlaunchAttribute& attribute : attributes) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) cooperative = attribute.value.cooperative != 0;
    if (!obstacle) obstacle = obstacle_in(attribute);
  }
}

std::optional<std::vector<std::byte>> Launch::pack_arguments(const rewrite::Manifest& manifest) const {
  std::vector<std::byte> packed(manifest.parameter_bytes);
  if (manifest.parameters.empty()) return packed;
  if ((arguments == nullptr) == (extra == nullptr)) return std::nullopt;

  if (extra) {
    if (manifest.has_over_aligned_parameter) return std::nullopt;
    const auto buffer = buffer_in(extra);
    const rewrite::Parameter& last = manifest.parameters.back();
    if (!buffer || buffer->size() < last.offset + last.bytes ||
        buffer->size() > packed.size() + kMostTailPadding) {
      return std::nullopt;
    }
    std::copy_n(buffer->begin(), std::min(buffer->size(), packed.size()), packed.begin());
    return packed;
  }
  for (std::size_t i = 0; i < manifest.parameters.size(); ++i) {
    if (!arguments[i]) return std::nullopt;
    std::memcpy(packed.data() + manifest.parameters[i].offset, arguments[i], manifest.parameters[i].bytes);
  }
  return packed;
}

}  // namespace longhaul::runtime
