#include "store/origins.h"

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "base/log.h"
#include "image/cubin.h"
#include "image/front_end_cures.h"
#include "slicing/refusal_codes.h"
#include "store/cache.h"

namespace longhaul::store {
namespace {

struct UnsavedOrigins {
  std::mutex mutex;
  std::map<ContentHash, std::string> by_key;
};

// Never destroyed, since a kernel may be launched during exit.
UnsavedOrigins& unsaved_origins() {
  static auto* const origins = new UnsavedOrigins;
  return *origins;
}

Cache origin_cache() { return Cache::for_user("origins"); }

// Files pad a cubin, and CuPy drops its last zero.
ContentHash origin_key(std::string_view cubin) {
  cubin = cubin.substr(0, image::length_of_elf(cubin));
  return hash_parts({"origin 1", cubin.substr(0, cubin.find_last_not_of('\0') + 1)});
}

}  // namespace

void record_origin(std::string_view cubin, const image::Origin& origin) {
  if (origin.obstacle && !find_origin(cubin).value_or(origin).obstacle) return;
  const ContentHash key = origin_key(cubin);
  std::string bytes = image::serialise(origin);
  log_debug(
      "cubin {} of {} bytes: {}", key.hex(), cubin.size(),
      origin.obstacle ? origin.obstacle->reason : fmt::format("recorded the PTX, {} bytes", bytes.size()));
  const auto stored = origin_cache().put(key, bytes);
  if (stored) return;
  log_debug("{}", stored.error().message);
  const std::lock_guard lock(unsaved_origins().mutex);
  unsaved_origins().by_key[key] = std::move(bytes);
}

std::optional<image::Origin> find_origin(std::string_view cubin) {
  const ContentHash key = origin_key(cubin);
  if (const auto bytes = origin_cache().get(key)) return image::parse_origin(*bytes);
  const std::lock_guard lock(unsaved_origins().mutex);
  const auto found = unsaved_origins().by_key.find(key);
  return found == unsaved_origins().by_key.end() ? std::nullopt : image::parse_origin(found->second);
}

tl::expected<image::SelectedPtx, image::NoPtx> find_ptx(const image::Image& image,
                                                        const image::Device& device) {
  const bool is_cubin = image.format == image::Format::Cubin;
  if (const auto origin = is_cubin ? find_origin(image.bytes) : std::nullopt)
    return image::select_ptx(*origin, device);
  auto selected = image::select_ptx(image, device);
  if (selected || selected.error().missing_target.empty()) return selected;
  image::NoPtx& why = selected.error();
  if (is_cubin && why.code == slicing::codes::kNoPtx) {
    log_debug("cubin {} of {} bytes has no recorded origin", origin_key(image.bytes).hex(),
              image.bytes.size());
    why.cure = image::bare_cubin_cure();
  } else {
    why.cure = image::loaded_fatbin_cure(why.missing_target);
  }
  return selected;
}

}  // namespace longhaul::store
