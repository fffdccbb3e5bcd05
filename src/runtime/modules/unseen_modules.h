// The runtime of CUDA 11, which JetPack 5 has, loads its modules through no public call. It does ask for each
// kernel by name, and its fatbins lie in the program and its libraries, so a module can be recognised there.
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
  // `settings` outlives it.
  UnseenModules(const driver::Driver& api, const run_folder::Settings& settings)
      : api_(api), settings_(settings) {}

  // A copy of the fatbin that `module`, of the current context, was loaded from. It fails rather than guess.
  Result<image::Image> find(CUmodule module, const std::string& kernel);

 private:
  // From the executables and libraries that have some PTX, or from those that have none.
  void add_candidates(bool with_ptx, const std::string& kernel, const image::Device& device,
                      std::vector<HostFatbin>& candidates);

  const driver::Driver& api_;
  const run_folder::Settings& settings_;
  std::mutex mutex_;
  // By contents and architecture, since another library may be loaded at the same address.
  std::map<std::pair<ContentHash, std::uint32_t>, std::set<std::string>> kernels_;
};

}  // namespace longhaul::runtime
