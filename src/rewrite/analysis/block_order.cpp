#include "rewrite/analysis/block_order.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <ranges>

#include "rewrite/analysis/loops.h"

namespace longhaul::rewrite {
namespace {

// Sorter is a topological sort that always takes the ready block with the lowest place, a place being a
// block's sort key. A loop counts as one block of the loop around it. Its own blocks are sorted in the same
// way once all the blocks that enter it are in the order.
class Sorter {
 public:
  Sorter(const FlowGraph& graph, std::vector<std::uint32_t> places)
      : graph_(graph), forest_(graph), places_(std::move(places)), missing_(graph.size()) {
    ready_.resize(forest_.loops().size() + 1);
    for (const BlockId block : graph.order()) for_each_later(block, [&](BlockId next) { ++missing_[next]; });
  }

  std::vector<BlockId> run() {
    make_ready(kNone, 0);
    drain(kNone);
    return std::move(order_);
  }

 private:
  using Entry = std::pair<std::uint32_t, BlockId>;
  using Queue = std::priority_queue<Entry, std::vector<Entry>, std::greater<>>;

  // Visits the block's successors, skipping back edges. An edge into a loop counts as one to its first
  // header.
  template <class Visitor>
  void for_each_later(BlockId block, const Visitor& visit) const {
    for (const BlockId next : graph_.successors(block)) {
      if (!forest_.is_header(next)) {
        visit(next);
      } else if (!forest_.contains(forest_.innermost(next), block)) {
        visit(forest_[forest_.innermost(next)].headers[0]);
      }
    }
  }

  Queue& queue_of(LoopId loop) { return loop == kNone ? ready_.back() : ready_[loop]; }
  void make_ready(LoopId loop, BlockId block) { queue_of(loop).emplace(places_[block], block); }

  void drain(LoopId loop) {
    for (Queue& ready = queue_of(loop); !ready.empty();) {
      const BlockId block = ready.top().second;
      ready.pop();
      if (const LoopId inner = forest_.innermost(block); inner != loop) {
        for (const BlockId header : forest_[inner].headers) make_ready(inner, header);
        drain(inner);
        continue;
      }
      order_.push_back(block);
      for_each_later(block, [&](BlockId next) {
        const LoopId own = forest_.innermost(next);
        if (--missing_[next] == 0) make_ready(forest_.is_header(next) ? forest_[own].parent : own, next);
      });
    }
  }

  const FlowGraph& graph_;
  LoopForest forest_;
  std::vector<std::uint32_t> places_;
  // For each block, this counts the incoming edges whose source is not in the order yet.
  std::vector<std::uint32_t> missing_;
  std::vector<Queue> ready_;  // Each loop has a queue, and the last queue is for blocks outside all loops.
  std::vector<BlockId> order_;
};

void drop_jump_to(BlockId next, ptx::Block& block) {
  std::vector<Instruction>& code = block.code;
  if (code.back().opcode != "bra") return;
  if (Instruction& first = code[terminator_index(block)]; first.guard && first.operands[0].id == next) {
    first.guard->negated = !first.guard->negated;
    std::swap(first.operands, code.back().operands);
  }
  if (code.back().operands[0].id == next) code.pop_back();
}

}  // namespace

BlockOrder::BlockOrder(const Function& function)
    : places_(function.blocks.size()), written_(static_cast<std::uint32_t>(places_.size())) {
  std::iota(places_.begin(), places_.end(), kEarly + 1);
}

void BlockOrder::set_place(BlockId block, std::uint32_t place) {
  if (block >= places_.size()) places_.resize(block + 1, kNone);
  places_[block] = place;
}

void BlockOrder::put_like(BlockId copy, BlockId original) {
  const std::uint32_t place = original < places_.size() ? places_[original] : kNone;
  set_place(copy, place == kEarly || place == kNone ? place : place + written_);
}

std::vector<std::uint32_t> BlockOrder::all_places(const FlowGraph& graph) const {
  std::vector<std::uint32_t> places = places_;
  places.resize(graph.size(), kNone);
  const auto is_early = [&](BlockId block) { return places[block] == kEarly; };
  for (const BlockId block : graph.order()) {
    if (block != 0 && std::ranges::all_of(graph.predecessors(block), is_early)) places[block] = kEarly;
  }
  for (const BlockId block : graph.order() | std::views::reverse) {
    if (places[block] != kNone) continue;
    for (const BlockId next : graph.successors(block)) {
      if (!is_early(next)) places[block] = std::min(places[block], places[next]);
    }
  }
  return places;
}

void BlockOrder::apply(Function& function) const {
  const FlowGraph graph(function);
  keep_blocks(function, Sorter(graph, all_places(graph)).run());
  for (BlockId block = 0; block < function.blocks.size(); ++block)
    drop_jump_to(block + 1, function.blocks[block]);
}

}  // namespace longhaul::rewrite
