// Makes a program's addresses on the host the same in every run.
#pragma once

#include <cstdint>

#include "platform/process.h"

namespace longhaul::platform {

// Turns address randomisation off for every program that this process starts from now on. Returns false if
// the system forbids that, as Docker's default profile does.
bool stop_address_randomisation();

// The arguments and the environment lie at the top of the stack, so their size moves every address in it.
// This pads the environment to `wanted` bytes. If that is too few, it picks a size with room to spare.
// Returns the size.
std::uint64_t pad_environment(Command& command, std::uint64_t wanted);

}  // namespace longhaul::platform
