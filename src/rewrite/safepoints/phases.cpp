#include "rewrite/safepoints/phases.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

using ptx::Synchronises;

bool is_unaligned_barrier(const Instruction& instruction) {
  return instruction.opcode == "barrier" && !instruction.has("aligned");
}

struct Collective {
  std::size_t index = 0;
  Synchronises kind = Synchronises::Nothing;
  std::optional<Operand> lanes;  // The collective waits for these lanes.
};

// A Segment is a part of a basic block with no barrier inside.
struct Segment {
  BlockId block = 0;
  std::vector<Collective> collectives;
  std::optional<std::size_t> closing_barrier;  // The next segment follows this barrier.
};

struct Phase {
  bool polls = false;
  bool divergent_collective = false;
  int barriers = 0;
  bool divergent_barrier = false;
  // Only collectives with equal masks pair. This maps each mask to the segment that uses it, or to kNone if
  // several do.
  std::map<std::int64_t, std::uint32_t> segment_with_mask;
  bool has_unknown_mask = false;

  void note_mask(const Operand& lanes, std::uint32_t segment) {
    has_unknown_mask = has_unknown_mask || !lanes.is(Operand::Kind::Integer);
    std::uint32_t& user = segment_with_mask.try_emplace(lanes.value, segment).first->second;
    if (user != segment) user = kNone;
  }
};

class Phases {
 public:
  explicit Phases(const SlicedKernel& kernel)
      : kernel_(kernel), graph_(kernel.function), first_segment_(graph_.size()) {
    find_segments();
    join_segments();
  }

  UnsafeSyncs find_unsafe(bool whole_warps, const std::vector<bool>& divergent_blocks) {
    std::vector<Phase> phases(segments_.size());
    for (const Site& site : kernel_.sites) phases[phase_of(first_segment_[site.resume])].polls = true;
    for (std::uint32_t i = 0; i < segments_.size(); ++i) {
      const Segment& segment = segments_[i];
      Phase& phase = phases[phase_of(i)];
      const bool divergent = divergent_blocks[segment.block];
      phase.divergent_collective = phase.divergent_collective || (divergent && !segment.collectives.empty());
      find_masks(segments_[i]);
      for (const Collective& collective : segment.collectives) {
        if (collective.lanes) phase.note_mask(*collective.lanes, i);
      }
      if (!segment.closing_barrier) continue;
      const Instruction& barrier = kernel_.function.blocks[segment.block].code[*segment.closing_barrier];
      const bool unaligned = is_unaligned_barrier(barrier) && kernel_.module.sm() >= kVolta;
      ++phase.barriers;
      phase.divergent_barrier = phase.divergent_barrier || (divergent && unaligned);
    }

    UnsafeSyncs unsafe;
    for (std::uint32_t i = 0; i < segments_.size(); ++i) {
      const Segment& segment = segments_[i];
      const Phase& phase = phases[phase_of(i)];
      const bool splits_warps = phase.barriers > 1 && phase.divergent_barrier;
      if (!phase.polls && !splits_warps) continue;
      if (phase.polls && !whole_warps) add_collectives(segment, phase, unsafe.positions);
      if (segment.closing_barrier) unsafe.positions.push_back({segment.block, *segment.closing_barrier});
      if (splits_warps) unsafe.splits_warps_at_barriers = true;
    }
    return unsafe;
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
        } else if (kind != Synchronises::Nothing && kind != Synchronises::ActiveLanes) {
          segments_.back().collectives.push_back({index, kind});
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
        // A block that only ends the thread puts no two segments in one phase.
        if (kernel_.function.blocks[next].code.size() > 1 || !only_leaves(next))
          join(i, first_segment_[next]);
      }
    }
  }

  bool only_leaves(BlockId block) const {
    const std::vector<BlockId>& next = graph_.successors(block);
    return next.empty() ||
           (next.size() == 1 && kernel_.function.blocks[next[0]].code.size() == 1 && only_leaves(next[0]));
  }

  void find_masks(Segment& segment) const {
    const std::vector<Instruction>& code = kernel_.function.blocks[segment.block].code;
    std::unordered_map<RegisterId, Operand> values;
    std::int64_t unknowns = 0;
    std::size_t scanned = 0;
    for (auto& [index, kind, lanes] : segment.collectives) {
      for (; scanned < index; ++scanned) note_value(code[scanned], values, unknowns);
      if (kind == Synchronises::WholeWarp) lanes = Value(~0U).operand;
      if (kind == Synchronises::MaskedLanes) lanes = value_of(code[index].operands.back(), values);
    }
  }

  // Lanes that pass one guard together stay together to the end of the segment, so a later collective on the
  // same lanes needs none. That holds only if lanes cannot pair across different segments.
  static void add_collectives(const Segment& segment, const Phase& phase, std::vector<Position>& positions) {
    std::optional<Operand> guarded_lanes;
    for (const auto& [index, kind, lanes] : segment.collectives) {
      const bool may_follow =
          kind == Synchronises::WholeWarp || !phase.divergent_collective ||
          (lanes && !phase.has_unknown_mask && phase.segment_with_mask.at(lanes->value) != kNone);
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

  // Does value numbering, so that two masks compare equal only if they are equal.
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
  // An entry is valid only for the segment that stands for its phase.
  std::vector<std::uint32_t> next_phase_;
};

}  // namespace

UnsafeSyncs find_unsafe_syncs(const SlicedKernel& kernel, bool whole_warps,
                              const std::vector<bool>& divergent_blocks) {
  return Phases(kernel).find_unsafe(whole_warps, divergent_blocks);
}

}  // namespace longhaul::rewrite
