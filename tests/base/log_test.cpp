#include "base/log.h"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

namespace longhaul {
namespace {

// A packet socket keeps the boundaries between writes.
std::vector<std::string> writes_to_stderr(const std::function<void()>& action) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  const int original = dup(STDERR_FILENO);
  dup2(ends[1], STDERR_FILENO);
  action();
  dup2(original, STDERR_FILENO);
  close(original);
  close(ends[1]);
  std::vector<std::string> writes;
  std::array<char, 32768> packet{};
  for (ssize_t size = 0; (size = read(ends[0], packet.data(), packet.size())) > 0;) {
    writes.emplace_back(packet.data(), size);
  }
  close(ends[0]);
  return writes;
}

TEST(Log, EachMessageIsOneLineInOneWrite) {
  const std::string name(20'000, 'k');
  const auto writes = writes_to_stderr([&] {
    log_error("no kernel {}", "a\nb\x1b {}");
    log_warning("{} ran for {:.1f}ms", name, 61.25);
    log_note("done");
  });
  EXPECT_THAT(writes, testing::ElementsAre("longhaul: no kernel a\\nb\\x1b {}\n",
                                           "longhaul: warning: " + name + " ran for 61.2ms\n",
                                           "longhaul: note: done\n"));
}

// In a child, because the setting is read once.
[[noreturn]] void log_debug_with_level(const char* level) {
  setenv("LONGHAUL_LOG", level, 1);
  log_debug("slice {}", 3);
  _exit(0);
}

TEST(LogDeathTest, DebugLinesAppearOnlyOnRequest) {
  EXPECT_EXIT(log_debug_with_level("debug"), testing::ExitedWithCode(0), "^longhaul: debug: slice 3\n$");
  EXPECT_EXIT(log_debug_with_level(""), testing::ExitedWithCode(0), "^$");
}

}  // namespace
}  // namespace longhaul
