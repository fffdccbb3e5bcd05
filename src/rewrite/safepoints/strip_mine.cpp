#include "rewrite/safepoints/strip_mine.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace longhaul::rewrite {
namespace {

// ptxas unrolls by up to 16, and looks that far ahead.
constexpr std::uint64_t kUnrollMargin = 32;

// StripEnd emits the code that computes the counter's value at the end of a strip. Its arithmetic is
// unsigned.
class StripEnd {
 public:
  StripEnd(Builder& build, const CountedLoop& loop)
      : build_(build),
        loop_(loop),
        type_(unsigned_type(ptx::size_of(loop.type))),
        half_(1ULL << ((8 * ptx::size_of(type_)) - 1)),
        rises_(loop.relation == "ne" ? loop.step.value > 0 : loop.relation == "lt"),
        first_(register_operand(loop.base), type_),
        bound_(loop.bound, type_),
        step_(build.copy({loop.step, type_})),
        stride_(rises_ ? step_ : build.sub(constant(0), step_)) {
    for (const Operand& offset : loop.offsets) first_ = build.add(first_, {offset, type_});
  }

  // In any unusual case the result is the counter's first value, which makes a strip of one trip.
  Value after(const Value& further_trips, std::uint64_t most_trips) {
    const Value end = loop_.relation == "ne" ? exact_end(further_trips) : ordered_end(further_trips);
    return build_.select(is_ordinary(most_trips + kUnrollMargin), end, first_);
  }

 private:
  Value constant(std::uint64_t value) const { return Value(sign_extend(value, type_)).as(type_); }
  Value ahead(const Value& from, const Value& to) {
    return rises_ ? build_.sub(to, from) : build_.sub(from, to);
  }

  // The step must be small and lead towards the bound. And the strip must keep clear of the largest signed
  // number, because ptxas unrolls with signed comparisons, and overruns an end that lies just beyond it.
  Value is_ordinary(std::uint64_t trips) {
    const Value is_small = build_.compare("lt", build_.sub(stride_, 1), constant(half_ / 2 / trips));
    const Value reach = build_.mul(stride_, constant(trips));
    const Value place = build_.add(build_.add(first_, constant(half_)), reach);
    return build_.bit_and(is_small, build_.compare("gt", place, build_.add(reach, reach)));
  }

  // Returns a value that the counter reaches no later than it reaches the bound.
  Value exact_end(const Value& further_trips) {
    // Dividing by the next power of two is cheap, and errs towards a shorter strip.
    const auto shift =
        static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(std::abs(loop_.step.value)) - 1));
    const Value steps = build_.min(build_.shr(ahead(first_, bound_), shift), further_trips);
    return build_.add(first_, build_.mul(steps, step_));
  }

  Value ordered_end(const Value& further_trips) {
    const Value is_far = build_.compare("lt", build_.mul(stride_, further_trips), ahead(first_, bound_));
    const Value far_end = build_.add(first_, build_.mul(step_, further_trips));
    // A counter that could leap over the bound and wrap around might never end the strip.
    const std::uint64_t lowest = ptx::is_signed(loop_.type) ? half_ : 0;
    const Value room = ahead(bound_, constant(rises_ ? lowest - 1 : lowest));
    const Value near_end = build_.select(build_.compare("ge", room, build_.sub(stride_, 1)), bound_, first_);
    return build_.select(build_.compare(loop_.relation, first_.as(loop_.type), bound_),
                         build_.select(is_far, far_end, near_end), first_);
  }

  Builder& build_;
  const CountedLoop& loop_;
  Type type_;
  std::uint64_t half_;
  bool rises_;
  Value first_;
  Value bound_;
  Value step_;
  Value stride_;
};

Value continues(Builder& build, const CountedLoop& loop, const Value& end) {
  const Value counting = build.compare(loop.relation, {loop.counter, loop.type}, end);
  if (!loop.also) return counting;
  const Value also = build.value_of(loop.also->id);
  return build.bit_and(counting, loop.also->negated ? build.bit_not(also) : also);
}

}  // namespace

void strip_mine(Function& function, BlockId header, const CountedLoop& loop, const Value& further_trips,
                std::uint64_t most_trips, BlockId between, bool tests_early) {
  const BlockId first = split_off(function, {header, 0});
  Builder build(function, header);
  const Value more = is_plain_register(further_trips.operand)
                         ? build.convert(unsigned_type(ptx::size_of(loop.type)), further_trips)
                         : further_trips;
  const Value end = StripEnd(build, loop).after(more, most_trips);
  std::optional<Value> goes_on;
  if (tests_early && loop.relation == "ne" && !loop.also) {
    Value last = end;
    for (const Operand& offset : loop.offsets) last = build.sub(last, {offset, last.type});
    goes_on = Builder(function, first).compare("ne", {register_operand(loop.base), last.type}, last);
    std::vector<Instruction>& trip = function.blocks[first].code;
    std::rotate(trip.begin(), trip.end() - 1, trip.end());
  }
  build.jump(first);

  build.move_to(loop.latch == header ? first : loop.latch);
  std::vector<Instruction>& code = function.blocks[build.block()].code;
  // The exit is read from the code, because an outer loop's poll may have taken its place.
  const BlockId taken = code[code.size() - 2].operands[0].id;
  const BlockId exit = taken == header ? code.back().operands[0].id : taken;
  code.resize(code.size() - 2);
  build.jump_if(goes_on ? *goes_on : continues(build, loop, end), first);
  build.branch(continues(build, loop, {loop.bound, loop.type}), between, exit);
}

}  // namespace longhaul::rewrite
