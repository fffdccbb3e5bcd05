#include "rewrite/bounds/trip_bounds.h"

#include <algorithm>

namespace longhaul::rewrite {
namespace {

// These limits cut off the search for each loop, so that the analysis stays linear in the function's size.
constexpr int kMostSearchSteps = 1024;
constexpr int kDeepestSearch = 64;
constexpr int kMostConditionsHeeded = 24;
constexpr std::size_t kMostWritesFollowed = 32;
constexpr std::size_t kMostRegistersFollowed = 32;
constexpr std::uint64_t kMostTripsLookedThrough = 32;

}  // namespace

Range TripBounds::before(const Operand& operand, Position position) {
  if (!is_plain_register(operand)) return range_of_constant(operand);
  if (--steps_left_ < 0 || depth_ >= kDeepestSearch) return {};
  ++depth_;
  const std::optional<Position> write = writes_.last_write(operand.id, position);
  Range range = write ? written_by(*write) : on_entry(operand.id, position.block);
  if (write && range && writes_.at(*write).guard) range = either(range, before(operand, *write));
  --depth_;
  return range;
}

// Returns the range [0, d - 1] if the subtraction computes `x % d`. Compilers write that as x - d * (x * m >>
// s), where m is 2^s / d rounded up.
Range TripBounds::as_remainder(Position difference) const {
  Position position = difference;
  // Moves `position` to the instruction that wrote its operand `input`. Returns false unless that instruction
  // has this opcode and these modifiers.
  const auto follow = [&](std::size_t input, std::string_view opcode,
                          std::initializer_list<std::string_view> modifiers) {
    const Operand& operand = writes_.at(position).operands[input];
    const auto write = is_plain_register(operand) ? writes_.last_write(operand.id, position) : std::nullopt;
    if (!write) return false;
    const Instruction& found = writes_.at(*write);
    if (found.guard || found.opcode != opcode || !std::ranges::equal(found.modifiers, modifiers) ||
        (opcode != "cvt" && !found.operands.back().is(Operand::Kind::Integer)))
      return false;
    position = *write;
    return true;
  };
  const auto constant = [&] {
    return std::uint64_t{static_cast<std::uint32_t>(writes_.at(position).operands.back().value)};
  };
  if (!follow(2, "mul", {"lo", "s32"})) return {};
  const std::uint64_t divisor = constant();
  if (!follow(1, "cvt", {"u32", "u64"}) || !follow(1, "shr", {"u64"})) return {};
  const std::uint64_t shift = constant();
  if (shift < 32 || shift > 62 || !follow(1, "mul", {"wide", "u32"})) return {};
  const Operand& dividend = writes_.at(difference).operands[1];
  const std::optional<Position> changed =
      is_plain_register(dividend) ? writes_.last_write(dividend.id, difference) : position;
  if (dividend != writes_.at(position).operands[1] || (changed && changed->index >= position.index))
    return {};
  const std::uint64_t excess = (constant() * divisor) - (1ULL << shift);
  return excess <= 1ULL << (shift - 32) ? Interval{0, static_cast<std::int64_t>(divisor) - 1} : Range();
}

Range TripBounds::written_by(Position write) {
  const Instruction& instruction = writes_.at(write);
  const IntervalOperation operation(instruction);
  if (instruction.opcode == "sub" && operation.inputs() == 2) {
    if (const Range remainder = as_remainder(write)) return remainder;
  }
  IntervalOperation::Inputs inputs;
  for (std::size_t i = 0; i < operation.inputs(); ++i) inputs[i] = before(instruction.operands[i + 1], write);
  return operation(inputs);
}

// Narrows the register's range by the comparison that sends `from` to `to`, if the register still holds the
// value that was compared.
Range TripBounds::narrowed(RegisterId id, Range range, BlockId from, BlockId to) {
  const Position end = {from, terminator_index(function_.blocks[from])};
  const Instruction& branch = writes_.at(end);
  if (!branch.guard || graph_.successors(from).size() != 2) return range;
  const auto is_fixed_above = [&](RegisterId each, BlockId block) {
    const std::span<const Position> writes = writes_.writes_of(each);
    return writes.size() == 1 && writes[0].block != block && dominators_.dominates(writes[0].block, block);
  };
  const RegisterId predicate = branch.guard->predicate;
  std::optional<Position> test = writes_.last_write(predicate, end);
  if (!test && is_fixed_above(predicate, from)) test = writes_.writes_of(predicate)[0];
  if (!test || writes_.at(*test).guard || writes_.at(*test).opcode != "setp") return range;
  const std::vector<Operand>& operands = writes_.at(*test).operands;
  const auto side = static_cast<std::size_t>(
      std::find(operands.begin() + 1, operands.end(), register_operand(id)) - operands.begin() - 1);
  if (side >= 2 || operands.size() != 3) return range;

  const std::optional<Position> write =
      writes_.last_write(id, {test->block, function_.blocks[test->block].code.size()});
  if (write && write->index >= test->index) return range;
  if (test->block != from && !(write ? writes_.writes_of(id).size() == 1 : is_fixed_above(id, test->block)))
    return range;
  IntervalOperation::Inputs inputs;
  inputs[side] = range;
  inputs[1 - side] = before(operands[2 - side], *test);
  const bool outcome = (branch.operands[0].id == to) != branch.guard->negated;
  return IntervalOperation(writes_.at(*test)).narrow(inputs, side, outcome);
}

Range TripBounds::along_edge(RegisterId id, BlockId from, BlockId to) {
  return narrowed(id, before(register_operand(id), {from, function_.blocks[from].code.size()}), from, to);
}

Range TripBounds::on_entry(RegisterId id, BlockId block) {
  // The entry says "unknown" while it is being computed, which ends a search that comes back to it around a
  // cycle.
  const auto [entry, is_new] = on_entry_.try_emplace({id, block});
  const std::span<const Position> writes = writes_.writes_of(id);
  if (!is_new || writes.size() > kMostWritesFollowed) return entry->second;

  if (writes.size() == 1 && writes[0].block != block && dominators_.dominates(writes[0].block, block)) {
    Range range = before(register_operand(id), {writes[0].block, writes[0].index + 1});
    for (int hops = 0; hops < kMostConditionsHeeded && block != writes[0].block; ++hops) {
      const BlockId above = dominators_.immediate(block);
      if (graph_.predecessors(block).size() == 1) range = narrowed(id, range, above, block);
      block = above;
    }
    return entry->second = range;
  }

  const LoopId loop = forest_.is_header(block) ? forest_.innermost(block) : kNone;
  if (loop != kNone && forest_[loop].headers.size() != 1) return {};
  if (loop != kNone &&
      std::ranges::any_of(writes, [&](Position each) { return forest_.contains(loop, each.block); })) {
    if (!forest_[loop].children.empty()) return {};
    const auto simple = SimpleLoop::of(function_, graph_, dominators_, forest_, loop);
    const std::optional<Run> ran = simple ? run(*simple, kMostTripsLookedThrough, id) : std::nullopt;
    return entry->second = ran ? ran->watched : Range();
  }
  Range range;
  for (const BlockId source : graph_.predecessors(block)) {
    if (loop != kNone && forest_.contains(loop, source)) continue;
    const Range arriving = along_edge(id, source, block);
    range = range ? either(range, arriving) : arriving;
    if (!range) break;
  }
  return entry->second = range;
}

std::optional<TripBounds::Run> TripBounds::run(const SimpleLoop& loop, std::uint64_t limit,
                                               RegisterId watched) {
  const std::vector<BlockId>& sources = graph_.predecessors(loop.header());
  if (sources.size() != 2 || limit == 0) return std::nullopt;
  const BlockId entry = sources[sources[0] == loop.latch() ? 1 : 0];

  // Only the instructions that the test and the watched register depend on are run. Each becomes a Step, and
  // each operand gets a cell that holds its range.
  struct Step {
    Position position;
    IntervalOperation operation;
    std::size_t result = 0;
    std::array<std::size_t, IntervalOperation::kMostInputs> inputs = {};
  };
  std::vector<Operand> cells;
  const auto cell_of = [&](const Operand& operand) {
    const auto index = static_cast<std::size_t>(std::ranges::find(cells, operand) - cells.begin());
    if (index == cells.size()) cells.push_back(operand);
    return index;
  };
  const std::size_t condition = cell_of(register_operand(loop.condition().predicate));
  const std::size_t watch = cell_of(register_operand(watched));
  std::vector<Step> steps;
  std::vector<Range> values;
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `cells` grows meanwhile
    const Operand operand = cells[cell];
    values.push_back(range_of_constant(operand));
    if (!is_plain_register(operand)) continue;
    const std::optional<Position> written = loop.sole_write(operand.id);
    if (loop.writes(operand.id) && (!written || cell > kMostRegistersFollowed)) continue;
    values[cell] = along_edge(operand.id, entry, loop.header());
    if (!written) continue;
    Step& step = steps.emplace_back(Step{*written, IntervalOperation(loop.at(*written)), cell});
    for (std::size_t i = 0; i < step.operation.inputs(); ++i)
      step.inputs[i] = cell_of(loop.at(*written).operands[i + 1]);
  }
  std::ranges::sort(steps,
                    [&](const Step& a, const Step& b) { return loop.precedes(a.position, b.position); });

