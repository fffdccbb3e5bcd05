// A script may run several programs that use the device, one after another. The first keeps its checkpoints
// in the run's folder, and each later one in a folder within that. A restart takes each through its own.
#pragma once

#include <string>

namespace longhaul::checkpoint {

// The first program has the number 1.
std::string folder_of_program(const std::string& folder, int number);

// Returns the number of the last program that has a checkpoint, or 1 if no later one has.
int last_saved_program(const std::string& folder);

void remove_later_programs(const std::string& folder);

}  // namespace longhaul::checkpoint
