// Saves and restores a SlicePlan, so that another process can continue the job.
#include <algorithm>

#include "slicing/slice_plan.h"

namespace longhaul::slicing {

template <class Plan, class Visit>
void SlicePlan::visit_progress(Plan& plan, const Visit& visit) {
  visit(plan.slices_);
  visit(plan.next_ticket_);
  visit(plan.last_tickets_);
  visit(plan.used_slots_);
  visit(plan.suspended_blocks_);
  visit(plan.suspended_threads_);
  visit(plan.suspensions_);
  visit(plan.slices_with_all_started_);
  visit(plan.finished_at_once_);
}

std::vector<std::uint64_t> SlicePlan::geometry() const {
  return {manifest_->version, wave_,       batch_,        ticket_count_, shape_.multiprocessors,
          slot_count(),       row_count(), layout_.slots, layout_.rows,  layout_.end};
}

std::vector<std::uint64_t> SlicePlan::save() const {
  std::vector<std::uint64_t> words = geometry();
  visit_progress(*this, [&](std::uint64_t value) { words.push_back(value); });
  return words;
}

bool SlicePlan::restore(std::span<const std::uint64_t> words) {
  const std::vector<std::uint64_t> own = geometry();
  if (words.size() != save().size() || !std::ranges::equal(own, words.first(own.size()))) return false;
  std::size_t next = own.size();
  visit_progress(*this, [&]<class Field>(Field& field) { field = static_cast<Field>(words[next++]); });
  return true;
}

}  // namespace longhaul::slicing
