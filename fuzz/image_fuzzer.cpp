// No file may crash the readers. image_at() is left out, since it has to trust its pointer.
#include <cstdint>

#include "image/host_file.h"
#include "image/selection.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace image = longhaul::image;
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  image::runtime_linkage(file);
  for (const image::Image& found : image::find_images(file).value_or(std::vector<image::Image>())) {
    static_cast<void>(image::select_newest_ptx(found));
    static_cast<void>(image::select_ptx(image::copy_of(found), {.sm = 90, .runs_cubins = false}));
  }
  return 0;
}
