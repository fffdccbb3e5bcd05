// Turns the journals of a run's processes into one Recording.
#include <algorithm>
#include <cstring>
#include <limits>

#include "base/text.h"
#include "check/journal_format.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "run_folder/fields.h"

namespace longhaul::check {
namespace {

constexpr std::uint64_t kLargestJournal = std::uint64_t{4} << 30;
constexpr std::int64_t kEndOfRun = std::numeric_limits<std::int64_t>::max();

// Leaves out a last entry that was cut short.
void read_list(std::string_view bytes, Recording& recording) {
  using Tag = Journal::Entry::Tag;
  const auto lists_before = static_cast<std::uint32_t>(recording.kernel_lists.size() - 1);
  std::vector<Journal::Entry> results;
  std::set<std::uint64_t> withdrawn;
  for (Journal::Entry entry; bytes.size() >= sizeof entry;) {
    std::memcpy(&entry, bytes.data(), sizeof entry);
    bytes.remove_prefix(sizeof entry);
    if (entry.text_bytes > bytes.size()) break;
    const std::string text(bytes.substr(0, entry.text_bytes));
    bytes.remove_prefix(text.size());
    if (entry.tag == Tag::Result) results.push_back(entry);
    if (entry.tag == Tag::Kernels) recording.kernel_lists.push_back(run_folder::split_fields(text));
    if (entry.tag == Tag::Gap) recording.gaps.insert(text);
    if (entry.tag == Tag::Withdrawal) withdrawn.insert(entry.region);
    if (entry.tag != Tag::Kernel) continue;
    LaunchedKernel& kernel =
        recording.kernels.try_emplace(text, LaunchedKernel{entry.traits, kEndOfRun}).first->second;
    kernel.first_time = std::min(kernel.first_time, entry.result.time);
  }
  for (Journal::Entry& entry : results) {
    entry.result.kernels += lists_before;
    if (!withdrawn.contains(entry.region)) recording.observations.push_back(entry.result);
  }
}

void add_totals(Journal::Totals& sum, std::string_view bytes) {
  Journal::Totals one;
  if (bytes.size() != sizeof one) return;
  std::memcpy(&one, bytes.data(), sizeof one);
  const auto is_at_work = [](const Journal::Totals& totals) { return totals.results + totals.launches > 0; };
  sum.is_concurrent |= one.is_concurrent || (is_at_work(sum) && is_at_work(one));
  sum.results += one.results;
  sum.of_results.include(one.of_results);
  sum.printed_bytes += one.printed_bytes;
  sum.of_lines.include(one.of_lines);
  sum.of_lines.include(one.of_open_line);
  sum.launches = std::max(sum.launches, one.launches);
  if (one.held_back_at != 0) sum.held_back_at = std::min(sum.held_back_at, one.held_back_at);
  sum.has_overflowed |= one.has_overflowed;
  sum.has_unread |= one.has_unread;
  sum.has_failed |= one.has_failed;
}

void add_final_results(Recording& recording, const Journal::Totals& totals, int exit_code) {
  using Kind = Observation::Kind;
  std::vector<Observation>& results = recording.observations;
  // Which results made the list depends on their order.
  if (totals.has_overflowed && totals.is_concurrent) results.clear();
  const auto add = [&](Kind kind, std::int64_t amount, const Digest& digest) {
    results.push_back({.kind = kind, .amount = amount, .digest = digest, .time = kEndOfRun});
  };
  if (totals.has_overflowed)
    add(Kind::Overflow, static_cast<std::int64_t>(totals.results), totals.of_results);
  if (totals.printed_bytes > 0)
    add(Kind::Printed, static_cast<std::int64_t>(totals.printed_bytes), totals.of_lines);
  add(Kind::ExitCode, exit_code, {});
}

}  // namespace

Result<Recording> read_recording(const std::string& folder, int exit_code) {
  const auto names = platform::list_folder(folder);
  if (!names) return tl::unexpected(names.error());
  Recording recording;
  Journal::Totals totals = {.held_back_at = kEndOfRun};
  for (const std::string& name : *names) {
    const auto bytes = platform::read_file(platform::join_path(folder, name), kLargestJournal);
    if (!bytes) return tl::unexpected(bytes.error());
    name.ends_with(kListSuffix) ? read_list(*bytes, recording) : add_totals(totals, *bytes);
  }
  if (totals.has_failed)
    return fail("the program's results could not all be recorded; check that {} has room", quote(folder));
  if (totals.has_unread) {
    recording.gaps.insert(
        "The program never waited for some asynchronous copies, or for kernels that may write managed or "
        "mapped memory, so those results were not compared.");
  }
  std::ranges::stable_sort(recording.observations, {}, &Observation::time);
  std::erase_if(recording.observations,
                [&](const auto& result) { return result.time >= totals.held_back_at; });
  recording.is_concurrent = totals.is_concurrent;
  recording.was_held_back = totals.held_back_at != kEndOfRun;
  recording.most_launches = totals.launches;
  if (!recording.was_held_back) add_final_results(recording, totals, exit_code);
  return recording;
}

}  // namespace longhaul::check
