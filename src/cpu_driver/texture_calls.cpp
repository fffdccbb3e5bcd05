#include <algorithm>
#include <map>

#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"

namespace longhaul::cpu_driver {
namespace {

using interpreter::Texture;

struct TexelFormat {
  CUarray_format format;
  Texture::Channel channel;
  std::uint32_t bytes;
};

constexpr TexelFormat kTexelFormats[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, Texture::Channel::Unsigned, 1},
    {CU_AD_FORMAT_UNSIGNED_INT16, Texture::Channel::Unsigned, 2},
    {CU_AD_FORMAT_UNSIGNED_INT32, Texture::Channel::Unsigned, 4},
    {CU_AD_FORMAT_SIGNED_INT8, Texture::Channel::Signed, 1},
    {CU_AD_FORMAT_SIGNED_INT16, Texture::Channel::Signed, 2},
    {CU_AD_FORMAT_SIGNED_INT32, Texture::Channel::Signed, 4},
    {CU_AD_FORMAT_HALF, Texture::Channel::Float, 2},
    {CU_AD_FORMAT_FLOAT, Texture::Channel::Float, 4},
};

// The driver's lock guards it. An entry counts only while its texture object exists.
std::map<CUtexObject, CUDA_RESOURCE_DESC>& texture_resources() {
  static auto* const resources = new std::map<CUtexObject, CUDA_RESOURCE_DESC>;
  return *resources;
}

Texture texture_at(CUdeviceptr data, CUarray_format format, unsigned channels) {
  const TexelFormat* texel = std::ranges::find(kTexelFormats, format, &TexelFormat::format);
  if (texel == std::end(kTexelFormats))
    unsupported(fmt::format("texture format {:#x}", static_cast<int>(format)));
  require(data % kTextureAlignment == 0 && (channels == 1 || channels == 2 || channels == 4));
  return {.data = data, .channel = texel->channel, .channel_bytes = texel->bytes, .channels = channels};
}

Texture texture_over(const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& linear = resource.res.linear;
    Texture texture = texture_at(linear.devPtr, linear.format, linear.numChannels);
    texture.width = linear.sizeInBytes / texture.channel_bytes / texture.channels;
    texture.pitch = linear.sizeInBytes;
    texture.linear_memory = true;
    return texture;
  }
  if (resource.resType != CU_RESOURCE_TYPE_PITCH2D) unsupported("CUDA arrays");
  const auto& pitched = resource.res.pitch2D;
  require(pitched.pitchInBytes % kTexturePitchAlignment == 0);
  Texture texture = texture_at(pitched.devPtr, pitched.format, pitched.numChannels);
  texture.width = pitched.width;
  texture.height = pitched.height;
  texture.pitch = pitched.pitchInBytes;
  return texture;
}

void set_sampling(Texture& texture, const CUDA_TEXTURE_DESC& sampling) {
  if ((sampling.flags & CU_TRSF_SRGB) != 0) unsupported("sRGB textures");
  texture.read_as_normalized_float = texture.channel != Texture::Channel::Float &&
                                     texture.channel_bytes < 4 &&
                                     (sampling.flags & CU_TRSF_READ_AS_INTEGER) == 0;
  if (texture.linear_memory) return;
  texture.normalized_coordinates = (sampling.flags & CU_TRSF_NORMALIZED_COORDINATES) != 0;
  texture.linear_filter = sampling.filterMode == CU_TR_FILTER_MODE_LINEAR;
  for (std::size_t axis = 0; axis < texture.edges.size(); ++axis) {
    const CUaddress_mode mode = sampling.addressMode[axis];
    require(mode <= CU_TR_ADDRESS_MODE_BORDER);
    // Wrapping and mirroring need normalised coordinates, and otherwise clamp.
    const bool applies = texture.normalized_coordinates || mode == CU_TR_ADDRESS_MODE_BORDER;
    texture.edges[axis] = applies ? static_cast<Texture::Edge>(mode) : Texture::Edge::Clamp;
  }
  std::ranges::copy(sampling.borderColor, texture.border.begin());
}

}  // namespace

CUresult api::cuTexObjectCreate(CUtexObject* object, const CUDA_RESOURCE_DESC* resource,
                                const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  const std::shared_ptr<Context> context = usable_context();
  require(object != nullptr && resource != nullptr && sampling != nullptr);
  Texture texture = texture_over(*resource);
  require(view == nullptr);  // Only arrays have views.
  set_sampling(texture, *sampling);
  const Result<std::uint64_t> handle = the_driver().device().create_texture(texture);
  require(handle.has_value());
  the_driver().texture_contexts[*handle] = context->id;
  texture_resources()[*handle] = *resource;
  return answer(object, *handle);
}

CUresult api::cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUtexObject object) {
  usable_context();
  require(the_driver().texture_contexts.contains(object));
  return answer(resource, texture_resources().at(object));
}

CUresult api::cuTexObjectDestroy(CUtexObject object) {
  usable_context();
  if (object == 0) return CUDA_SUCCESS;
  require(the_driver().texture_contexts.erase(object) == 1);
  texture_resources().erase(object);
  the_driver().device().destroy_texture(object);
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
