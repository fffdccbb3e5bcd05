// A program that loads the interposer late may have looked up calls of the driver already, as ctypes does to
// declare their arguments. It keeps their addresses in its own memory, where the loader's tables do not lead.
#pragma once

namespace longhaul::interpose {

// Searches the process's memory for addresses in the driver's code, before it is hooked. Returns
// false if one of them cannot be replaced, or if the search fails.
bool find_held_addresses();

// Replaces each address that was found with its stub, once the driver is hooked.
void replace_held_addresses();

}  // namespace longhaul::interpose
