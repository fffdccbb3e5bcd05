#include "runtime/launches/route.h"

#include <utility>

#include "runtime/slicers/threads/thread_slicer.h"

namespace longhaul::runtime {

const std::vector<slicing::Parameter>& Route::parameters() const { return manifest().parameters; }

std::optional<SavedLaunch> Route::save(const Launch& launch) const {
  auto packed = launch.pack_arguments(manifest());
  if (!packed) return std::nullopt;
  return SavedLaunch(launch, parameters(), std::move(*packed));
}

std::unique_ptr<Slicer> Route::take_slicer(const Context& context, const SavedLaunch& launch) {
  return std::make_unique<ThreadSlicer>(context, std::move(threads), launch.packed());
}

}  // namespace longhaul::runtime