  const bool goes_on = !loop.condition().negated;
  Run result = {.watched = values[watch]};
  for (std::vector<Range> earlier; ++result.trips <= limit && values != earlier;) {
    earlier = values;
    result.watched = either(result.watched, values[watch]);
    for (const Step& step : steps) {
      const IntervalOperation::Inputs inputs = {values[step.inputs[0]], values[step.inputs[1]],
                                                values[step.inputs[2]]};
      values[step.result] = step.operation(inputs);
      if (step.result != condition || !step.operation.compares()) continue;
      // Only the values that pass the loop's test reach the next iteration.
      for (const std::size_t side : {0, 1}) {
        if (is_plain_register(cells[step.inputs[side]]) && loop.sole_write(cells[step.inputs[side]].id))
          values[step.inputs[side]] = step.operation.narrow(inputs, side, goes_on);
      }
    }
    if (values[condition] == (goes_on ? Interval{0, 0} : Interval{1, 1})) return result;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> TripBounds::most_trips(const SimpleLoop& loop, std::uint64_t limit) {
  steps_left_ = kMostSearchSteps;
  on_entry_.clear();
  const std::optional<Run> ran = run(loop, limit, loop.condition().predicate);
  return ran ? std::optional(ran->trips) : std::nullopt;
}

}  // namespace longhaul::rewrite
