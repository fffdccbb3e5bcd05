// A few calls must wait for an earlier job although natively they would return at once. If that job is itself
// waiting for the program, neither ends. A StallNotice tells the user which call it is.
#pragma once

#include <future>
#include <string_view>
#include <thread>

namespace longhaul::runtime {

// Logs a warning if it still exists after two seconds. Each call is named only once in a process.
class StallNotice {
 public:
  // `why` continues the words "It waits because". Both texts must last as long as the process.
  StallNotice(std::string_view call, std::string_view why);
  StallNotice(const StallNotice&) = delete;
  StallNotice& operator=(const StallNotice&) = delete;
  ~StallNotice();

 private:
  std::promise<void> ended_;
  std::thread watcher_;
};

}  // namespace longhaul::runtime
