#include "slicing/survey.h"

#include <algorithm>

#include "slicing/protocol.h"

namespace longhaul::slicing {
namespace {

using protocol::BlockProgress;

std::uint64_t scrambled(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

tl::unexpected<Error> overwritten(const PlanProgress& standing) {
  return fail("the state of {} was overwritten; check the kernel for writes out of bounds",
              standing.manifest->kernel);
}

// In blocks. A block is as far as its suspended threads are, since those that finished may have had no work.
struct Unfinished {
  double blocks = 0;
  double done = 0;
  double done_at_least = 0;  // The part of `done` in loops that may end early.
  std::optional<double> slowest;
};

Unfinished add_up(const std::vector<BlockProgress>& tallies, bool batched) {
  Unfinished sum;
  for (const BlockProgress& tally : tallies) {
    sum.blocks += 1 + (static_cast<double>(tally.later_blocks) / tally.threads);
    if (tally.measured == 0) continue;
    const double done = static_cast<double>(tally.fractions) / (batched ? tally.threads : tally.measured);
    sum.done += done;
    if (tally.may_end_sooner != 0) sum.done_at_least += done;
    sum.slowest = std::min(sum.slowest.value_or(1), done);
  }
  return sum;
}

void estimate(const PlanProgress& standing, const std::vector<BlockProgress>& tallies, Survey& survey) {
  const Unfinished open = add_up(tallies, standing.manifest->batched);
  const auto slices = static_cast<double>(standing.slices);
  const auto tail = static_cast<double>(standing.slices_with_all_started);
  // If all blocks started at once, those that ended at once say nothing about the others.
  const double trivial =
      tail == slices && !tallies.empty() ? static_cast<double>(standing.finished_at_once) : 0;
  const double finished = std::max(static_cast<double>(standing.started_blocks) - trivial - open.blocks, 0.0);
  if (!open.slowest && !tallies.empty() && (finished == 0 || 2 * tail > slices)) return;

  double fraction = (finished + open.done) / (static_cast<double>(standing.shape.block_count()) - trivial);
  survey.may_end_sooner = open.done_at_least > finished;
  // The last blocks have a multiprocessor each, so the slowest decides. It has run for `tail` slices at
  // least.
  if (open.slowest && tail > 0 && tallies.size() <= standing.shape.multiprocessors) {
    const double by_slowest =
        slices * *open.slowest / ((slices * *open.slowest) + (tail * (1 - *open.slowest)));
    if (by_slowest < fraction) {
      fraction = by_slowest;
      survey.may_end_sooner = open.done_at_least > 0;
    }
  }
  if (finished + open.done == 0)
    survey.may_end_sooner =
        std::ranges::any_of(tallies, [](const BlockProgress& each) { return each.may_end_sooner != 0; });
  survey.fraction = std::min(fraction, 1.0);
}

Result<std::vector<SourcePlace>> find_places(const PlanProgress& standing,
                                             const std::vector<std::size_t>& slots, const ArenaReader& read) {
  const std::vector<Safepoint>& safepoints = standing.manifest->safepoints;
  std::vector<std::uint32_t> threads_at(safepoints.size() + 1);
  std::vector<std::uint32_t> words(standing.shape.threads_per_block());
  const std::size_t samples = std::min(slots.size(), kMostSurveyReads - 1);
  double threads = 0;
  for (std::size_t sample = 0; sample < samples; ++sample) {
    const std::size_t slot = slots[((2 * sample) + 1) * slots.size() / (2 * samples)];
    const std::size_t offset = standing.slots + (slot * standing.slot_bytes) + sizeof(protocol::SlotHeader);
    if (auto done = read(offset, std::as_writable_bytes(std::span(words))); !done)
      return tl::unexpected(done.error());
    for (const std::uint32_t word : words) {
      if (word >> protocol::kRowBits >= threads_at.size()) return overwritten(standing);
      ++threads_at[word >> protocol::kRowBits];
      threads += word != 0 ? 1 : 0;
    }
  }

  // One source line may have several safepoints.
  std::vector<SourcePlace> places;
  for (const Safepoint& at : safepoints) {
    if (at.number >= threads_at.size() || threads_at[at.number] == 0) continue;
    auto place = std::ranges::find_if(places, [&](const SourcePlace& each) {
      return each.function == at.function && each.kind == at.kind && each.source_file == at.source_file &&
             each.source_line == at.source_line && (at.source_line != 0 || each.ptx_line == at.ptx_line);
    });
    if (place == places.end())
      place = places.insert(place, {at.function, at.source_file, at.source_line, at.ptx_line, at.kind});
    place->share += threads_at[at.number] / threads;
  }
  std::ranges::stable_sort(places, std::greater(), &SourcePlace::share);
  return places;
}

}  // namespace

Result<Survey> survey(const SlicePlan& plan, const ArenaReader& read) {
  const PlanProgress standing = plan.progress();
  Survey result = {.suspended_threads = standing.suspended_threads,
                   .digest = scrambled(standing.started_blocks)};
  if (standing.slices == 0) return result;
  std::vector<BlockProgress> tallies(standing.used_slots);
  if (!tallies.empty()) {
    if (auto done = read(standing.tallies, std::as_writable_bytes(std::span(tallies))); !done)
      return tl::unexpected(done.error());
  }
  std::vector<std::size_t> slots;
  for (std::size_t slot = 0; slot < tallies.size(); ++slot) {
    if (tallies[slot].threads != 0) slots.push_back(slot);
  }
  std::erase_if(tallies, [](const BlockProgress& each) { return each.threads == 0; });
  if (tallies.size() != standing.suspended_blocks) return overwritten(standing);
  for (const BlockProgress& tally : tallies) {
    if (!(tally.fractions >= 0)) return overwritten(standing);
    result.digest += scrambled((std::uint64_t{tally.threads} << 32) | tally.digest);
  }
  estimate(standing, tallies, result);
  return find_places(standing, slots, read).map([&](std::vector<SourcePlace> places) {
    result.places = std::move(places);
    return std::move(result);
  });
}

}  // namespace longhaul::slicing
