#include "checkpoint/save_warnings.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"

namespace longhaul::checkpoint {
namespace {

constexpr Duration kSlowWrite = std::chrono::seconds(10);
// A journal that would take longer than this to reach its cap earns no warning.
constexpr std::chrono::duration<double> kJournalHorizon = std::chrono::days(60);

}  // namespace

void SaveWarnings::check_journal_growth(const Journal& journal, Duration since_last_save) {
  const std::uint64_t cap = channel_.journal_cap;
  const std::uint64_t bytes = journal.bytes();
  const std::uint64_t growth = bytes - std::exchange(last_journal_bytes_, bytes);
  saves_with_growth_ = growth > 0 && !journal.is_young() ? saves_with_growth_ + 1 : 0;
  if (saves_with_growth_ < 3 || warned_of_journal_ || bytes > cap) return;
  const auto left = std::chrono::duration<double>(since_last_save) *
                    (static_cast<double>(cap - bytes) / static_cast<double>(growth));
  if (left > kJournalHorizon) return;
  warned_of_journal_ = true;
  log_warning(
      "at this rate, the journal of what the program reads from the device reaches its cap of {} MiB in {}, "
      "and checkpoints end there. If the program needs longer, raise --journal-cap",
      cap >> 20, format_duration(std::chrono::duration_cast<Duration>(left)));
}

void SaveWarnings::check_write_time(Duration write_time) {
  if (write_time <= std::max(channel_.interval / 2, kSlowWrite) || std::exchange(warned_of_disk_, true))
    return;
  log_warning(
      "writing a checkpoint takes {}, so a kill may lose twice that, which is more than --checkpoint-every",
      format_duration(write_time));
}

}  // namespace longhaul::checkpoint
