// Classifies the driver calls that have no checkpoint hook: each is either harmless, or ends checkpoints.
#pragma once

#include <string>
#include <string_view>

namespace longhaul::checkpoint {

// Returns true if a driver call neither changes what a checkpoint holds, nor tells the host anything that
// kernels decide. `name` is EntryPoint::name.
bool is_harmless(std::string_view name);

// Names a call that is not covered for the user, as in "graphs (cuGraphCreate)".
std::string describe_call(std::string_view name);

// This is the name of the driver call that the program made last on this thread, for messages.
inline constinit thread_local std::string_view current_call;

}  // namespace longhaul::checkpoint
