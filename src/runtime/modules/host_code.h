// Finds a kernel's fatbin in the program's own memory, for a process in which no hook saw it being loaded.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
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

// Whether the module that the driver has loaded holds a kernel of this name.
using HasKernel = std::function<bool(const std::string&)>;

// Those that the program registers with CUDA.
std::vector<image::Image> registered_images(const platform::LoadedObject& object);
std::set<std::string> kernels_in(const image::Image& image, const image::Device& device);

// Among those that define `kernel`. Files may define different kernels of one name, so it refuses unless the
// module's other kernels tell them apart, or their code is the same.
slicing::OrRefusal<const HostFatbin*> choose_fatbin(std::vector<const HostFatbin*> candidates,
                                                    const std::string& kernel, const image::Device& device,
                                                    const HasKernel& has_kernel);

class HostCode {
 public:
  // The image lasts until the process ends.
  slicing::OrRefusal<image::Image> find(const void* host_function, const std::string& kernel,
                                        const image::Device& device, const HasKernel& has_kernel);
  // The kernel, among those of the file that holds `host_function`, for which `is_it` holds. Null if none.
  const char* find_name(const void* host_function, const image::Device& device, const HasKernel& is_it);

 private:
  const std::vector<HostFatbin>& fatbins_of(const platform::LoadedObject& object,
                                            const image::Device& device);

  // By object and architecture.
  std::map<std::pair<const char*, std::uint32_t>, std::vector<HostFatbin>> known_;
};

constexpr slicing::Reason kCodeNotFound = {slicing::codes::kUnseenModule,
                                           "its code cannot be found in the program",
                                           "link longhaul::protect too, which sees the code being loaded"};

}  // namespace longhaul::runtime
