#include "runtime/jobs/interrupt_policy.h"

#include "base/demangle.h"
#include "base/log.h"

namespace longhaul::runtime {

bool InterruptPolicy::cancel_job(const run_folder::StatusPage& page, std::uint32_t at_launch,
                                 std::uint64_t id, const std::string& symbol) {
  bool is_news = false;
  if (const std::uint32_t now = count(); now != at_launch) {
    if (first_cancels_ || now - at_launch > 1) return true;
    is_news = told_count_.exchange(now) != now;
  } else if (const std::uint64_t through = page.interrupted_through;
             id != 0 && through >= id && have_default_action()) {
    // A program that takes the signal with sigwait runs no handler, so only `longhaul run` sees the signal.
    if (first_cancels_ || page.interrupted_twice_through >= id) return true;
    is_news = told_through_.exchange(through) != through;
  }
  if (is_news) log_note("{} goes on; a second Ctrl-C cancels it", short_name(symbol));
  return false;
}

}  // namespace longhaul::runtime
