// Registers two handlers for a successful exit, and exits with the number of its arguments.
#include <cstdio>

#include "platform/threads.h"

namespace {

void say(const char* word) {
  std::puts(word);
  std::fflush(stdout);
}

}  // namespace

int main(int count, char** /*unused*/) {
  longhaul::platform::at_successful_exit([] { say("first"); });
  longhaul::platform::at_successful_exit([] { say("second"); });
  return count - 1;
}
