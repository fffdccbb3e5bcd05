#include "runtime/kernels/preparation.h"

#include <system_error>

#include "base/demangle.h"
#include "base/log.h"
#include "platform/threads.h"

namespace longhaul::runtime {

// The caller is about to block in the driver or the rewriter, so another thread has to watch the time.
Preparation::Step::Step(Preparation& whole) : whole_(whole) {
  if (!whole.may_announce_) return;
  try {
    announcer_ = platform::start_quiet_thread("longhaul-note", [&whole, ended = ended_.get_future().share()] {
      if (ended.wait_for(whole.patience_left_) == std::future_status::ready) return;
      whole.may_announce_ = false;
      log_note("preparing {}", short_name(whole.symbol_));
    });
  } catch (const std::system_error& error) {
    log_debug("{}: its preparation is not timed: {}", whole.symbol_, error.what());
  }
}

Preparation::Step::~Step() {
  if (!announcer_.joinable()) return;
  ended_.set_value();
  announcer_.join();
  whole_.patience_left_ -= steady_now() - began_;
}

}  // namespace longhaul::runtime
