// A CUDA image is what a program hands to cuModuleLoadData or cuLibraryLoadData: PTX text, a cubin, a fatbin,
// or the wrapper that nvcc puts around a fatbin. Bytes are held in std::string and std::string_view.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::image {

constexpr std::uint64_t kMaxImageBytes = std::uint64_t{4} << 30;
constexpr std::uint64_t kMaxDecompressedBytes = std::uint64_t{1} << 30;

enum class Format : std::uint8_t { Ptx, Cubin, Fatbin };

struct Image {
  Format format = Format::Ptx;
  std::string_view bytes;  // PTX text excludes its NUL.
  // The fatbins of the separately compiled (-rdc) files that `bytes` was linked from. Only they hold PTX.
  std::vector<std::string_view> prelink;
  // Set by copy_of(). Otherwise the views point into memory that the caller keeps alive.
  std::shared_ptr<const std::string> storage;
  // This names the closed library (closed_libraries.h) that holds or loaded the image, if one is known to.
  std::optional<std::string_view> closed_library;
};

// Sizes the image from its headers, and neither copies nor decompresses. Like the driver, it has to trust
// that the memory is as long as the headers say.
Result<Image> image_at(const void* pointer);

// Checks every bound. For a file given to cuModuleLoad; host_file.h reads executables and libraries.
Result<Image> image_in(std::string_view bytes);

// An image that owns its bytes, each view followed by a NUL.
Image copy_of(const Image& image);

}  // namespace longhaul::image
