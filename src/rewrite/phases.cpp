#include "rewrite/phases.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

using ptx::Synchronises;

// A part of a block with no barrier inside.
struct Segment {
  BlockId block = 0;
  std::vector<std::size_t> collectives;
  std::optional<std::size_t> closing_barrier;  // The next segment follows it.
};

class Phases {
 public:
  explicit Phases(const SlicedKernel& kernel)
      : kernel_(kernel), graph_(kernel.function), first_segment_(graph_.size()) {
    find_segments();
    join_segments();
    mark_exposed();
  }

  std::vector<Position> exposed() {
    std::map<std::uint32_t, std::vector<BlockId>> collective_blocks;
    for (std::uint32_t i = 0; i < segments_.size(); ++i) {
      if (!segments_[i].collectives.empty()) collective_blocks[phase_of(i)].push_back(segments_[i].block);
    }
    const Dominators dominators(graph_);
    std::vector<Position> positions;
    for (std::uint32_t i = 0; i < segments_.size(); ++i) {
      const Segment& segment = segments_[i];
      if (!kernel_.whole_warps && collectives_exposed_[phase_of(i)] && !segment.collectives.empty()) {
        const bool no_alternative = std::ranges::all_of(collective_blocks[phase_of(i)], [&](BlockId other) {
          return dominators.dominates(other, segment.block) || dominators.dominates(segment.block, other);
        });
        add_collectives(segment, no_alternative, positions);
      }
      if (segment.closing_barrier && polls_[phase_of(i)])
        positions.push_back({segment.block, *segment.closing_barrier});
    }
    return positions;
  }

 private:
  void find_segments() {
    for (BlockId block = 0; block < graph_.size(); ++block) {
      first_segment_[block] = static_cast<std::uint32_t>(segments_.size());
      segments_.push_back({block});
      if (graph_.rank(block) == kNone) continue;
      const std::vector<Instruction>& code = kernel_.function.blocks[block].code;
      for (std::size_t index = 0; index < code.size(); ++index) {
        const Synchronises kind = ptx::semantics_of(code[index]).synchronises;
        if (kind == Synchronises::Block) {
          segments_.back().closing_barrier = index;
          segments_.push_back({block});
        } else if (kind != Synchronises::Nothing) {
          segments_.back().collectives.push_back(index);
        }
      }
    }
  }

  std::uint32_t phase_of(std::uint32_t segment) {
    while (parent_[segment] != segment) segment = parent_[segment] = parent_[parent_[segment]];
    return segment;
  }

  // If two segments may run in one phase, so may whatever follows the barriers that end them.
  void join(std::uint32_t a, std::uint32_t b) {
    while (a != kNone && b != kNone) {
      a = phase_of(a);
      b = phase_of(b);
      if (a == b) return;
      parent_[b] = a;
      const std::uint32_t after_a = next_phase_[a];
      if (after_a == kNone) next_phase_[a] = next_phase_[b];
      b = next_phase_[b];
      a = after_a;
    }
  }

  void join_segments() {
    parent_.resize(segments_.size());
    std::iota(parent_.begin(), parent_.end(), 0);
    for (std::uint32_t i = 0; i < segments_.size(); ++i)
      next_phase_.push_back(segments_[i].closing_barrier ? i + 1 : kNone);
    for (std::uint32_t i = 0; i < segments_.size(); ++i) {
      if (segments_[i].closing_barrier || graph_.rank(segments_[i].block) == kNone) continue;
      for (const BlockId next : graph_.successors(segments_[i].block)) {
        // Code that only leaves joins nothing.
        if (kernel_.function.blocks[next].code.size() > 1 || !only_leaves(next))
          join(i, first_segment_[next]);
      }
    }
  }

  bool only_leaves(BlockId block) const {
    const std::vector<BlockId>& next = graph_.successors(block);
    return next.empty() || next == std::vector{kernel_.finish};
  }

