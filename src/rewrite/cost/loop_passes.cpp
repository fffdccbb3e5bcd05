#include "rewrite/cost/loop_passes.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/analysis/simple_loop.h"

namespace longhaul::rewrite {
namespace {

// This many iterations halve any 32-bit number to zero.
constexpr int kUnrolledIterations = 34;
constexpr std::size_t kMostUnrolledTerms = 512;
constexpr std::size_t kMostTestsUnrolled = 4;
constexpr std::size_t kMostWays = 4;

// Returns the relation that input `side` of a comparison has to the other input, unless that is equality.
std::optional<Relation> relation_of(std::string_view name, std::size_t side, bool outcome) {
  if (name == "eq" || name == "ne") {
    if ((name == "ne") != outcome) return std::nullopt;
    return Relation::Unequal;
  }
  const bool is_below = ((name[0] == 'l') == outcome) == (side == 0);
  const bool is_strict = (name[1] == 't') == outcome;
  if (is_below) return is_strict ? Relation::Less : Relation::AtMost;
  return is_strict ? Relation::Greater : Relation::AtLeast;
}

// Only a power of two still divides a sum that has wrapped around.
bool divides(std::int64_t step, const Sum& sum) {
  const auto stride = step < 0 ? 0 - static_cast<std::uint64_t>(step) : static_cast<std::uint64_t>(step);
  return std::has_single_bit(stride) && sum.constant % stride == 0 &&
         std::ranges::all_of(sum.multiples, [&](const auto& each) { return each.second % stride == 0; });
}

class LoopSolver {
 public:
  LoopSolver(TermGraph& graph, const LoopTerms& loop) : graph_(graph), loop_(loop) {
    for (const Carried& carried : loop.carried) {
      carried_[carried.at_header] = &carried;
      Sum step = graph.as_sum(carried.at_latch);
      step.add(graph.as_sum(carried.at_header), ~std::uint64_t{0});
      if (is_integer_type(carried.type) && is_invariant(step)) steps_[carried.at_header] = std::move(step);
    }
  }

  TermId solve() {
    std::optional<TermId> closed;
    for (const Fact& test : loop_.tests) {
      for (const std::size_t side : {0, 1}) {
        if (const auto found = closed_form(test, side)) keep_fewest(closed, *found);
      }
    }
    const TermId passes = closed ? *closed : unrolled();
    std::vector<std::pair<TermId, TermId>> ranges;
    for (const Carried& carried : loop_.carried) {
      if (const auto range = range_of(carried, passes)) ranges.emplace_back(carried.at_header, *range);
    }
    for (const auto& [unknown, range] : ranges) graph_.resolve(unknown, range);
    return graph_.compute("add", {"s64"}, {passes, graph_.constant(1)});
  }

 private:
  bool varies(TermId term) const { return graph_.varies_since(term, loop_.first); }

  bool is_invariant(const Sum& sum) const {
    return std::ranges::none_of(sum.multiples, [&](const auto& each) { return varies(each.first); });
  }

  // Drops what the loop's own branches have shown about the value.
  TermId before_loop(TermId value) const {
    while (varies(value) && graph_[value].kind == Term::Kind::Narrowed)
      value = graph_[value].inputs[graph_[value].value];
    return value;
  }

  // Returns how often the test can pass, if its input `side` is a counter and its other input is invariant.
  std::optional<TermId> closed_form(const Fact& test, std::size_t side) {
    const Instruction& comparison = *graph_.source(test.comparison);
    const auto relation = relation_of(comparison.modifiers[0], side, test.outcome);
    const TermId limit = graph_[test.comparison].inputs[1 - side];
    Sum difference = graph_.as_sum(limit);
    if (!relation || !is_invariant(difference)) return std::nullopt;
    const Type type = ptx::type_of(comparison).value_or(Type::B32);
    Term term = {.kind = Term::Kind::Passes, .type = type, .counter_type = type, .relation = *relation};
    const TermId fixed = varies(before_loop(limit)) ? graph_.of_sum(difference, type) : before_loop(limit);

    TermId counter = graph_[test.comparison].inputs[side];
    if (const Instruction* made = graph_.source(counter); made && made->opcode == "cvt") {
      term.counter_type = ptx::type_of(*made).value_or(type);
      const std::uint32_t wide = ptx::size_of(ptx::type_named(made->modifiers[0]).value_or(Type::U8));
      if (*relation == Relation::Unequal || !is_integer_type(term.counter_type) ||
          wide != ptx::size_of(type) || ptx::size_of(term.counter_type) >= wide)
        return std::nullopt;
      counter = graph_[graph_.origin(counter)].inputs[0];
    }

    const Sum tested = graph_.as_sum(counter);
    Sum first = {.constant = tested.constant};
    Sum step;
    for (const auto& [part, factor] : tested.multiples) {
      if (varies(part) && !steps_.contains(part)) return std::nullopt;
      first.add({.multiples = {{varies(part) ? carried_.at(part)->on_entry : part, 1}}}, factor);
      if (varies(part)) step.add(steps_.at(part), factor);
    }
    if (step == Sum()) return std::nullopt;
    difference.constant -= first.constant;
    for (const auto& [part, factor] : first.multiples) difference.add(graph_.as_sum(part), 0 - factor);
    term.is_multiple = step.multiples.empty() && divides(sign_extend(step.constant, type), difference);

    const TermId start = graph_.of_sum(first, term.counter_type);
    const TermId stride = graph_.of_sum(step, term.counter_type);
    std::optional<TermId> best;
    for (const Sum& way : with_known_quotients(difference))
      keep_fewest(best, graph_.add(term, {start, stride, fixed, graph_.of_sum(way, type)}));
    return best;
  }

