#include "run_folder/board.h"

#include <bit>
#include <cmath>

namespace longhaul::runtime {

static_assert(std::atomic<std::uint64_t>::is_always_lock_free && std::is_trivially_copyable_v<Notice>);

std::string Notice::Place::describe() const {
  if (file.get().empty()) return fmt::format("in {} at PTX line {}", function.get(), ptx_line);
  return fmt::format("in {} at {}:{}", function.get(), file.get(), line);
}

std::string format_percentage(double fraction) {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  return fmt::format("{:.1f}%", std::min(std::floor(fraction * 1000), 999.0) / 10);
}

std::optional<std::size_t> Board::claim() {
  std::uint64_t taken = claimed_;
  while (~taken != 0) {
    const int slot = std::countr_one(taken);
    if (claimed_.compare_exchange_weak(taken, taken | 1ULL << slot)) return slot;
  }
  return std::nullopt;
}

void Board::post(std::size_t slot, const Notice& notice) {
  Slot& place = slots_[slot];
  place.copies[(place.edition + 1) % 2] = notice;
  ++place.edition;
  posted_ |= 1ULL << slot;
}

void Board::release(std::size_t slot) {
  posted_ &= ~(1ULL << slot);
  claimed_ &= ~(1ULL << slot);
}

std::vector<Notice> Board::notices() const {
  std::vector<Notice> found;
  for (std::uint64_t left = posted_; left != 0; left &= left - 1) {
    // An update, unlike a load, keeps the copy from being read after it.
    auto& slot = const_cast<Slot&>(slots_[std::countr_zero(left)]);
    Notice& notice = found.emplace_back();
    std::uint64_t edition = 0;
    do {
      edition = slot.edition;
      notice = slot.copies[edition % 2];
    } while (slot.edition.fetch_add(0) != edition);
  }
  std::ranges::sort(found, {}, &Notice::id);
  return found;
}

}  // namespace longhaul::runtime
