#include "runtime/device/stall_notice.h"

#include <chrono>
#include <mutex>
#include <set>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

constexpr auto kQuietStall = std::chrono::seconds(2);

thread_local StallNotice* outermost_notice = nullptr;

bool is_first_stall_of(std::string_view call) {
  static std::mutex mutex;
  // The set is never destroyed, because programs call the driver from their own static destructors.
  static auto* const named = new std::set<std::string_view>;
  const std::lock_guard lock(mutex);
  return named->insert(call).second;
}

}  // namespace

StallNotice::StallNotice(std::string_view call, std::string_view why) : call_(call), why_(why) {
  if (!outermost_notice) outermost_notice = this;
}

StallNotice::~StallNotice() {
  if (outermost_notice == this) outermost_notice = nullptr;
}

StallNotice* StallNotice::current() { return outermost_notice; }

bool StallNotice::has_come_due() {
  const TimePoint now = steady_now();
  if (!due_) due_ = now + kQuietStall;
  if (now < *due_) return false;
  due_ = TimePoint::max();
  return true;
}

void StallNotice::warn() const {
  if (!is_first_stall_of(call_)) return;
  log_warning(
      "{} is waiting for an earlier kernel, where without longhaul it might return at once. It waits "
      "because {}. If that kernel waits for the program, neither will end: stop the kernel before this "
      "call, or add --slice off",
      call_, why_);
}

}  // namespace longhaul::runtime
