// Counted loops of any width, comparison and step, near the edges of their type.
//
// Shapes are drawn blindly and then simulated, and only those that end soon are kept. That admits loops that
// nobody would think to write, such as one that ends by wrapping round.
#include <fmt/core.h>

#include <algorithm>

#include "differential/generator/statements.h"

namespace longhaul::differential {
namespace {

enum class Relation : std::uint8_t { Lt, Le, Gt, Ge, Ne, Eq };
constexpr const char* kRelationNames[] = {"lt", "le", "gt", "ge", "ne", "eq"};
constexpr Relation kSwapped[] = {Relation::Gt, Relation::Ge, Relation::Lt,
                                 Relation::Le, Relation::Ne, Relation::Eq};
constexpr Relation kOpposite[] = {Relation::Ge, Relation::Gt, Relation::Le,
                                  Relation::Lt, Relation::Eq, Relation::Ne};

enum class TestPlace : std::uint8_t { Top, BeforeStep, AfterStep };

// The loop goes on while `counter relation bound`. At run time a number below `spread` is drawn, and the
// bound moves away by that many steps, or else the start does.
struct CountedShape {
  unsigned bits = 32;
  bool is_signed = false;
  Relation relation = Relation::Lt;
  TestPlace place = TestPlace::AfterStep;
  std::uint64_t start = 0, bound = 0, step = 1;
  unsigned spread = 1;
  bool start_varies = false;

