#include <algorithm>

#include "cpu_cudart/driver_link.h"

namespace longhaul::cpu_cudart {
namespace {

struct ChannelFormat {
  cudaChannelFormatKind kind;
  int bits;
  CUarray_format format;
};

constexpr ChannelFormat kChannelFormats[] = {
    {cudaChannelFormatKindUnsigned, 8, CU_AD_FORMAT_UNSIGNED_INT8},
    {cudaChannelFormatKindUnsigned, 16, CU_AD_FORMAT_UNSIGNED_INT16},
    {cudaChannelFormatKindUnsigned, 32, CU_AD_FORMAT_UNSIGNED_INT32},
    {cudaChannelFormatKindSigned, 8, CU_AD_FORMAT_SIGNED_INT8},
    {cudaChannelFormatKindSigned, 16, CU_AD_FORMAT_SIGNED_INT16},
    {cudaChannelFormatKindSigned, 32, CU_AD_FORMAT_SIGNED_INT32},
    {cudaChannelFormatKindFloat, 16, CU_AD_FORMAT_HALF},
    {cudaChannelFormatKindFloat, 32, CU_AD_FORMAT_FLOAT},
};

CUarray_format driver_format(const cudaChannelFormatDesc& texel) {
  for (const ChannelFormat& known : kChannelFormats) {
    if (known.kind == texel.f && known.bits == texel.x) return known.format;
  }
  throw Failure{cudaErrorInvalidChannelDescriptor};
}

unsigned channel_count(const cudaChannelFormatDesc& texel) {
  if (texel.y == 0 && texel.z == 0 && texel.w == 0) return 1;
  if (texel.y == texel.x && texel.z == 0 && texel.w == 0) return 2;
  require(texel.y == texel.x && texel.z == texel.x && texel.w == texel.x, cudaErrorInvalidChannelDescriptor);
  return 4;
}

CUDA_RESOURCE_DESC driver_resource(const cudaResourceDesc& resource) {
  CUDA_RESOURCE_DESC result = {.resType = static_cast<CUresourcetype>(resource.resType)};
  if (resource.resType == cudaResourceTypeLinear) {
    const auto& linear = resource.res.linear;
    result.res.linear = {device_address(linear.devPtr), driver_format(linear.desc),
                         channel_count(linear.desc), linear.sizeInBytes};
  } else if (resource.resType == cudaResourceTypePitch2D) {
    const auto& pitched = resource.res.pitch2D;
    result.res.pitch2D = {device_address(pitched.devPtr),
                          driver_format(pitched.desc),
                          channel_count(pitched.desc),
                          pitched.width,
                          pitched.height,
                          pitched.pitchInBytes};
  } else {
    unsupported("CUDA arrays");
  }
  return result;
}

CUDA_TEXTURE_DESC driver_sampling(const cudaTextureDesc& sampling, const cudaChannelFormatDesc& texel) {
  const bool integer = texel.f != cudaChannelFormatKindFloat;
  const bool as_integer = integer && sampling.readMode == cudaReadModeElementType;
  require(!as_integer || sampling.filterMode == cudaFilterModePoint, cudaErrorInvalidFilterSetting);
  require(!integer || as_integer || texel.x <= 16, cudaErrorInvalidNormSetting);
  CUDA_TEXTURE_DESC result = {.filterMode = static_cast<CUfilter_mode>(sampling.filterMode)};
  std::ranges::transform(sampling.addressMode, result.addressMode,
                         [](cudaTextureAddressMode mode) { return static_cast<CUaddress_mode>(mode); });
  std::ranges::copy(sampling.borderColor, result.borderColor);
  if (as_integer) result.flags |= CU_TRSF_READ_AS_INTEGER;
  if (sampling.normalizedCoords != 0) result.flags |= CU_TRSF_NORMALIZED_COORDINATES;
  if (sampling.sRGB != 0) result.flags |= CU_TRSF_SRGB;
  return result;
}

}  // namespace

LONGHAUL_EXPORTED cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                                              cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t api::cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* resource,
                                         const cudaTextureDesc* sampling, const cudaResourceViewDesc* view) {
  require(resource != nullptr && sampling != nullptr);
  const CUDA_RESOURCE_DESC memory = driver_resource(*resource);
  require(view == nullptr);  // Only arrays have views.
  const bool linear = resource->resType == cudaResourceTypeLinear;
  const CUDA_TEXTURE_DESC reading =
      driver_sampling(*sampling, linear ? resource->res.linear.desc : resource->res.pitch2D.desc);
  return IN_CONTEXT(cuTexObjectCreate, texture, &memory, &reading, nullptr);
}

cudaError_t api::cudaDestroyTextureObject(cudaTextureObject_t texture) {
  return IN_CONTEXT(cuTexObjectDestroy, texture);
}

}  // namespace longhaul::cpu_cudart
