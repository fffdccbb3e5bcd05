#include "runtime/ordering/stall_notice.h"

#include <chrono>
#include <mutex>
#include <set>

#include "base/log.h"
#include "platform/threads.h"

namespace longhaul::runtime {
namespace {

constexpr auto kQuietStall = std::chrono::seconds(2);

bool is_first_stall_of(std::string_view call) {
  static std::mutex mutex;
  // The set is never destroyed, because programs call the driver from their own static destructors.
  static auto* const named = new std::set<std::string_view>;
  const std::lock_guard lock(mutex);
  return named->insert(call).second;
}

}  // namespace

StallNotice::StallNotice(std::string_view call, std::string_view why)
    : watcher_(platform::start_quiet_thread("longhaul-stall", [call, why,
                                                               ended = ended_.get_future().share()] {
        if (ended.wait_for(kQuietStall) == std::future_status::ready || !is_first_stall_of(call)) return;
        log_warning(
            "{} is waiting for an earlier kernel, where without longhaul it might return at once. It waits "
            "because {}. If that kernel waits for the program, neither will end: stop the kernel before this "
            "call, or add --slice off",
            call, why);
      })) {}

StallNotice::~StallNotice() {
  ended_.set_value();
  watcher_.join();
}

}  // namespace longhaul::runtime
