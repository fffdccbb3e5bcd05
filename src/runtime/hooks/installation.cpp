#include "runtime/hooks/installation.h"

#include <string>

#include "driver/cuda_api.h"
#include "driver/library_names.h"
#include "platform/paths.h"
#include "platform/shared_library.h"
#include "runtime/interface.h"

namespace longhaul::runtime::hooks {
namespace {

using platform::SharedLibrary;

bool driver_has_started() {
  const auto library = SharedLibrary::find_loaded(driver::kDriverLibrary);
  auto* get_count = library ? library->function<decltype(cuDeviceGetCount)>("cuDeviceGetCount") : nullptr;
  int count = 0;
  return get_count && get_count(&count) == CUDA_SUCCESS;
}

Result<SharedLibrary> load_interposer() {
  return platform::own_module_path().and_then([](const std::string& path) {
    return SharedLibrary::load(platform::join_path(platform::parent_path(path), LONGHAUL_INTERPOSER_LIBRARY));
  });
}

Result<HookSource> attach_interposer() {
  constexpr const char* kTooLate = "the program had started CUDA before it loaded longhaul";
  const auto present = SharedLibrary::find_loaded(LONGHAUL_INTERPOSER_LIBRARY);
  if (!present && driver_has_started()) return fail("{}", kTooLate);
  const Result<SharedLibrary> interposer = present ? *present : load_interposer();
  if (!interposer) return tl::unexpected(interposer.error());

  // On Windows the interposer has no such function, and attaches itself as it is loaded.
  auto* attach = interposer->function<decltype(longhaul_attach)>(LONGHAUL_ATTACH_ENTRY);
  if (attach && attach() == LONGHAUL_TOO_LATE) return fail("{}", kTooLate);
  return present ? HookSource::Program : HookSource::Library;
}

}  // namespace

const Result<HookSource>& install_hooks() {
  // It is never destroyed, because programs launch from their own static destructors.
  static const auto* const source = new Result<HookSource>(attach_interposer());
  return *source;
}

}  // namespace longhaul::runtime::hooks
