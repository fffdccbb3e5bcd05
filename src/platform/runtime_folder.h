// Where one user's longhaul processes find each other.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace longhaul::platform {

// Returns where the folder may be, best first: longhaul-UID in $LONGHAUL_RUNTIME_DIR if that is set, and
// otherwise in $XDG_RUNTIME_DIR, /tmp, $TMPDIR and /dev/shm. A logout removes $XDG_RUNTIME_DIR, so
// `must_outlast_login` leaves it out. On Windows the usual place is %LOCALAPPDATA%\longhaul\runs.
std::vector<std::string> runtime_folder_places(bool must_outlast_login);

// Makes the folder at one of those places, unless it exists. Fails unless it is no link, and the user's
// alone.
Result<void> make_runtime_folder(const std::string& path);

// Those of the same places and /run/user/UID that exist, since another terminal may have other variables.
std::vector<std::string> find_runtime_folders();

}  // namespace longhaul::platform
