// A launch that has copied its arguments, so that it can be made later.
#pragma once

#include <memory>
#include <vector>

#include "runtime/kernels/kernel.h"
#include "runtime/launches/unsliced_watch.h"
#include "runtime/ordering/operation.h"

namespace longhaul::runtime {

class SavedLaunch {
 public:
  // `packed` is what launch.pack_arguments(layout) gave. `layout` must outlive it.
  SavedLaunch(const Launch& launch, const std::vector<slicing::Parameter>& layout,
              std::vector<std::byte> packed);

  const Launch& shape() const { return shape_; }
  const std::vector<std::byte>& packed() const { return packed_; }
  // Launches the original kernel.
  CUresult launch(const driver::Driver& api, CUstream stream);

 private:
  Launch shape_;
  std::vector<CUlaunchAttribute> attributes_;
  const std::vector<slicing::Parameter>* layout_;
  std::vector<std::byte> packed_;
};

// What launches need from the runtime.
struct LaunchServices {
  const Settings& settings;
  Supervision& supervision;
  UnslicedWatch& watch;
  std::mutex& attributes;  // Held while a kernel's attribute is set.
  // For a kernel that turns out not to be sliced under --strict. Returns the error for the program.
  std::function<CUresult(const Tally&)> refuse;
  JobOwner* owner = nullptr;

  // For one job that was launched through the library.
  LaunchServices of_owner(JobOwner& job, const Settings& own, decltype(refuse) refuse_own) const {
    return {own, supervision, watch, attributes, std::move(refuse_own), &job};
  }
};

std::unique_ptr<Operation> unsliced_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                           Tally& tally, SavedLaunch launch);

// If the job cannot start, the original is launched and counted with the reason.
std::unique_ptr<Operation> sliced_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                         Kernel::Route route, SavedLaunch launch);

}  // namespace longhaul::runtime
