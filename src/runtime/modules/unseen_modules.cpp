#include "runtime/modules/unseen_modules.h"

#include <algorithm>

#include "runtime/device/context.h"

namespace longhaul::runtime {
namespace {

// Only this many of a fatbin's kernels are checked, because asking the driver for one may load it.
constexpr int kMostKernelsChecked = 16;

bool may_have_ptx(const image::Image& image) {
  const auto entries = image::entries_of(image);
  return !image.prelink.empty() ||
         (entries && std::ranges::count(*entries, image::EntryKind::Ptx, &image::Entry::kind) > 0);
}

// Returns whether the kernel's name occurs in the object outside its fatbins, as it does in the host code
// that registers the kernel. The fatbins may be gigabytes, so they are not read.
bool names_kernel(const platform::LoadedObject& object, std::vector<image::Image> images,
                  const std::string& kernel) {
  const auto is_between = [&](const char* from, const char* to) {
    return from < to && platform::holds_text({from, to}, {kernel.c_str(), kernel.size() + 1});
  };
  std::ranges::sort(images, {}, [](const image::Image& image) { return image.bytes.data(); });
  for (const std::string_view part : object.memory) {
    const char* from = part.data();
    const char* end = from + part.size();
    for (const image::Image& image : images) {
      if (image.bytes.data() < from || image.bytes.data() >= end) continue;
      if (is_between(from, image.bytes.data())) return true;
      from = image.bytes.data() + image.bytes.size();
    }
    if (is_between(from, end)) return true;
  }
  return false;
}

}  // namespace

void UnseenModules::add_candidates(bool with_ptx, const std::string& kernel, const image::Device& device,
                                   std::vector<HostFatbin>& candidates) {
  platform::visit_loaded_objects([&](const platform::LoadedObject& object) {
    const std::vector<image::Image> images = registered_images(object);
    if (images.empty() || std::ranges::any_of(images, may_have_ptx) != with_ptx ||
        !names_kernel(object, images, kernel))
      return;
    for (const image::Image& image : images) {
      const std::pair key(hash_bytes(image.bytes), device.sm);
      auto known = kernels_.find(key);
      if (known == kernels_.end()) known = kernels_.emplace(key, kernels_in(image, device)).first;
      if (known->second.contains(kernel)) candidates.push_back({image::copy_of(image), known->second});
    }
  });
}

Result<image::Image> UnseenModules::find(CUmodule module, const std::string& kernel) {
  CUcontext current = nullptr;
  if (api_.cuCtxGetCurrent(&current) != CUDA_SUCCESS || !current) return fail("no context is current");
  const auto context = Context::inspect(api_, current, settings_);
  if (!context) return tl::unexpected(context.error());
  const image::Device& device = (*context)->target;

  std::vector<HostFatbin> fatbins;
  {
    const std::lock_guard lock(mutex_);
    add_candidates(true, kernel, device, fatbins);
    if (fatbins.empty()) return fail("no file with PTX defines it");
    add_candidates(false, kernel, device, fatbins);  // The true source may be a file that has no PTX.
  }
  const driver::ContextScope scope(api_, current);
  const auto has_kernel = [&](const std::string& name) {
    CUfunction unused = nullptr;
    return api_.cuModuleGetFunction(&unused, module, name.c_str()) != CUDA_ERROR_NOT_FOUND;
  };
  std::vector<const HostFatbin*> candidates;
  candidates.reserve(fatbins.size());
  for (const HostFatbin& fatbin : fatbins) candidates.push_back(&fatbin);
  const auto chosen = choose_fatbin(candidates, kernel, device, has_kernel);
  if (!chosen) return fail("{}", chosen.error().reason);

  // The module may come from none of these files, so check that it has the fatbin's other kernels too.
  int checked = 0;
  for (const std::string& name : (*chosen)->kernels) {
    if (++checked > kMostKernelsChecked) break;
    if (!has_kernel(name)) return fail("the file that defines it also has {}, which its module lacks", name);
  }
  return (*chosen)->image;
}

}  // namespace longhaul::runtime
