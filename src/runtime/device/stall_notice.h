// A few calls must wait for an earlier job although natively they would return at once. If that job is itself
// waiting for the program, neither ends. A StallNotice marks such a call, so that the scheduler can free
// it or name it.
#pragma once

#include <optional>
#include <string_view>

#include "base/clock.h"

namespace longhaul::runtime {

// While this exists, the thread counts as *stalled* once it has waited for a queue for two seconds. If a
// thread has several, the outermost counts. Each call is named only once in a process.
class StallNotice {
 public:
  // `why` continues the words "It waits because". Both texts must last as long as the process.
  StallNotice(std::string_view call, std::string_view why);
  StallNotice(const StallNotice&) = delete;
  StallNotice& operator=(const StallNotice&) = delete;
  ~StallNotice();

  // Returns the calling thread's notice, or null if it has none.
  static StallNotice* current();

  // A waiting thread calls this at each poll. It returns true a few times a second while the thread is
  // stalled.
  bool has_come_due();
  // Call one of these then. The second says that `kernel` is no longer sliced, so that the call can return.
  void warn() const;
  void warn_of_unslicing(std::string_view kernel) const;

 private:
  std::string_view call_;
  std::string_view why_;
  std::optional<TimePoint> due_;
};

}  // namespace longhaul::runtime