  std::uint64_t all_ones() const { return ~std::uint64_t{0} >> (64 - bits); }
  std::uint64_t sign_bit() const { return std::uint64_t{1} << (bits - 1); }
  std::int64_t literal(std::uint64_t value) const {
    return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
  }
  std::string type() const { return fmt::format("{}{}", is_signed ? 's' : 'u', bits); }
};

bool goes_on(const CountedShape& shape, std::uint64_t counter, std::uint64_t bound) {
  const std::uint64_t flip = shape.is_signed ? shape.sign_bit() : 0;
  const std::uint64_t a = (counter ^ flip) & shape.all_ones();
  const std::uint64_t b = (bound ^ flip) & shape.all_ones();
  const bool outcomes[] = {a<b, a <= b, a> b, a >= b, a != b, a == b};
  return outcomes[static_cast<int>(shape.relation)];
}

// Counts no further than `limit` + 1.
unsigned simulate(const CountedShape& shape, unsigned drawn, unsigned limit) {
  std::uint64_t counter = shape.start - (shape.start_varies ? drawn * shape.step : 0);
  const std::uint64_t bound = shape.bound + (shape.start_varies ? 0 : drawn * shape.step);
  if (shape.place == TestPlace::Top && !goes_on(shape, counter, bound)) return 0;
  unsigned trips = 1;
  if (shape.place != TestPlace::BeforeStep) counter += shape.step;
  for (; trips <= limit && goes_on(shape, counter, bound); ++trips) counter += shape.step;
  return trips;
}

// ptxas unrolls as if no counter wrapped around, even after its last test, and then gets the original wrong.
bool nears_wrap(const CountedShape& shape, unsigned trips) {
  const std::uint64_t stride = std::min(shape.step, 0 - shape.step);
  if (stride > shape.sign_bit() / 64 / trips) return true;
  const std::uint64_t reach = (trips + 8) * stride;
  const auto near = [&](std::uint64_t edge) {
    return ((shape.start - edge + reach) & shape.all_ones()) <= 2 * reach;
  };
  return near(shape.sign_bit()) || (!shape.is_signed && near(0));
}

CountedShape draw_shape(Random& random, unsigned trips) {
  CountedShape shape;
  shape.bits = random.pick({16, 32, 32, 32, 64});
  shape.is_signed = random.percent(50);
  shape.relation = static_cast<Relation>(random.below(5));
  shape.place =
      random.pick({TestPlace::Top, TestPlace::BeforeStep, TestPlace::AfterStep, TestPlace::AfterStep});
  const std::uint64_t stride =
      random.pick<std::uint64_t>({1, 1, 1, 2, 3, 4, 7, 256, shape.sign_bit() / trips - 1});
  shape.step = random.percent(60) ? stride : 0 - stride;
  shape.spread = random.percent(25) ? 1 : std::min(trips, 6U);
  shape.start_varies = random.percent(40);

  const unsigned fewest = trips + 1 - shape.spread;
  const std::uint64_t edge =
      random.pick<std::uint64_t>({0, 0, shape.sign_bit(), std::uint64_t{1} << 32, random.next()});
  const unsigned steps_to_edge = random.pick({0U, fewest, trips, trips + 1, random.below(trips)});
  shape.start = edge - steps_to_edge * shape.step + random.pick({0, 0, -1, 1});
  shape.bound = shape.start + fewest * shape.step + random.pick({0, 0, 0, -1, 1});
  // Facing away from its bound, a counter can only end by wrapping.
  if (random.percent(10)) shape.bound = shape.start - shape.spread * shape.step;
  return shape;
}

CountedShape finite_shape(Random& random, unsigned trips) {
  while (true) {
    const CountedShape shape = draw_shape(random, trips);
    unsigned most = 0;
    for (unsigned drawn = 0; drawn < shape.spread; ++drawn)
      most = std::max(most, simulate(shape, drawn, trips + 1));
    if (most <= trips + 1 && most > trips / 2) return shape;
  }
}

// Returns the guard under which the loop goes on, spelled in one of four ways.
std::string write_test(Routine& r, const CountedShape& shape, const std::string& counter, const Term& bound) {
  const bool swaps = r.random.percent(30);
  const bool opposes = r.random.percent(30);
  Relation relation = swaps ? kSwapped[static_cast<int>(shape.relation)] : shape.relation;
  if (opposes) relation = kOpposite[static_cast<int>(relation)];
  const std::string comparison =
      fmt::format("{}.{}", kRelationNames[static_cast<int>(relation)], shape.type());
  const std::string outcome =
      swaps ? r.test(comparison, {bound, counter}) : r.test(comparison, {counter, bound});
  return opposes ? negated(outcome) : outcome;
}

Term literal_or_register(Routine& r, const CountedShape& shape, std::uint64_t value) {
  if (r.random.percent(70)) return shape.literal(value);
  return r.compute("mov." + shape.type(), {shape.literal(value)});
}

void write_step(Routine& r, const CountedShape& shape, const std::string& counter, const Term& step) {
  const std::string type = shape.type();
  switch (r.random.below(5)) {
    case 0:
      return r.emit("sub." + type, {counter, counter, shape.literal(0 - shape.step)});
    case 1:
      return r.emit("mov." + type, {counter, r.compute("add." + type, {counter, step})});
    default:
      return r.emit("add." + type, {counter, counter, step});
  }
}

// As in `i < n && !done`.
std::string with_second_test(Routine& r, const Scope& body, const std::string& again, unsigned odds) {
  const std::string drawn = number(r, body, odds);
  if (again.starts_with('!'))
    return negated(r.compute("or.pred", {negated(again), r.test("eq.u32", {drawn, 0})}));
  return r.compute("and.pred", {r.test("ne.u32", {drawn, 0}), again});
}

void write_loop(Routine& r, const Scope& scope, unsigned trips, void (*write_body)(Routine&, const Scope&)) {
  const CountedShape shape = finite_shape(r.random, trips);
  const std::string type = shape.type();
  const auto moved = [&](std::uint64_t base, std::uint64_t step) {
    const std::string drawn =
        r.compute_as(type, fmt::format("cvt.u{}.u32", shape.bits), {number(r, scope, shape.spread)});
    return r.compute("mad.lo." + type, {drawn, shape.literal(step), shape.literal(base)});
  };
  const std::string counter = shape.spread > 1 && shape.start_varies
                                  ? moved(shape.start, 0 - shape.step)
                                  : r.compute("mov." + type, {shape.literal(shape.start)});
  const Term bound = shape.spread > 1 && !shape.start_varies ? Term(moved(shape.bound, shape.step))
                                                             : literal_or_register(r, shape, shape.bound);
  const Term step = literal_or_register(r, shape, shape.step);
  const auto low_word = [&] {
    return shape.bits == 32 ? counter
                            : r.compute_as("u32", fmt::format("cvt.u32.u{}", shape.bits), {counter});
  };

  const std::string head = r.new_name("Counted");
  const std::string latch = r.new_name("Latch");
  const std::string end = r.new_name("EndCounted");
  r.place(head);
  if (r.random.percent(20) || nears_wrap(shape, trips)) r.line(".pragma \"nounroll\";");
  if (shape.place == TestPlace::Top) r.emit_if(negated(write_test(r, shape, counter, bound)), "bra", {end});
  Scope body = scope.share(trips);
  body.uniform.push_back(low_word());
  body.escapes.insert(body.escapes.end(), {latch, end});
  stir(r, body.uniform.back());
  write_body(r, body);

  r.place(latch);
  std::string again;
  if (shape.place == TestPlace::BeforeStep) again = write_test(r, shape, counter, bound);
  write_step(r, shape, counter, step);
  if (shape.place == TestPlace::AfterStep) again = write_test(r, shape, counter, bound);
  if (!again.empty() && r.random.percent(15)) again = with_second_test(r, body, again, 2 * trips);
  if (again.empty()) {
    r.emit("bra.uni", {head});
  } else if (r.random.percent(70)) {
    r.emit_if(again, "bra", {head});
  } else {
    r.emit_if(negated(again), "bra", {end});
    r.emit("bra.uni", {head});
  }
  r.place(end);
  if (r.random.percent(70)) stir(r, low_word());
}

}  // namespace

void counted_loop(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  write_loop(r, inner, r.random.between(2, std::clamp(scope.budget, 3U, 11U)), sequence);
}

// Long enough to be cut into strips of the usual length.
void long_counted_loop(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const unsigned trips = r.random.pick({256, 512, 1024, 2048, 3000});
  write_loop(r, inner, trips - 3 + r.random.below(8), r.random.pick({arithmetic, carry_chain, statement}));
}

}  // namespace longhaul::differential