  void mark_exposed() {
    polls_.resize(segments_.size());
    collectives_exposed_.resize(segments_.size());
    std::vector<bool> seen(graph_.size());
    std::vector<BlockId> pending;
    for (const Site& site : kernel_.sites) {
      polls_[phase_of(first_segment_[site.resume])] = true;
      pending.push_back(site.resume);
    }
    // A suspended lane that has no collective ahead of it would not have joined one.
    while (!pending.empty()) {
      const BlockId block = pending.back();
      pending.pop_back();
      if (seen[block]) continue;
      seen[block] = true;
      const Segment& segment = segments_[first_segment_[block]];
      if (!segment.collectives.empty()) collectives_exposed_[phase_of(first_segment_[block])] = true;
      if (!segment.closing_barrier) std::ranges::copy(graph_.successors(block), std::back_inserter(pending));
    }
  }

  // Lanes that pass one guard together stay together to the end of the segment, so a later collective on the
  // same lanes needs none. That holds unless they passed different guards, in alternative branches.
  // `bar.warp.sync` carries no data and is paired loosely in real programs, so it always has its own.
  void add_collectives(const Segment& segment, bool no_alternative, std::vector<Position>& positions) const {
    const std::vector<Instruction>& code = kernel_.function.blocks[segment.block].code;
    std::unordered_map<RegisterId, Operand> values;
    std::int64_t unknowns = 0;
    std::optional<Operand> guarded_lanes;
    std::size_t scanned = 0;
    for (const std::size_t index : segment.collectives) {
      for (; scanned < index; ++scanned) note_value(code[scanned], values, unknowns);
      const Instruction& collective = code[index];
      const Synchronises kind = ptx::semantics_of(collective).synchronises;
      std::optional<Operand> lanes;
      if (kind == Synchronises::WholeWarp) lanes = Value(~0U).operand;
      if (kind == Synchronises::MaskedLanes) lanes = value_of(collective.operands.back(), values);
      const bool may_follow = kind == Synchronises::WholeWarp || (no_alternative && !collective.has("warp"));
      if (lanes && lanes == guarded_lanes && may_follow) continue;
      positions.push_back({segment.block, index});
      guarded_lanes = lanes;
    }
  }

  static Operand value_of(const Operand& operand, const std::unordered_map<RegisterId, Operand>& values) {
    if (operand.is(Operand::Kind::Integer)) return Value(static_cast<std::uint32_t>(operand.value)).operand;
    const auto known = operand.is(Operand::Kind::Register) ? values.find(operand.id) : values.end();
    return known == values.end() ? operand : known->second;
  }

  // Numbers values, so that two masks compare equal only if they are.
  static void note_value(const Instruction& instruction, std::unordered_map<RegisterId, Operand>& values,
                         std::int64_t& unknowns) {
    const bool copies = instruction.opcode == "mov" && !instruction.guard &&
                        instruction.operands[0].is(Operand::Kind::Register) &&
                        (instruction.operands[1].is(Operand::Kind::Integer) ||
                         instruction.operands[1].is(Operand::Kind::Register));
    const Operand value = copies ? value_of(instruction.operands[1], values) : Operand{};
    ptx::for_each_written(instruction, ptx::semantics_of(instruction),
                          [&](RegisterId id) { values[id] = copies ? value : Operand{.value = ++unknowns}; });
  }

  const SlicedKernel& kernel_;
  FlowGraph graph_;
  std::vector<std::uint32_t> first_segment_;
  std::vector<Segment> segments_;
  std::vector<std::uint32_t> parent_;
  // These three are valid for the segment that stands for its phase.
  std::vector<std::uint32_t> next_phase_;
  std::vector<bool> polls_;
  std::vector<bool> collectives_exposed_;
};

}  // namespace

std::vector<Position> find_exposed_synchronisation(const SlicedKernel& kernel) {
  return Phases(kernel).exposed();
}

}  // namespace longhaul::rewrite
