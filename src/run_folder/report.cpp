#include "run_folder/report.h"

#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/demangle.h"

namespace longhaul::run_folder {
namespace {

using Json = nlohmann::ordered_json;

// Less saved state than this moves in well under a millisecond, so it cannot be why a slice overran.
constexpr std::uint64_t kLargeStateBytes = 16 << 20;

std::string cause_of_overruns(const Counts& counts) {
  if (counts.overrun_state_bytes >= kLargeStateBytes)
    return fmt::format("while moving up to {} MiB of saved state", counts.overrun_state_bytes >> 20);
  return fmt::format("{}, or while other work shared the device", counts.thread_jobs > 0
                                                                      ? "in one uninterruptible operation"
                                                                      : "until their blocks had ended");
}

std::string note_on(const Counts& counts) {
  std::vector<std::string> notes;
  if (counts.long_blocks > 0) {
    notes.push_back(
        fmt::format("in {} of {} slices a single block outlasted the slice, and a block cannot be cut",
                    counts.long_blocks, counts.slices));
  }
  if (counts.overruns > counts.long_blocks)
    notes.push_back(fmt::format("{} of {} slices overran, {}", counts.overruns, counts.slices,
                                cause_of_overruns(counts)));
  if (counts.untimed > 0)
    notes.push_back(fmt::format("the times leave out {} of {} launches", counts.untimed, counts.launches));
  return fmt::format("{}", fmt::join(notes, "; "));
}

Json report_entry(const StatsRow& row) {
  const std::string note = note_on(row.counts);
  const auto text_of = [&](std::string slicing::Refusal::* part) {
    return row.refusal ? Json((*row.refusal).*part) : Json();
  };
  return {{"name", demangle(row.symbol)},
          {"sliced", !row.refusal},
          {"method", row.method().empty() ? Json() : Json(row.method())},
          {"reason", text_of(&slicing::Refusal::reason)},
          {"launches", row.counts.launches},
          {"slices", row.counts.slices},
          {"suspensions", row.counts.suspensions},
          {"longest_slice_ms", static_cast<double>(row.counts.longest_ns) / 1e6},
          {"total_ms", static_cast<double>(row.counts.total_ns) / 1e6},
          {"symbol", row.symbol},
          {"reason_code", text_of(&slicing::Refusal::code)},
          {"cure", text_of(&slicing::Refusal::cure)},
          {"note", note.empty() ? Json() : Json(note)}};
}

}  // namespace

std::vector<StatsRow> merge_by_kernel(std::span<const StatsRow> rows) {
  std::vector<StatsRow> merged;
  std::map<std::string_view, std::size_t> places;
  for (const StatsRow& row : rows) {
    // A row is made before a launch, which may then fail.
    if (row.counts.launches == 0 && !row.refusal) continue;
    const auto [place, is_new] = places.try_emplace(row.symbol, merged.size());
    if (is_new) merged.push_back({.symbol = row.symbol});
    StatsRow& into = merged[place->second];
    if (!into.refusal) into.refusal = row.refusal;
    into.counts.merge(row.counts);
  }
  return merged;
}

std::string render_report(std::span<const StatsRow> rows) {
  Json kernels = Json::array();
  for (const StatsRow& row : merge_by_kernel(rows)) kernels.push_back(report_entry(row));
  return Json{{"kernels", std::move(kernels)}}.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace longhaul::run_folder
