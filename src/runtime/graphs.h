// The kernels inside the program's executable graphs. They are not sliced, but they are reported.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/launch.h"

namespace longhaul::runtime {

// Any thread may use it.
class Graphs {
 public:
  // Only the function and the shape of each launch are kept.
  using Launches = std::shared_ptr<const std::vector<Launch>>;

  explicit Graphs(const driver::Driver& api) : api_(api) {}

  void record(CUgraphExec executable, CUgraph graph);
  void remove(CUgraphExec executable);
  // Null if it is not known.
  Launches launches_of(CUgraphExec executable);

 private:
  const driver::Driver& api_;
  std::mutex mutex_;
  std::map<CUgraphExec, Launches> executables_;
};

}  // namespace longhaul::runtime
