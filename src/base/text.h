// Text that came from outside (paths, kernel names, option values), made fit to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace longhaul {

// One line that a terminal only displays. Control characters (newlines too), bidirectional overrides and
// bytes that are not UTF-8 become escapes such as \n, \x1b and \u202e. Applying it twice changes nothing.
std::string printable(std::string_view text);

// printable(text) between single quotes, for a message. Text beyond `max_bytes` is replaced by "...".
// Not named `quoted`, for which argument-dependent lookup would prefer std::quoted.
std::string quote(std::string_view text, size_t max_bytes = 400);

}  // namespace longhaul
