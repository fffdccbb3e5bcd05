#include "rewrite/safepoints/counted_barriers.h"

#include "ptx/instructions.h"
#include "rewrite/frame/reserved_shared.h"
#include "rewrite/ir/edit.h"

namespace longhaul::rewrite {
namespace {

constexpr std::int64_t kBarriers = 16;
constexpr std::int64_t kWarpSize = 32;
constexpr std::int64_t kAllLanes = 0xffffffff;

// A barrier is four fields of 16 bits. From the lowest up, they hold the threads that have arrived, their
// votes, the votes of the last completed round, and the number of that round.
constexpr std::int64_t kFieldBits = 16;
constexpr std::int64_t kFieldMask = (1 << kFieldBits) - 1;

std::vector<Position> find_counted_barriers(const Function& function) {
  std::vector<Position> positions;
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    const std::vector<Instruction>& code = function.blocks[block].code;
    for (std::size_t index = 0; index < code.size(); ++index) {
      if (ptx::semantics_of(code[index]).synchronises == ptx::Synchronises::CountedThreads)
        positions.push_back({block, index});
    }
  }
  return positions;
}

// Adds one warp to the barrier, and returns the high word that the barrier had before.
Value arrive(Builder& build, const Place& barrier, const Value& threads, const Value& votes) {
  const BlockId retry = build.new_block();
  build.jump(retry);
  build.move_to(retry);
  const Value old = build.load(Type::U64, barrier, true);
  const std::vector<Value> words = build.to_words(old);
  const Value low = build.add(build.add(words[0], kWarpSize), build.shl(votes, kFieldBits));
  const Value complete = build.compare("ge", build.bit_and(low, kFieldMask), threads);
  const Value next_round =
      build.add(build.bit_or(words[1], kFieldMask), build.add(build.shr(low, kFieldBits), 1));
  const Value updated = build.fresh(Type::U64);
  build.from_words(updated, {build.select(complete, 0, low), build.select(complete, next_round, words[1])});
  build.jump_if(build.compare("ne", build.atomic("cas", barrier, {old, updated}), old), retry);
  return words[1];
}

// Returns the high word that ends the wait.
Value await_next_round(Builder& build, const Place& barrier, const Value& round) {
  const BlockId wait = build.new_block();
  build.jump(wait);
  build.move_to(wait);
  const Value high = build.to_words(build.load(Type::U64, barrier, true))[1];
  build.jump_if(build.compare("eq", high, round), wait);
  build.fence("cta");
  build.emit("bar", {"warp", "sync"}, {Value(kAllLanes).operand});
  return high;
}

void lower(Builder& build, const Instruction& instruction, const ptx::Variable& table) {
  const bool reduces = instruction.has("red");
  const Value id(instruction.operands[reduces ? 1 : 0], Type::U32);
  const Value threads(instruction.operands[reduces ? 2 : 1], Type::U32);
  const Place barrier = at(Space::Shared, build.add(build.address_of(table), build.shl(id, 3)));

  build.emit("bar", {"warp", "sync"}, {Value(kAllLanes).operand});
  const Value lanes = build.ballot(build.truth(), kAllLanes);
  Value votes = 0;
  if (reduces) {
    // For `and`, the barrier counts the votes against.
    Value vote(instruction.operands[3], Type::Pred);
    vote.operand.negated = vote.operand.negated != instruction.has("and");
    votes = build.popcount(build.ballot(vote, kAllLanes));
  }
  build.fence("cta");
  const Value round = build.copy(0);
  build.when(build.leads(lanes), [&] { build.assign(round, arrive(build, barrier, threads, votes)); });
  const Value joined = build.from_leader(round, lanes);
  if (instruction.has("arrive")) return;

  const Value ended = await_next_round(build, barrier, joined);
  if (!reduces) return;
  // Other warps may have used the barrier again and overwritten the votes. The kernel then traps, since its
  // result could be wrong.
  build.trap_if(
      build.compare("ne", build.shr(build.sub(build.bit_or(ended, kFieldMask), joined), kFieldBits), 1));
  const Value total = build.bit_and(ended, kFieldMask);
  const Value result =
      instruction.has("popc") ? total : build.compare(instruction.has("and") ? "eq" : "ne", total, 0);
  build.assign({instruction.operands[0], result.type}, result);
}

}  // namespace

void lower_counted_barriers(SlicedKernel& kernel) {
  Function& function = kernel.function;
  if (find_counted_barriers(function).empty()) return;
  const ptx::Variable table =
      kernel.add_cleared_shared(name_for_spare_shared(kernel, "__longhaul_barriers"), kBarriers * 8);
  for (const Cut& cut : cut_blocks(function, find_counted_barriers(function))) {
    std::vector<Instruction>& rest = function.blocks[cut.after].code;
    const Instruction barrier = std::move(rest.front());
    rest.erase(rest.begin());
    Builder build(function, cut.before);
    lower(build, barrier, table);
    build.jump(cut.after);
  }
}

}  // namespace longhaul::rewrite
