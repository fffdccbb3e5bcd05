#include "runtime/device/stall_notice.h"

#include <chrono>
#include <mutex>
#include <set>
#include <utility>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

constexpr auto kQuietStall = std::chrono::seconds(2);
constexpr auto kReviewPeriod = std::chrono::milliseconds(250);

thread_local StallNotice* outermost_notice = nullptr;

bool is_first_stall_of(std::string_view call, bool is_freed) {
  static std::mutex mutex;
  // The set is never destroyed, because programs call the driver from their own static destructors.
  static auto* const named = new std::set<std::pair<std::string_view, bool>>;
  const std::lock_guard lock(mutex);
  return named->emplace(call, is_freed).second;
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
  due_ = now + kReviewPeriod;
  return true;
}

void StallNotice::warn() const {
  if (!is_first_stall_of(call_, false)) return;
  log_warning(
      "{} is waiting for an earlier kernel, where without longhaul it might return at once. It waits "
      "because {}. If that kernel waits for the program, it may never end: stop the kernel before this "
      "call, or add --slice off",
      call_, why_);
}

void StallNotice::warn_of_unslicing(std::string_view kernel) const {
  if (!is_first_stall_of(call_, true)) return;
  log_warning(
      "{} has waited for {}, which may itself be waiting for the program. The call waits because {}. So that "
      "it can return, the rest of that kernel and the launches between the two run unsliced. To fix: let the "
      "kernel end before this call",
      call_, kernel, why_);
}

}  // namespace longhaul::runtime
