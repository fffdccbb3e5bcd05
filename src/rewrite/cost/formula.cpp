#include "rewrite/cost/formula.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "rewrite/analysis/simple_loop.h"

namespace longhaul::rewrite {
namespace {

using TermInputs = std::array<Range, 4>;

Range fewest(const Range& a, const Range& b) { return a && (!b || a->most <= b->most) ? a : b; }

Range as_unsigned(const Range& range, Type type) { return read_as(range, unsigned_type(ptx::size_of(type))); }

// Returns the values that the counter can have, and that the test sees unchanged.
Interval window_of(const Term& test) {
  const auto values_of = [](Type type) {
    constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
    return read_as({}, type).value_or(Interval{ptx::is_signed(type) ? -kMost : 0, kMost});
  };
  const Interval counter = values_of(test.counter_type);
  const Interval compared = values_of(test.type);
  return {std::max(counter.least, compared.least), std::min(counter.most, compared.most)};
}

// The counter must hit the limit exactly, or else it wraps around.
Range passes_while_unequal(const Term& test, const Interval& step, const TermInputs& in) {
  if (step.least != step.most || step.least == 0) return {};
  const std::int64_t stride = std::abs(step.least);
  const auto passes_over = [&](const Range& difference) {
    const Range way = as_unsigned(step.least > 0 ? difference : negative_of(difference), test.type);
    const bool hits =
        way && (stride == 1 || test.is_multiple || (way->least == way->most && way->most % stride == 0));
    return hits ? Interval{0, way->most / stride} : Range();
  };
  const auto& [first, unused, limit, difference] = in;
  return fewest(passes_over(difference),
                passes_over(first && limit ? Interval{limit->least - first->most, limit->most - first->least}
                                           : Range()));
}

// A counter that falls is mirrored, so that it rises.
Range passes_while_ordered(const Term& test, const Interval& signed_step, const TermInputs& in) {
  const bool rises = test.relation == Relation::Less || test.relation == Relation::AtMost;
  const std::int64_t gap = test.relation == Relation::Less || test.relation == Relation::Greater ? 1 : 0;
  const auto mirrored = [&](const Range& range) { return rises ? range : negative_of(range); };
  const Interval step = mirrored(signed_step).value_or(Interval{});
  const Interval window = mirrored(window_of(test)).value_or(Interval{});
  const Range first = mirrored(read_as(in[0], test.counter_type));
  const Range limit = mirrored(read_as(in[2], test.type));
  const bool is_widened = test.counter_type != test.type;
  const bool is_in_window = first && first->least >= window.least && first->most <= window.most;
  if (is_in_window && limit && first->least > limit->most - gap) return Interval{0, 0};

  if (step.least < 1 || (is_widened && !is_in_window)) return {};
  // The step after the last pass must not wrap around.
  const bool stays = limit ? limit->most - gap <= window.most - step.most : step.most == gap && !is_widened;
  if (!stays) return {};
  const auto passes_over = [&](std::int64_t way) {
    return Interval{0, way < gap ? 0 : ((way - gap) / step.least) + 1};
  };
  const Range way = is_widened ? Range() : as_unsigned(mirrored(in[3]), test.type);
  return fewest(first && limit ? passes_over(limit->most - first->least) : Range(),
                way ? passes_over(way->most) : Range());
}

Range passes(const Term& test, const TermInputs& in) {
  const std::uint32_t bytes = ptx::size_of(test.counter_type);
  const Range step = read_as(in[1], bytes == 8 ? Type::S64 : bytes == 4 ? Type::S32 : Type::S16);
  if (!step) return {};
  const Range found = test.relation == Relation::Unequal ? passes_while_unequal(test, *step, in)
                                                         : passes_while_ordered(test, *step, in);
  return found ? bounded(found->least, found->most) : found;
}

Range exactly(std::int64_t value) { return bounded(value, value); }

template <class T>
void append(std::string& bytes, const std::vector<T>& items) {
  static_assert(std::is_trivially_copyable_v<T>);
  const std::uint64_t count = items.size();
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  bytes.append(reinterpret_cast<const char*>(items.data()), count * sizeof(T));
}

template <class T>
bool take(std::string_view& bytes, std::vector<T>& items) {
  std::uint64_t count = 0;
  if (bytes.size() < sizeof count) return false;
  std::memcpy(&count, bytes.data(), sizeof count);
  bytes.remove_prefix(sizeof count);
  if (count > bytes.size() / sizeof(T)) return false;
  items.resize(count);
  bytes.copy(reinterpret_cast<char*>(items.data()), count * sizeof(T));
  bytes.remove_prefix(count * sizeof(T));
  return true;
}

}  // namespace

std::vector<std::int64_t> CostFormula::arguments_in(std::span<const std::byte> buffer) const {
  std::vector<std::int64_t> arguments;
  for (const Term& term : terms) {
    if (term.kind != Term::Kind::Argument) continue;
    std::uint64_t bits = 0;
    std::memcpy(&bits, &buffer[term.value], ptx::size_of(term.type));
    arguments.push_back(ptx::is_signed(term.type) ? sign_extend(bits, term.type)
                                                  : static_cast<std::int64_t>(bits));
  }
  return arguments;
}

std::optional<Work> CostFormula::evaluate(const Inputs& inputs) const {
  std::vector<Range> ranges;
  ranges.reserve(terms.size());
  auto argument = inputs.arguments.begin();
  const auto range_of = [&](const Term& term) -> Range {
    TermInputs in;
    for (std::size_t i = 0; i < term.input_count; ++i) in[i] = ranges[term.inputs[i]];
    switch (term.kind) {
      case Term::Kind::Unknown:
        return {};
      case Term::Kind::Constant:
        return exactly(term.value);
      case Term::Kind::Argument:
        return exactly(*argument++);
      case Term::Kind::ThreadIndex:
        return Interval{0, std::int64_t{inputs.block[term.value]} - 1};
      case Term::Kind::BlockSize:
        return exactly(inputs.block[term.value]);
      case Term::Kind::BlockIndex:
        return Interval{0, std::int64_t{inputs.grid[term.value]} - 1};
      case Term::Kind::GridSize:
        return exactly(inputs.grid[term.value]);
      case Term::Kind::Operation:
        return term.operation({in[0], in[1], in[2]});
      case Term::Kind::Narrowed:
        return term.operation.narrow({in[0], in[1]}, term.value, term.outcome);
      case Term::Kind::Either:
        return either(in[0], in[1]);
      case Term::Kind::Passes:
        return passes(term, in);
      case Term::Kind::Fewest:
        return fewest(in[0], in[1]);
    }
    return {};
  };

  // Far fewer passes than this already take years, and the limit keeps the products finite.
  constexpr double kMostPasses = 1e30;
  Work total;
  std::vector<double> counts;
  counts.reserve(regions.size());
  for (const Region& region : regions) {
    const double outer = counts.empty() ? 1 : counts[region.parent];
    // The terms are in the order of the regions, so those after a region with no bound are never evaluated.
    while (ranges.size() <= region.times) ranges.push_back(range_of(terms[ranges.size()]));
    const Range& times = ranges[region.times];
    if (outer > 0 && !times) return std::nullopt;
    counts.push_back(outer > 0 && times ? outer * static_cast<double>(times->most) : 0);
    if (counts.back() > kMostPasses) return std::nullopt;
    total.add(region.work, counts.back());
  }
  return total;
}

std::string CostFormula::to_bytes() const {
  std::string bytes;
  append(bytes, parameters);
  append(bytes, terms);
  append(bytes, regions);
  return bytes;
}

std::optional<CostFormula> CostFormula::from_bytes(std::string_view bytes) {
  CostFormula formula;
  if (!take(bytes, formula.parameters) || !take(bytes, formula.terms) || !take(bytes, formula.regions))
    return std::nullopt;
  return formula;
}

}  // namespace longhaul::rewrite
