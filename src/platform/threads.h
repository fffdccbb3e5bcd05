// Threads inside somebody else's process.
#pragma once

#include <cstdint>
#include <functional>
#include <thread>

namespace longhaul::platform {

// The thread receives none of the program's signals. `name` has at most 15 characters.
std::thread start_quiet_thread(const char* name, std::function<void()> body);

// Returns whether the address is in the calling thread's stack.
bool is_on_own_stack(std::uint64_t address);

// `handler` runs in the child of every later fork, which has lost all other threads.
void on_fork_in_child(void (*handler)());

// As std::atexit(), but `handler` also runs in a DLL while the other threads still live. At most 8 different
// ones.
void at_exit(void (*handler)());

// `handler` runs at exit if the exit code is 0. There may be 8 different ones, and the last runs first.
void at_successful_exit(void (*handler)());

// Windows kills all other threads before it finalises DLLs, whatever locks they hold.
bool other_threads_are_gone();

}  // namespace longhaul::platform
