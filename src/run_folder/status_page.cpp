#include "run_folder/status_page.h"

#include <bit>
#include <cmath>

#include "platform/file.h"
#include "platform/paths.h"
#include "platform/terminal.h"

namespace longhaul::run_folder {

static_assert(std::atomic<std::uint64_t>::is_always_lock_free && std::is_trivially_copyable_v<JobStatus>);

std::string JobStatus::Place::describe() const {
  if (file.get().empty()) return fmt::format("in {} at PTX line {}", function.get(), ptx_line);
  return fmt::format("in {} at {}:{}", function.get(), file.get(), line);
}

std::string format_percentage(double fraction) {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  return fmt::format("{:.1f}%", std::min(std::floor(fraction * 1000), 999.0) / 10);
}

void resume_if_out_of_reach(RunPage& run, const std::string& folder) {
  if (!run.paused || platform::file_info(platform::join_path(folder, kRunPageFile))) return;
  if (run.paused.exchange(false))
    platform::try_write_to_stderr("longhaul: warning: the run's folder has gone, so its pause ends\n");
}

std::optional<std::size_t> StatusPage::claim() {
  std::uint64_t taken = claimed_;
  while (~taken != 0) {
    const int slot = std::countr_one(taken);
    if (claimed_.compare_exchange_weak(taken, taken | 1ULL << slot)) return slot;
  }
  return std::nullopt;
}

void StatusPage::post(std::size_t slot, const JobStatus& status) {
  Slot& place = slots_[slot];
  place.copies[(place.edition + 1) % 2] = status;
  ++place.edition;
  posted_ |= 1ULL << slot;
}

void StatusPage::release(std::size_t slot) {
  posted_ &= ~(1ULL << slot);
  claimed_ &= ~(1ULL << slot);
}

std::vector<JobStatus> StatusPage::statuses() const {
  std::vector<JobStatus> found;
  for (std::uint64_t left = posted_; left != 0; left &= left - 1) {
    // The loop ends with fetch_add(0) because, unlike a load, it keeps the read of the copy from being
    // reordered after it.
    auto& slot = const_cast<Slot&>(slots_[std::countr_zero(left)]);
    JobStatus& status = found.emplace_back();
    std::uint64_t edition = 0;
    do {
      edition = slot.edition;
      status = slot.copies[edition % 2];
    } while (slot.edition.fetch_add(0) != edition);
  }
  std::ranges::sort(found, {}, &JobStatus::id);
  return found;
}

}  // namespace longhaul::run_folder
