#include "image/image.h"

#include <cstring>

#include "image/bytes.h"
#include "image/elf.h"
#include "image/fatbin.h"

namespace longhaul::image {
namespace {

// No magic holds a NUL, so this never reads past the end of a short string.
bool points_to(const char* pointer, std::string_view magic) {
  return std::strncmp(pointer, magic.data(), magic.size()) == 0;
}

const char* as_pointer(std::uint64_t address) { return load<const char*>(&address); }

Result<std::string_view> fatbin_at(const char* pointer) {
  if (pointer != nullptr && points_to(pointer, kWrapperMagic))
    pointer = as_pointer(load<FatbinWrapper>(pointer).fatbin);
  if (pointer == nullptr) return fail("a fatbin's wrapper holds a null pointer");
  return measure_fatbin(pointer).map([&](std::uint64_t size) { return std::string_view(pointer, size); });
}

Result<Image> wrapped_image_at(const char* pointer) {
  const auto fatbin = fatbin_at(pointer);
  if (!fatbin) return tl::unexpected(fatbin.error());
  Image image{.format = Format::Fatbin, .bytes = *fatbin};
  const auto wrapper = load<FatbinWrapper>(pointer);
  if (wrapper.version != FatbinWrapper::kLinkedVersion || wrapper.prelink == 0) return image;

  std::uint64_t total = fatbin->size();
  for (const char* list = as_pointer(wrapper.prelink); load<const char*>(list) != nullptr;
       list += sizeof list) {
    const auto part = fatbin_at(load<const char*>(list));
    if (!part) return tl::unexpected(part.error());
    total += part->size();
    if (total > kMaxImageBytes || image.prelink.size() == kMaxPrelinkFatbins) {
      return fail("a linked image passes the limit of {} bytes or {} files", kMaxImageBytes,
                  kMaxPrelinkFatbins);
    }
    image.prelink.push_back(*part);
  }
  return image;
}

}  // namespace

Result<Image> image_at(const void* pointer) {
  if (pointer == nullptr) return fail("the image is a null pointer");
  const auto* start = static_cast<const char*>(pointer);
  if (points_to(start, kWrapperMagic)) return wrapped_image_at(start);
  if (points_to(start, kFatbinMagic)) {
    return fatbin_at(start).map([](std::string_view bytes) { return Image{Format::Fatbin, bytes}; });
  }
  if (points_to(start, kElfMagic)) {
    return measure_elf(start).map([&](std::uint64_t size) { return Image{Format::Cubin, {start, size}}; });
  }
  return image_in(start);
}

Result<Image> image_in(std::string_view bytes) {
  if (bytes.size() > kMaxImageBytes) {
    return fail("the image is {} bytes, over the limit of {}", bytes.size(), kMaxImageBytes);
  }
  if (bytes.starts_with(kFatbinMagic)) {
    return leading_fatbin(bytes).map([](std::string_view fatbin) { return Image{Format::Fatbin, fatbin}; });
  }
  if (bytes.starts_with(kElfMagic)) return Image{Format::Cubin, bytes};
  while (bytes.ends_with('\0')) bytes.remove_suffix(1);
  return Image{Format::Ptx, bytes};
}

Image copy_of(const Image& image) {
  // The driver wants fatbins and cubins aligned.
  const auto room_for = [](std::string_view part) { return part.size() / 16 * 16 + 16; };
  std::size_t total = room_for(image.bytes);
  for (const std::string_view part : image.prelink) total += room_for(part);

  auto storage = std::make_shared<std::string>(total, '\0');
  char* next = storage->data();
  const auto keep = [&](std::string_view part) {
    const std::string_view kept(next, part.copy(next, part.size()));
    next += room_for(part);
    return kept;
  };
  Image copy{.format = image.format,
             .bytes = keep(image.bytes),
             .storage = storage,
             .closed_library = image.closed_library};
  for (const std::string_view part : image.prelink) copy.prelink.push_back(keep(part));
  return copy;
}

}  // namespace longhaul::image
