#include "control/progress.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "platform/paths.h"
#include "run_folder/report.h"

namespace longhaul::control {
namespace {

constexpr Duration kRateWindow = std::chrono::seconds(1);
// A launch of a kernel that has never been timed is taken to last this long.
constexpr double kUntimedLaunchNs = 5'000;

// An untimed launch counts as much as the kernel's timed ones do on average. The longest is left out of that
// average, since it may include loading the kernel.
double estimated_ns(const run_folder::StatsRow& row) {
  const run_folder::Counts& counts = row.counts;
  const auto total = static_cast<double>(counts.total_ns);
  const auto timed = static_cast<double>(counts.timed);
  const double usual = timed > 1 ? (total - static_cast<double>(counts.longest_ns)) / (timed - 1) : total;
  const double untimed = std::max(static_cast<double>(counts.launches) - timed, 0.0);
  return total + untimed * std::max(usual, kUntimedLaunchNs);
}

}  // namespace

RunProgress read_progress(run_folder::RunPage& page, const std::string& folder, TimePoint now) {
  RunProgress progress = {.elapsed = now - page.started, .is_paused = page.paused};
  if (const TimePoint saved = page.last_save; saved != TimePoint()) progress.since_save = now - saved;
  const auto stats = run_folder::read_stats(platform::join_path(folder, run_folder::kStatsFolder));
  const auto rows = stats ? run_folder::merge_by_kernel(stats->rows) : std::vector<run_folder::StatsRow>();
  for (const run_folder::StatsRow& row : rows) progress.launches += row.counts.launches;
  if (progress.launches > 0) progress.top_kernel = std::ranges::max_element(rows, {}, estimated_ns)->symbol;

  // Two readers may race here, which at worst spoils one rate.
  const std::uint64_t busy_ns = page.busy_ns;
  auto& [older, newer] = page.recent;
  if (now - std::max(newer.at.load(), page.started) >= kRateWindow) {
    older.at = newer.at.exchange(now);
    older.launches = newer.launches.exchange(progress.launches);
    older.busy_ns = newer.busy_ns.exchange(busy_ns);
  }
  const double seconds = std::max(in_seconds(now - std::max(older.at.load(), page.started)), 1e-9);
  const auto per_second = [&](std::uint64_t total, std::uint64_t earlier) {
    return static_cast<double>(total - std::min(total, earlier)) / seconds;
  };
  progress.launches_per_second = per_second(progress.launches, older.launches);
  progress.busy_share = std::min(per_second(busy_ns, older.busy_ns) / 1e9, 1.0);
  return progress;
}

}  // namespace longhaul::control