  // A loop that is unrolled 4 times runs `n >> 2` passes, behind a branch such as `n - 1 >= 3`. This returns
  // the sum, and the other ways to compute it that use what such branches show.
  std::vector<Sum> with_known_quotients(const Sum& sum) {
    std::vector<Sum> ways = {sum};
    for (const auto& [part, factor] : sum.multiples) {
      if (!graph_.is_quotient(part)) continue;
      std::array<TermId, 4> inputs = graph_[part].inputs;
      const Sum dividend = graph_.as_sum(inputs[0]);
      for (const TermId known : loop_.narrowed) {
        const Sum similar = graph_.as_sum(known);
        if (similar.multiples != dividend.multiples || ways.size() > kMostWays) continue;
        inputs[0] = graph_.of_sum({dividend.constant - similar.constant, {{known, 1}}}, graph_[part].type);
        Sum& way = ways.emplace_back(sum);
        way.multiples.erase(part);
        way.multiples[graph_.add_like(part, inputs)] = factor;
      }
    }
    return ways;
  }

  void keep_fewest(std::optional<TermId>& best, TermId passes) {
    best = best ? graph_.add({.kind = Term::Kind::Fewest}, {*best, passes}) : passes;
  }

  TermId unrolled() {
    const TermId unknown = graph_.add({});
    std::vector<Fact> tests;
    for (const Fact& test : loop_.tests) {
      if (tests.size() < kMostTestsUnrolled && follows_from_entry(test.comparison)) tests.push_back(test);
    }
    if (tests.empty()) return unknown;
    TermId goes_on = graph_.constant(1);
    TermId passes = graph_.constant(0);
    for (int iteration = 0; iteration < kUnrolledIterations; ++iteration) {
      for (const Fact& test : tests) {
        const TermId result = in_iteration(test.comparison, iteration);
        goes_on = graph_.compute(
            "and", {"pred"}, {goes_on, test.outcome ? result : graph_.compute("not", {"pred"}, {result})});
      }
      passes = graph_.compute("add", {"s64"}, {passes, goes_on});
    }
    outlasts_unrolled_ = goes_on;
    return unless_unfinished(graph_.add({.kind = Term::Kind::Either}, {graph_.constant(0), passes}));
  }

  // Returns `range` if the loop has ended within the unrolled iterations, and otherwise an unknown one.
  TermId unless_unfinished(TermId range) {
    return graph_.compute("selp", {"s64"}, {graph_.add({}), range, outlasts_unrolled_});
  }

  // Returns whether the comparison depends on a carried value, and on few terms of the loop. It is not worth
  // unrolling otherwise.
  bool follows_from_entry(TermId comparison) const {
    std::vector<TermId> found = {comparison};
    const auto visit = [&](TermId term) {
      if (varies(term) && std::ranges::count(found, term) == 0) found.push_back(term);
    };
    bool is_carried = false;
    for (std::size_t i = 0; i < found.size(); ++i) {
      const Term& term = graph_[found[i]];
      const auto carried = carried_.find(found[i]);
      if (found.size() > kMostUnrolledTerms / kUnrolledIterations) return false;
      if (carried != carried_.end()) visit(carried->second->at_latch);
      is_carried |= carried != carried_.end();
      std::ranges::for_each(std::span(term.inputs).first(term.input_count), visit);
    }
    return is_carried;
  }

  TermId in_iteration(TermId term, int iteration) {
    if (!varies(term)) return term;
    if (const auto known = copies_.find({term, iteration}); known != copies_.end()) return known->second;
    TermId copy = 0;
    if (const auto carried = carried_.find(term); carried != carried_.end()) {
      copy =
          iteration == 0 ? carried->second->on_entry : in_iteration(carried->second->at_latch, iteration - 1);
    } else {
      std::array<TermId, 4> inputs = graph_[term].inputs;
      for (TermId& input : std::span(inputs).first(graph_[term].input_count))
        input = in_iteration(input, iteration);
      copy = graph_.add_like(term, inputs);
    }
    return copies_[{term, iteration}] = copy;
  }

  std::optional<TermId> range_of(const Carried& carried, TermId passes) {
    if (const auto step = steps_.find(carried.at_header); step != steps_.end()) {
      return graph_.compute("mad", {"lo", "s64"},
                            {graph_.of_sum(step->second, carried.type), passes, carried.on_entry});
    }
    if (!copies_.contains({carried.at_header, 0})) return std::nullopt;
    TermId range = carried.on_entry;
    for (int iteration = 1; iteration < kUnrolledIterations; ++iteration)
      range = graph_.add({.kind = Term::Kind::Either}, {range, in_iteration(carried.at_header, iteration)});
    return unless_unfinished(range);
  }

  TermGraph& graph_;
  const LoopTerms& loop_;
  // The key of these two is the term at the header.
  std::map<TermId, const Carried*> carried_;
  std::map<TermId, Sum> steps_;
  std::map<std::pair<TermId, int>, TermId> copies_;
  TermId outlasts_unrolled_ = 0;  // This predicate holds if the loop goes on after the unrolled iterations.
};

}  // namespace

TermId solve_loop(TermGraph& graph, const LoopTerms& loop) { return LoopSolver(graph, loop).solve(); }

}  // namespace longhaul::rewrite
