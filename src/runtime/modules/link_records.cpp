#include "runtime/modules/link_records.h"

#include <algorithm>
#include <utility>

#include "image/archive.h"
#include "image/cubin.h"
#include "image/host_file.h"
#include "runtime/modules/compiler_options.h"
#include "slicing/refusal_codes.h"
#include "store/origins.h"

namespace longhaul::runtime {
namespace {

using LinkedImages = Result<std::vector<image::Image>>;

// A static library is left out of the recovered PTX. It overrides no other definition, and the rewriter
// refuses a kernel that calls into one.
bool is_library(const LinkInput& input) {
  return input.bytes && input.bytes->starts_with(image::kArchiveMagic);
}

// Returns the images in one input, or an empty list for LTO-IR. The format is told from the bytes and not
// from the declared type, because CuPy declares cubins as PTX.
LinkedImages images_in_input(const LinkInput& input) {
  if (!input.bytes) return tl::unexpected(input.bytes.error());
  // The string's terminator is included, because CuPy's cubins lack their last zero byte.
  auto images = image::find_images({input.bytes->c_str(), input.bytes->size() + 1});
  if (images && images->size() == 1 && images->front().format == image::Format::Ptx) {
    images->front().bytes = std::string_view(*input.bytes).substr(0, input.bytes->find(char{0}));
  }
  return images;
}

image::Origin origin_of_image(const image::Image& input, const std::string& options,
                              const image::Device& device) {
  if (input.format == image::Format::Cubin) {
    if (auto origin = store::find_origin(input.bytes)) return std::move(*origin);
  }
  // An origin outlasts this run, so it must not depend on what this run allows.
  image::Device exact = device;
  exact.allowed = {};
  auto selected = image::select_ptx(input, exact);
  if (!selected) return {.obstacle = selected.error()};
  const bool compiled_now = !image::select_machine_code(input, device);
  return {{{std::move(selected->text), selected->options.text + (compiled_now ? " " + options : "")}}};
}

bool is_compiled_by_optimiser(const image::Image& input) {
  const auto entries = image::entries_of(input);
  const auto is_lto_ir = [](const image::Entry& entry) { return entry.kind == image::EntryKind::LtoIr; };
  return input.format == image::Format::Ptx || (entries && std::ranges::any_of(*entries, is_lto_ir));
}

image::Origin not_recoverable(std::string_view why, std::string_view cure) {
  return {.obstacle = image::NoPtx{slicing::codes::kLinkTimeOptimised,
                                   fmt::format("it was optimised at link time, {}", why), std::string(cure)}};
}

}  // namespace

LinkRecords& LinkRecords::instance() {
  static auto* const links = new LinkRecords;
  return *links;
}

void LinkRecords::begin(const void* handle, std::vector<std::string> options) {
  const std::lock_guard lock(mutex_);
  links_[handle] = {.options = std::move(options)};
}

void LinkRecords::add(const void* handle, LinkInput input) {
  const std::lock_guard lock(mutex_);
  if (const auto found = links_.find(handle); found != links_.end()) {
    found->second.inputs.push_back(std::move(input));
  }
}

std::optional<LinkRecord> LinkRecords::take(const void* handle) {
  const std::lock_guard lock(mutex_);
  auto node = links_.extract(handle);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

// Every input must have PTX, because an input without it could override a weak definition in the others.
image::Origin origin_of_inputs(const LinkRecord& link, std::string_view cubin) {
  const auto output = image::read_cubin(cubin);
  if (!output) return {.obstacle = image::NoPtx::unreadable(output.error())};
  image::Origin origin = {.relocatable = true};
  for (const LinkInput& input : link.inputs) {
    if (is_library(input)) continue;
    const LinkedImages images = images_in_input(input);
    if (!images) return {.obstacle = image::NoPtx::unreadable(images.error())};
    if (images->empty()) {
      return {.obstacle = image::NoPtx{slicing::codes::kNoPtx,
                                       "it was linked from a kind of input that longhaul cannot read",
                                       "link it from PTX, or from LTO-IR with nvJitLink"}};
    }
    const std::string options = assembler_options_for(link.options) + " " + input.assembler_options;
    for (const image::Image& image : *images) {
      image::Origin part = origin_of_image(image, options, {.sm = output->sm});
      if (part.obstacle) return part;
      origin.files.insert(origin.files.end(), part.files.begin(), part.files.end());
    }
  }
  return origin;
}

image::Origin origin_of_optimised(const LinkRecord& link, std::string_view cubin,
                                  const Result<std::string>& twin) {
  for (const LinkInput& input : link.inputs) {
    if (is_library(input)) continue;
    const LinkedImages images = images_in_input(input);
    if (!images) return {.obstacle = image::NoPtx::unreadable(images.error())};
    if (!std::ranges::all_of(*images, is_compiled_by_optimiser)) {
      return not_recoverable("together with machine code", "give the linker only LTO-IR and PTX");
    }
  }
  constexpr std::string_view kLinkPlainly =
      "link it without -lto; in Numba, give cuda.jit a signature and lto=False";
  if (!twin) return not_recoverable("and " + twin.error().message, kLinkPlainly);
  if (!image::has_same_code(cubin, *twin)) {
    return not_recoverable("and linking it again to get its PTX gave other code", kLinkPlainly);
  }
  image::EmbeddedPtx embedded = image::embedded_ptx(*twin);
  if (embedded.files.empty()) return not_recoverable("and the linker shows no PTX", kLinkPlainly);
  image::Origin origin = {.relocatable = embedded.linked};
  for (std::string& text : embedded.files) {
    origin.files.push_back({std::move(text), assembler_options_for(link.options)});
  }
  return origin;
}

}  // namespace longhaul::runtime
