#include "runtime/launches/route.h"

#include <utility>

#include "runtime/slicers/threads/thread_slicer.h"

namespace longhaul::runtime {

run_folder::SlicingMethod Route::slicing_method() const {
  return method == Method::Blocks ? run_folder::SlicingMethod::Blocks : run_folder::SlicingMethod::Threads;
}

const std::vector<slicing::Parameter>& Route::parameters() const {
  return facts ? facts->parameters : manifest().parameters;
}

std::optional<SavedLaunch> Route::save(const Launch& launch) const {
  auto packed = facts ? launch.pack_arguments(facts->parameters, facts->parameter_bytes)
                      : launch.pack_arguments(manifest());
  if (!packed) return std::nullopt;
  return SavedLaunch(launch, parameters(), std::move(*packed));
}

std::unique_ptr<Slicer> Route::take_slicer(const Context& context, SavedLaunch& launch,
                                           BlockSlicer::Terms block_terms) {
  if (method == Method::Blocks)
    return std::make_unique<BlockSlicer>(context, std::move(blocks), launch, std::move(block_terms));
  return std::make_unique<ThreadSlicer>(context, std::move(threads), launch.packed());
}

}  // namespace longhaul::runtime
