#include "runtime/modules/host_code.h"

#include <algorithm>
#include <iterator>

#include "image/bytes.h"
#include "image/closed_libraries.h"
#include "image/cubin.h"
#include "image/fatbin.h"
#include "slicing/refusal_codes.h"

namespace longhaul::runtime {
namespace {

constexpr slicing::Reason kTwins = {
    slicing::codes::kAmbiguousName,
    "several of the program's files define a kernel of its name, with different code",
    "give it a name of its own, or link longhaul::protect too"};

// Returns the object's memory from `address` to the end of the segment that contains it, or else nothing.
std::string_view memory_from(const platform::LoadedObject& object, std::uint64_t address) {
  for (const std::string_view part : object.memory) {
    const std::uint64_t offset = address - reinterpret_cast<std::uintptr_t>(part.data());
    if (offset < part.size()) return part.substr(offset);
  }
  return {};
}

bool have_same_ptx(const image::Image& one, const image::Image& other, const image::Device& device) {
  const auto first = image::select_ptx(one, device);
  const auto second = image::select_ptx(other, device);
  if (!first || !second) return !first && !second;
  return first->text == second->text && first->options.text == second->options.text;
}

}  // namespace

std::vector<image::Image> registered_images(const platform::LoadedObject& object) {
  std::vector<image::Image> images;
  std::set<const char*> taken;
  const auto closed_library = image::closed_library_of_file(object.file_name);
  // Linked images are read first, so that the files they were linked from are not listed by themselves.
  for (const std::uint64_t version : {image::FatbinWrapper::kLinkedVersion, 1U}) {
    const std::uint64_t start = image::load<std::uint32_t>(image::kWrapperMagic.data()) | version << 32;
    for (const std::string_view part : object.pointers) {
      for (const char* place : platform::find_aligned(part, start)) {
        if (place + sizeof(image::FatbinWrapper) > part.data() + part.size()) continue;
        // Other data may start with the wrapper's magic number, so check that this points to a fatbin.
        const std::string_view fatbin = memory_from(object, image::load<image::FatbinWrapper>(place).fatbin);
        if (!fatbin.starts_with(image::kFatbinMagic) || !taken.insert(fatbin.data()).second) continue;
        auto image = image::image_at(place);
        if (!image) continue;
        for (const std::string_view file : image->prelink) taken.insert(file.data());
        image->closed_library = closed_library;
        images.push_back(std::move(*image));
      }
    }
  }
  return images;
}

std::optional<std::string_view> closed_library_loading(const void* image) {
  if (const auto holder = platform::file_name_at(image)) return image::closed_library_of_file(*holder);
  // Only the direct caller counts, because a closed library may call back the program, as TensorRT calls a
  // plug-in.
  const auto own = platform::file_name_at(reinterpret_cast<const void*>(&closed_library_loading));
  for (const void* address : platform::return_addresses()) {
    const auto caller = platform::file_name_at(address);
    if (caller && caller != own && caller->find("cudart") == std::string::npos)
      return image::closed_library_of_file(*caller);
  }
  return std::nullopt;
}

std::set<std::string> kernels_in(const image::Image& image, const image::Device& device) {
  if (const auto cubin = image::select_machine_code(image, device).and_then(image::read_cubin))
    return {cubin->kernels.begin(), cubin->kernels.end()};
  std::set<std::string> kernels;
  const auto ptx = image::select_ptx(image, device);
  const std::string_view text = ptx ? std::string_view(ptx->text) : "";
  constexpr std::string_view kEntry = ".entry ";
  for (std::size_t at = text.find(kEntry); at != std::string_view::npos; at = text.find(kEntry, at)) {
    at += kEntry.size();
    kernels.emplace(text.substr(at, text.find_first_of("( \t\r\n", at) - at));
  }
  return kernels;
}

slicing::OrRefusal<const HostFatbin*> choose_fatbin(std::vector<const HostFatbin*> candidates,
                                                    const std::string& kernel, const image::Device& device,
                                                    const HasKernel& has_kernel) {
  // Asking the driver for a kernel loads it, so ask only for kernels that tell two candidates apart.
  while (true) {
    const auto pair = std::ranges::adjacent_find(candidates, std::not_equal_to(), &HostFatbin::kernels);
    if (pair == candidates.end()) break;
    std::vector<std::string> telling;
    std::ranges::set_symmetric_difference(pair[0]->kernels, pair[1]->kernels, std::back_inserter(telling));
    const bool is_there = has_kernel(telling[0]);
    std::erase_if(candidates,
                  [&](const HostFatbin* one) { return one->kernels.contains(telling[0]) != is_there; });
  }
  if (candidates.empty())
    return kCodeNotFound.because("no file has it together with its module's other kernels");
  for (std::size_t i = 1; i < candidates.size(); ++i) {
    if (!have_same_ptx(candidates[0]->image, candidates[i]->image, device)) return kTwins.because(kernel);
  }
  return candidates[0];
}

const std::vector<HostFatbin>& HostCode::fatbins_of(const platform::LoadedObject& object,
                                                    const image::Device& device) {
  const std::pair key(object.memory.front().data(), device.sm);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  std::vector<HostFatbin> fatbins;
  for (const image::Image& image : registered_images(object))
    fatbins.push_back({image, kernels_in(image, device)});
  return known_[key] = std::move(fatbins);
}

slicing::OrRefusal<image::Image> HostCode::find(const void* host_function, const std::string& kernel,
                                                const image::Device& device, const HasKernel& has_kernel) {
  const auto object = platform::pin_object_at(host_function);
  if (!object) return kCodeNotFound.because(object.error().message);
  std::vector<const HostFatbin*> candidates;
  for (const HostFatbin& fatbin : fatbins_of(*object, device)) {
    if (fatbin.kernels.contains(kernel)) candidates.push_back(&fatbin);
  }
  return choose_fatbin(candidates, kernel, device, has_kernel).map([](const HostFatbin* one) {
    return one->image;
  });
}

const char* HostCode::find_name(const void* host_function, const image::Device& device,
                                const HasKernel& is_it) {
  const auto object = platform::pin_object_at(host_function);
  if (!object) return nullptr;
  for (const HostFatbin& fatbin : fatbins_of(*object, device)) {
    if (const auto found = std::ranges::find_if(fatbin.kernels, is_it); found != fatbin.kernels.end())
      return found->c_str();
  }
  return nullptr;
}

}  // namespace longhaul::runtime
