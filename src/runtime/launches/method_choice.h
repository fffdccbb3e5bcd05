// Chooses the cheapest method that keeps the contract for a launch, and makes and loads the code that it
// needs.
#pragma once

#include "runtime/launches/kernel_table.h"
#include "runtime/launches/route.h"

namespace longhaul::runtime {

// Returns why the launch cannot be sliced whatever its kernel is, or null.
const slicing::Reason* obstacle_to(const Launch& launch, const LaunchTerms& terms);

// It leaves Route::is_forbidden to the caller.
Route choose_method(Kernel& kernel, const Launch& launch, const LaunchTerms& terms);
// Does the same for a launch whose `earlier` route awaited a load. The result is never Method::Whole.
Route choose_method_again(Kernel& kernel, const Launch& launch, LaunchTerms terms, const Route& earlier);

}  // namespace longhaul::runtime
