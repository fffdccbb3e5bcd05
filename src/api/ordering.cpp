#include "api/ordering.h"

#include "runtime/hooks/installation.h"
#include "runtime/launches/launcher.h"

namespace longhaul::api {
namespace {

using runtime::hooks::HookSource;
using runtime::hooks::install_hooks;

bool install_hooks_for_jobs() {
  if (install_hooks() == HookSource::Library) runtime::Launcher::slice_only_library_jobs();
  return true;
}

[[maybe_unused]] const bool kHooksInstalled = install_hooks_for_jobs();

}  // namespace

Outcome<> check_ordering_is_possible() {
  if (install_hooks()) return {};
  return invalid(
      "CUDA's calls cannot be made to wait for a job, because {}. Load longhaul before the first CUDA call, "
      "or "
      "use `longhaul run`. Or launch the job as unordered, and wait for it before you use its results",
      install_hooks().error().message);
}

}  // namespace longhaul::api
