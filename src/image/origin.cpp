#include "image/origin.h"

#include <algorithm>
#include <utility>

#include "image/linked_ptx.h"
#include "slicing/refusal_codes.h"

namespace longhaul::image {
namespace {

// The first field. Each field ends in a NUL.
constexpr std::string_view kWholeTag = "whole";              // Then PTX and options, for each file.
constexpr std::string_view kRelocatableTag = "relocatable";  // Likewise.
constexpr std::string_view kObstacleTag = "obstacle";        // Then code, reason and cure.

}  // namespace

std::string serialise(const Origin& origin) {
  std::string bytes;
  const auto add = [&](std::initializer_list<std::string_view> fields) {
    for (const std::string_view field : fields)
      bytes.append(field.substr(0, field.find('\0'))).push_back('\0');
  };
  if (origin.obstacle) {
    add({kObstacleTag, origin.obstacle->code, origin.obstacle->reason, origin.obstacle->cure});
    return bytes;
  }
  add({origin.relocatable ? kRelocatableTag : kWholeTag});
  for (const Origin::File& file : origin.files) add({file.ptx, file.options});
  return bytes;
}

std::optional<Origin> parse_origin(std::string_view bytes) {
  if (!bytes.ends_with('\0')) return std::nullopt;
  std::vector<std::string> fields;
  for (; !bytes.empty(); bytes.remove_prefix(fields.back().size() + 1)) {
    fields.emplace_back(bytes.substr(0, bytes.find('\0')));
  }
  if (fields[0] == kObstacleTag && fields.size() == 4) {
    return Origin{.obstacle = NoPtx{fields[1], fields[2], fields[3]}};
  }
  Origin origin = {.relocatable = fields[0] == kRelocatableTag};
  if ((!origin.relocatable && fields[0] != kWholeTag) || fields.size() % 2 == 0) return std::nullopt;
  for (std::size_t i = 1; i < fields.size(); i += 2) {
    origin.files.push_back({std::move(fields[i]), std::move(fields[i + 1])});
  }
  return origin;
}

tl::expected<SelectedPtx, NoPtx> select_ptx(const Origin& origin, const Device& device) {
  if (origin.obstacle) return tl::unexpected(*origin.obstacle);
  if (origin.files.empty()) {
    return tl::unexpected(
        NoPtx{slicing::codes::kNoPtx, "it was linked from libraries only", "link it from PTX or LTO-IR"});
  }
  std::vector<SelectedPtx> files;
  for (const Origin::File& file : origin.files) {
    auto selected = select_assembled_ptx(file.ptx, file.options, device);
    if (!selected) return selected;
    selected->linked = origin.relocatable;
    files.push_back(std::move(*selected));
  }
  if (files.size() == 1) return std::move(files[0]);

  auto linked = link_ptx(files, {});
  if (!linked) return tl::unexpected(NoPtx::unreadable(linked.error()));
  const auto differs = [&](const SelectedPtx& file) { return file.options.text != files[0].options.text; };
  if (std::none_of(files.begin(), files.end(), differs)) linked->options = files[0].options;
  return std::move(*linked);
}

}  // namespace longhaul::image
