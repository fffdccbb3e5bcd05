#include "run_folder/own_page.h"

#include <algorithm>
#include <array>

#include "platform/paths.h"
#include "platform/shared_file.h"
#include "run_folder/settings.h"

namespace longhaul::run_folder {
namespace {

// These are the errors after which, by cuda.h, the context cannot be used: uncorrectable ECC and NVLink
// errors, a contained error, an illegal address, a timeout, an assertion, faults of the stack and of
// instructions, a failed launch, leaked tensor memory, the end of an MPS client, and an external device's
// error.
constexpr std::array kLastingErrors = {214, 220, 226, 700, 702, 710, 714, 715,
                                       716, 717, 718, 719, 721, 810, 911};

RunPage* open_shared_page() {
  const RunPlace place = RunPlace::from_environment();
  if (place.folder.empty()) return nullptr;
  auto file = platform::SharedFile::open(platform::join_path(place.folder, kRunPageFile), sizeof(RunPage),
                                         place.page_alias);
  if (!file || static_cast<RunPage*>(file->data())->version != kPageVersion) return nullptr;
  static const auto* const kept = new platform::SharedFile(std::move(*file));
  return static_cast<RunPage*>(kept->data());
}

}  // namespace

RunPage& own_run_page() {
  static RunPage unshared;
  static RunPage* const shared = open_shared_page();
  return shared ? *shared : unshared;
}

bool is_lasting_error(int error) { return std::ranges::find(kLastingErrors, error) != kLastingErrors.end(); }

void note_device_error(int error) {
  RunPage& page = own_run_page();
  int none = 0;
  page.device_error.compare_exchange_strong(none, error);
}

}  // namespace longhaul::run_folder
