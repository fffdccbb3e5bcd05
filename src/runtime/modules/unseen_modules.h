// Finds the code of modules whose load no hook saw.
//
// The runtime of CUDA 11, which JetPack 5 has, loads its modules through no public call. But it does ask for
// each kernel by name, and its fatbins lie in the program and its libraries, where they can be recognised.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/hash.h"
#include "driver/driver.h"
#include "run_folder/settings.h"
#include "runtime/modules/host_code.h"

namespace longhaul::runtime {

// Any thread may use it.
class UnseenModules {
 public:
  // `settings` must outlive this object.
  UnseenModules(const driver::Driver& api, const run_folder::Settings& settings)
      : api_(api), settings_(settings) {}

  // Returns a copy of the fatbin that `module`, of the current context, was loaded from. If in doubt, it
  // fails.
  Result<image::Image> find(CUmodule module, const std::string& kernel);

 private:
  // Adds the fatbins that define `kernel`. It searches the executables and libraries that contain PTX if
  // `with_ptx` is set, and the others if not.
  void add_candidates(bool with_ptx, const std::string& kernel, const image::Device& device,
                      std::vector<HostFatbin>& candidates);

  const driver::Driver& api_;
  const run_folder::Settings& settings_;
  std::mutex mutex_;
  // These are the names of each fatbin's kernels. The key is its hash and the GPU's architecture, and not its
  // address, because another library may later be loaded there.
  std::map<std::pair<ContentHash, std::uint32_t>, std::set<std::string>> kernels_;
};

}  // namespace longhaul::runtime
