#include "rewrite/strip_mine.h"

#include <bit>

namespace longhaul::rewrite {
namespace {

Value first_counter(Builder& build, const CountedLoop& loop) {
  Value counter(register_operand(loop.base), loop.type);
  for (const Operand& offset : loop.offsets) counter = build.add(counter, {offset, loop.type});
  return counter;
}

// The counter's value in the last iteration of the strip, which it takes no later than it takes the bound's.
Value exact_end(Builder& build, const CountedLoop& loop, const Value& further_trips) {
  const Type type = unsigned_type(ptx::size_of(loop.type));
  const Value first = first_counter(build, loop).as(type);
  const Value bound(loop.bound, type);
  const bool rises = loop.step.value > 0;
  const auto step = static_cast<std::uint64_t>(loop.step.value);
  // Dividing by the next power of two is cheap, and errs towards a shorter strip.
  const auto shift = static_cast<std::int64_t>(std::bit_width((rises ? step : -step) - 1));
  const Value distance = rises ? build.sub(bound, first) : build.sub(first, bound);
  const Value steps = build.min(build.shr(distance, shift), further_trips);
  return build.add(first, build.mul(steps, loop.step.value));
}

// Nothing here may wrap around, since ptxas takes `end - counter` for the trip count. A step that is too
// large, or leads away from the bound, gets an end that any counter has passed.
Value ordered_end(Builder& build, const CountedLoop& loop, const Value& further_trips,
                  std::uint64_t most_trips) {
  const Type type = unsigned_type(ptx::size_of(loop.type));
  const bool rises = loop.relation == "lt";
  const Value first = first_counter(build, loop);
  const Value bound(loop.bound, loop.type);
  const Value step = build.copy({loop.step, type});
  const Value stride = rises ? step : build.sub(Value(0).as(type), step);
  const Value distance = rises ? build.sub(bound.as(type), first) : build.sub(first.as(type), bound);
  const Value is_far = build.bit_and(build.compare(loop.relation, first, bound),
                                     build.compare("lt", build.mul(stride, further_trips), distance));
  const Value end = build.select(is_far, build.add(first, build.mul(step, further_trips)), bound);

  const std::uint64_t half = 1ULL << ((8 * ptx::size_of(type)) - 1);
  const Value is_sound =
      build.compare("lt", build.sub(stride, 1), static_cast<std::int64_t>(half / most_trips));
  const std::uint64_t lowest = ptx::is_signed(loop.type) ? half : 0;
  return build.select(is_sound, end, sign_extend(rises ? lowest : lowest - 1, type));
}

Value continues(Builder& build, const CountedLoop& loop, const Value& end) {
  const Value counting = build.compare(loop.relation, {loop.counter, loop.type}, end);
  if (!loop.also) return counting;
  const Value also = build.value_of(loop.also->id);
  return build.bit_and(counting, loop.also->negated ? build.bit_not(also) : also);
}

}  // namespace

void strip_mine(Function& function, BlockId header, const CountedLoop& loop, const Value& further_trips,
                std::uint64_t most_trips, BlockId between) {
  const BlockId first = split_off(function, {header, 0});
  Builder build(function, header);
  const Value more = is_plain_register(further_trips.operand)
                         ? build.convert(unsigned_type(ptx::size_of(loop.type)), further_trips)
                         : further_trips;
  const Value end =
      loop.relation == "ne" ? exact_end(build, loop, more) : ordered_end(build, loop, more, most_trips);
  build.jump(first);

  build.move_to(loop.latch == header ? first : loop.latch);
  std::vector<Instruction>& code = function.blocks[build.block()].code;
  // Read afresh: an outer loop's poll may have taken the place of the exit.
  const BlockId taken = code[code.size() - 2].operands[0].id;
  const BlockId exit = taken == header ? code.back().operands[0].id : taken;
  code.resize(code.size() - 2);
  build.jump_if(continues(build, loop, end), first);
  build.branch(continues(build, loop, {loop.bound, loop.type}), between, exit);
}

}  // namespace longhaul::rewrite
