#include "ranges/host_code.h"

#include "api/host_turn.h"
#include "ranges/workers.h"

namespace longhaul::ranges {

bool must_take_turns(const longhaul_range_options& options) {
  const int count = options.where == LONGHAUL_ON_THREADS ? 0 : count_gpus().value_or(0);
  for (int device = 0; device < count; ++device) {
    const bool is_used = options.where == LONGHAUL_ON_ALL_GPUS || device == options.device;
    if (is_used && api::excludes_host(**driver::Driver::load(), device)) return true;
  }
  return false;
}

std::int32_t call_host_code(bool takes_turn, const std::function<std::int32_t()>& call) {
  if (!takes_turn) return call();
  runtime::Scheduler& scheduler = runtime::Runtime::instance().scheduler();
  // A new number tells this call from a job's callback that runs the range, whose chunks must wait too.
  const runtime::Passes::InCallback passing(
      {.through = scheduler.passes().number_job(), .covers_later = true});
  const api::HostTurn turn(scheduler);
  return call();
}

}  // namespace longhaul::ranges
