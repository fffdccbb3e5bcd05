// Threads inside somebody else's process.
#pragma once

#include <functional>
#include <thread>

namespace longhaul::platform {

// The thread receives none of the program's signals. `name` has at most 15 characters.
std::thread start_quiet_thread(const char* name, std::function<void()> body);

// `handler` runs in the child of every later fork, which has lost all other threads.
void on_fork_in_child(void (*handler)());

}  // namespace longhaul::platform
