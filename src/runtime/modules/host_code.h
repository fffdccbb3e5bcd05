// Finds a kernel's fatbin in the program's own memory, for a process in which no hook saw it being loaded.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "image/selection.h"
#include "platform/loaded_object.h"
#include "slicing/reasons.h"
#include "slicing/refusal_codes.h"

namespace longhaul::runtime {

struct HostFatbin {
  image::Image image;
  std::set<std::string> kernels;
};

// Returns whether the module that the driver has loaded contains a kernel of this name.
using HasKernel = std::function<bool(const std::string&)>;

// Returns the fatbins that an executable or a shared library registers with the CUDA runtime.
std::vector<image::Image> registered_images(const platform::LoadedObject& object);

// Call this inside the program's call that loads `image`, which is null if it loads a file. It returns the
// closed library that holds the image. For an image that was unpacked or generated, it returns the closed
// library that made the call.
std::optional<std::string_view> closed_library_loading(const void* image);

std::set<std::string> kernels_in(const image::Image& image, const image::Device& device);

// Chooses which of the fatbins that define `kernel` a module was loaded from. Two files may define different
// kernels of one name. So this refuses unless the module's other kernels tell the candidates apart, or the
// candidates have the same PTX.
slicing::OrRefusal<const HostFatbin*> choose_fatbin(std::vector<const HostFatbin*> candidates,
                                                    const std::string& kernel, const image::Device& device,
                                                    const HasKernel& has_kernel);

// Finds fatbins from the address of a kernel's host-side function. One thread at a time may use it.
class HostCode {
 public:
  // Returns the fatbin that defines `kernel`. It stays valid until the process ends.
  slicing::OrRefusal<image::Image> find(const void* host_function, const std::string& kernel,
                                        const image::Device& device, const HasKernel& has_kernel);
  // Returns the name of the first kernel that `is_it` accepts, among those of the executable or library that
  // contains `host_function`. Returns null if there is none.
  const char* find_name(const void* host_function, const image::Device& device, const HasKernel& is_it);

 private:
  const std::vector<HostFatbin>& fatbins_of(const platform::LoadedObject& object,
                                            const image::Device& device);

  // The key is the address of an executable or a library, and the GPU's architecture.
  std::map<std::pair<const char*, std::uint32_t>, std::vector<HostFatbin>> known_;
};

constexpr slicing::Reason kCodeNotFound = {slicing::codes::kUnseenModule,
                                           "its code cannot be found in the program",
                                           "link longhaul::protect too, which sees the code being loaded"};

}  // namespace longhaul::runtime
