#include "checkpoint/save_policy.h"

#include <algorithm>
#include <chrono>

namespace longhaul::checkpoint {
namespace {

// --checkpoint-test saves this long after the first work, unless a kernel needs a second slice before then.
constexpr Duration kEarlySave = std::chrono::seconds(2);

}  // namespace

SavePolicy::Decision SavePolicy::decide(const Moment& moment) const {
  const bool has_unsaved_work = has_worked_since_save() || moment.last_write_failed;
  return {.has_unsaved_work = has_unsaved_work,
          .should_save = has_unsaved_work && is_due(moment),
          .should_stop = should_stop(moment)};
}

// A checkpoint starts early, so that it is on the disk before the last one is an interval old.
bool SavePolicy::is_due(const Moment& moment) const {
  if (moment.is_writing) return false;
  // A rehearsal needs a checkpoint to replay.
  const Duration rehearsal = channel_.rehearse_after;
  if (rehearsal > Duration::zero() && last_save_ == Duration::zero() && moment.now >= rehearsal) return true;
  const Duration interval = channel_.interval;
  const Duration write_time = moment.last_write_time.value_or(interval / 8);
  const Duration head_start = std::min(interval / 2, 2 * (write_time + moment.slice_length));
  return moment.now - last_save_ >= interval - head_start;
}

bool SavePolicy::should_stop(const Moment& moment) const {
  if (moment.signalled) return true;
  // A run that stopped before it did any new work would be requeued for ever.
  if (!first_work_) return false;
  if (is_stop_postponed_ && !is_due(moment)) return false;
  if (channel_.time_is_up) return true;
  return channel_.stops_early && (moment.is_between_slices || moment.now - *first_work_ > kEarlySave);
}

void SavePolicy::count_work(Duration now) {
  ++work_;
  if (!first_work_) first_work_ = now;
}

void SavePolicy::on_save(Duration now) {
  last_save_ = now;
  saved_work_ = work_;
}

void SavePolicy::on_restore(Duration saved_at, std::uint64_t work) {
  work_ = work;
  on_save(saved_at);
}

}  // namespace longhaul::checkpoint
