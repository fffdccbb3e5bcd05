#include "interpreter/block_order.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace longhaul::interpreter {
namespace {

using ptx::BlockId;
using BlockList = std::vector<BlockId>;

std::vector<BlockList> successors_in(const ptx::Function& function) {
  std::vector<BlockList> successors(function.blocks.size());
  for (BlockId id = 0; id < function.blocks.size(); ++id) {
    const auto note = [&](const ptx::Operand& operand) {
      if (operand.is(ptx::Operand::Kind::Label) && operand.id < successors.size())
        successors[id].push_back(operand.id);
    };
    for (const ptx::Instruction& instruction : function.blocks[id].code) {
      for (const ptx::Operand& operand : instruction.operands) ptx::for_each_operand(operand, note);
    }
    if (falls_through(function.blocks[id]) && id + 1 < successors.size()) successors[id].push_back(id + 1);
  }
  return successors;
}

// Tarjan's algorithm, without recursion, over the blocks that have not been placed yet.
class ComponentFinder {
 public:
  explicit ComponentFinder(const ptx::Function& function)
      : successors_(successors_in(function)), number_(successors_.size(), kDone), low_(successors_.size()) {}

  // Splits `region` into its strongly connected components, ignoring edges into its first block. Appends them
  // in reverse topological order, each with the block by which it was entered first.
  void split(const BlockList& region, std::vector<BlockList>& components) {
    for (const BlockId id : region) number_[id] = kUnseen;
    enter(region.front());
    while (!path_.empty()) {
      const auto [id, edge] = path_.back();
      if (edge == successors_[id].size()) {
        leave(id, components);
        continue;
      }
      ++path_.back().second;
      const BlockId next = successors_[id][edge];
      if (number_[next] == kUnseen) {
        enter(next);
      } else if (next != region.front()) {
        low_[id] = std::min(low_[id], number_[next]);
      }
    }
  }

 private:
  static constexpr std::uint64_t kUnseen = 0;
  static constexpr std::uint64_t kDone = ~std::uint64_t{0};

  void enter(BlockId id) {
    number_[id] = low_[id] = ++count_;
    open_.push_back(id);
    path_.emplace_back(id, 0);
  }

  void leave(BlockId id, std::vector<BlockList>& components) {
    path_.pop_back();
    if (!path_.empty()) low_[path_.back().first] = std::min(low_[path_.back().first], low_[id]);
    if (low_[id] != number_[id]) return;
    const auto first = std::find(open_.rbegin(), open_.rend(), id).base() - 1;
    for (const BlockId member : components.emplace_back(first, open_.end())) number_[member] = kDone;
    open_.erase(first, open_.end());
  }

  std::vector<BlockList> successors_;
  std::vector<std::uint64_t> number_, low_;
  std::uint64_t count_ = 0;
  BlockList open_;
  std::vector<std::pair<BlockId, std::size_t>> path_;
};

}  // namespace

bool falls_through(const ptx::Block& block) {
  return block.code.empty() || !ptx::ends_block(block.code.back()) || block.code.back().guard.has_value();
}

std::vector<BlockId> convergence_order(const ptx::Function& function) {
  ComponentFinder finder(function);
  std::vector<BlockList> pending(1);
  for (BlockId id = 0; id < function.blocks.size(); ++id) pending.front().push_back(id);
  BlockList order;
  while (!pending.empty()) {
    const BlockList region = std::move(pending.back());
    pending.pop_back();
    if (region.size() == 1) order.push_back(region.front());
    if (region.size() > 1) finder.split(region, pending);
  }
  return order;
}

}  // namespace longhaul::interpreter
