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

tl::unexpected<Error> overwritten(const PlanProgress& progress) {
  return fail("the state of {} was overwritten; check the kernel for writes out of bounds",
              progress.manifest->kernel);
}

// Unfinished sums up the suspended blocks, in units of one block's work. A block's progress is the mean over
// its suspended threads alone, because threads that have finished may have had no work.
struct Unfinished {
  double blocks = 0;
  double done = 0;
  double done_at_least = 0;  // This is the part of `done` that comes from loops which may end early.
  std::optional<double> slowest;
};

Unfinished add_up(const std::vector<BlockProgress>& blocks, bool batched) {
  Unfinished sum;
  for (const BlockProgress& block : blocks) {
    sum.blocks += 1 + (static_cast<double>(block.later_blocks) / block.threads);
    if (block.measured == 0) continue;
    const double done = static_cast<double>(block.fractions) / (batched ? block.threads : block.measured);
    sum.done += done;
    if (block.may_end_sooner != 0) sum.done_at_least += done;
    sum.slowest = std::min(sum.slowest.value_or(1), done);
  }
  return sum;
}

void estimate(const PlanProgress& progress, const std::vector<BlockProgress>& blocks, Survey& survey) {
  const Unfinished open = add_up(blocks, progress.manifest->batched);
  const auto slices = static_cast<double>(progress.slices);
  const auto tail = static_cast<double>(progress.slices_with_all_started);
  // If all blocks started in the first slice, those that also finished in it say nothing about the others, so
  // they are left out.
  const double trivial =
      tail == slices && !blocks.empty() ? static_cast<double>(progress.finished_at_once) : 0;
  const double finished = std::max(static_cast<double>(progress.started_blocks) - trivial - open.blocks, 0.0);
  if (!open.slowest && !blocks.empty() && (finished == 0 || 2 * tail > slices)) return;

  double fraction = (finished + open.done) / (static_cast<double>(progress.shape.block_count()) - trivial);
  survey.may_end_sooner = open.done_at_least > finished;
  // Once the last blocks have a multiprocessor each, the slowest of them decides when the job ends. That
  // block has run for at least `tail` slices.
  if (open.slowest && tail > 0 && blocks.size() <= progress.shape.multiprocessors) {
    const double by_slowest =
        slices * *open.slowest / ((slices * *open.slowest) + (tail * (1 - *open.slowest)));
    if (by_slowest < fraction) {
      fraction = by_slowest;
      survey.may_end_sooner = open.done_at_least > 0;
    }
  }
  if (finished + open.done == 0)
    survey.may_end_sooner =
        std::ranges::any_of(blocks, [](const BlockProgress& each) { return each.may_end_sooner != 0; });
  survey.fraction = std::min(fraction, 1.0);
}

Result<std::vector<SourcePlace>> find_places(const PlanProgress& progress,
                                             const std::vector<std::size_t>& slots, const ArenaReader& read) {
  const std::vector<Safepoint>& safepoints = progress.manifest->safepoints;
  std::vector<std::uint32_t> threads_at(safepoints.size() + 1);
  std::vector<std::uint32_t> words(progress.shape.threads_per_block());
  const std::size_t samples = std::min(slots.size(), kMostSurveyReads - 1);
  double threads = 0;
  for (std::size_t sample = 0; sample < samples; ++sample) {
    const std::size_t slot = slots[((2 * sample) + 1) * slots.size() / (2 * samples)];
    const std::size_t offset = progress.slots + (slot * progress.slot_bytes) + sizeof(protocol::SlotHeader);
    if (auto done = read(offset, std::as_writable_bytes(std::span(words))); !done)
      return tl::unexpected(done.error());
    for (const std::uint32_t word : words) {
      if (word >> protocol::kRowBits >= threads_at.size()) return overwritten(progress);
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
  const PlanProgress progress = plan.progress();
  Survey result = {.suspended_threads = progress.suspended_threads,
                   .digest = scrambled(progress.started_blocks)};
  if (progress.slices == 0) return result;
  std::vector<BlockProgress> blocks(progress.used_slots);
  if (!blocks.empty()) {
    if (auto done = read(progress.block_progress, std::as_writable_bytes(std::span(blocks))); !done)
      return tl::unexpected(done.error());
  }
  std::vector<std::size_t> slots;
  for (std::size_t slot = 0; slot < blocks.size(); ++slot) {
    if (blocks[slot].threads != 0) slots.push_back(slot);
  }
  std::erase_if(blocks, [](const BlockProgress& each) { return each.threads == 0; });
  if (blocks.size() != progress.suspended_blocks) return overwritten(progress);
  for (const BlockProgress& block : blocks) {
    if (!(block.fractions >= 0)) return overwritten(progress);
    result.digest += scrambled((std::uint64_t{block.threads} << 32) | block.digest);
  }
  estimate(progress, blocks, result);
  return find_places(progress, slots, read).map([&](std::vector<SourcePlace> places) {
    result.places = std::move(places);
    return std::move(result);
  });
}

}  // namespace longhaul::slicing
