// What a process needs from the system in order to be saved, and carried on by another.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::platform {

// Where this fails, the rest does nothing.
Result<void> check_restart_support();

// Asks that the first reservation of 4 GiB or more, which the loaded `library` makes without naming an
// address, begin at `address`.
void place_large_reservation(const char* library, std::uint64_t address);

// Keeps what the loaded `library`, and no other code, writes to C's stdout. One library a process.
bool divert_output_of(const char* library);
std::string take_diverted_output();
void stop_diverting_output();

int parent_process_id();

// Whether a library whose file name starts so is loaded.
bool has_loaded_library(std::string_view name_start);

// Returns SIGINT, SIGTERM, SIGHUP unless this process ignores it, and last the one named, such as "USR1" or
// "SIGUSR1", unless `name` is empty.
Result<std::vector<int>> stop_signals(std::string_view name);
bool is_interrupt(int signal);
bool is_hangup(int signal);
bool is_ignored(int signal);

// Has the signal set `flag`, and do nothing else; one that is ignored stays so. Call it often, since the
// program may set a handler at any time. One thread at a time, with one flag.
void catch_stop_signal(int signal, std::atomic<bool>& flag);
// Gives the program its latest handlers back.
void release_stop_signals();

}  // namespace longhaul::platform
