#include "rewrite/cost/term_graph.h"

#include <algorithm>
#include <array>
#include <bit>

#include "ptx/instructions.h"
#include "rewrite/analysis/simple_loop.h"

namespace longhaul::rewrite {
namespace {

constexpr std::size_t kLongestSum = 8;
constexpr std::uint64_t kLargestUnrolling = 64;
constexpr std::size_t kMostPredicatesFollowed = 8;
constexpr std::uint64_t kMinusOne = ~std::uint64_t{0};

}  // namespace

void Sum::add(const Sum& other, std::uint64_t factor) {
  constant += factor * other.constant;
  for (const auto& [term, multiple] : other.multiples) {
    if ((multiples[term] += factor * multiple) == 0) multiples.erase(term);
  }
}

TermId TermGraph::append(const Term& term) {
  Note note = {.origin = size()};
  for (std::size_t i = 0; i < term.input_count; ++i)
    note.varying_end = std::max(note.varying_end, notes_[term.inputs[i]].varying_end);
  terms_.push_back(term);
  notes_.push_back(note);
  return note.origin;
}

TermId TermGraph::add(Term term, std::initializer_list<TermId> inputs) {
  term.input_count = static_cast<std::uint8_t>(inputs.size());
  std::ranges::copy(inputs, term.inputs.begin());
  return append(term);
}

TermId TermGraph::add_like(TermId model, const std::array<TermId, 4>& inputs) {
  Term term = terms_[model];
  term.inputs = inputs;
  return append(term);
}

TermId TermGraph::add_varying(const Term& term, std::initializer_list<TermId> inputs) {
  const TermId id = add(term, inputs);
  notes_[id].varying_end = id + 1;
  return id;
}

void TermGraph::resolve(TermId unknown, TermId range) {
  terms_[unknown] = {.kind = Term::Kind::Either, .input_count = 2, .inputs = {range, range}};
}

TermId TermGraph::constant(std::int64_t value) {
  const auto [known, is_new] = leaves_.try_emplace({Term::Kind::Constant, value}, size());
  if (is_new) {
    add({.kind = Term::Kind::Constant, .value = value});
    notes_.back().sum = Sum{.constant = static_cast<std::uint64_t>(value)};
  }
  return known->second;
}

TermId TermGraph::of_operand(const Operand& operand) {
  static constexpr auto kSpecials =
      std::to_array<std::pair<std::string_view, Term::Kind>>({{"%tid.", Term::Kind::ThreadIndex},
                                                              {"%ntid.", Term::Kind::BlockSize},
                                                              {"%ctaid.", Term::Kind::BlockIndex},
                                                              {"%nctaid.", Term::Kind::GridSize}});
  if (operand.is(Operand::Kind::Integer)) return constant(operand.value);
  for (const auto& [prefix, kind] : kSpecials) {
    if (!operand.is(Operand::Kind::Special) || !operand.name.starts_with(prefix)) continue;
    const std::size_t axis = std::string_view("xyz").find(operand.name.back());
    if (axis == std::string_view::npos) break;
    const auto [known, is_new] = leaves_.try_emplace({kind, static_cast<std::int64_t>(axis)}, size());
    if (is_new) add({.kind = kind, .value = known->first.second});
    return known->second;
  }
  const Range range = range_of_constant(operand);
  return range ? add_varying({.kind = Term::Kind::Either}, {constant(range->least), constant(range->most)})
               : add_varying();
}

std::optional<Sum> TermGraph::sum_for_mask(Type type, TermId value, std::uint64_t mask) {
  const auto bits = static_cast<std::uint64_t>(sign_extend(mask, type));
  const bool keeps_low_bits = bits % 2 == 1;
  const std::uint64_t divisor = keeps_low_bits ? bits + 1 : 0 - bits;
  if (!std::has_single_bit(divisor) || divisor > kLargestUnrolling) return std::nullopt;
  const TermId quotient = compute("shr", {ptx::name_of(type)}, {value, constant(std::countr_zero(divisor))});
  terms_[quotient].type = type;
  notes_[quotient].is_quotient = true;
  Sum result = keeps_low_bits ? as_sum(value) : Sum();
  result.add(as_sum(quotient), keeps_low_bits ? 0 - divisor : divisor);
  return result;
}

std::optional<Sum> TermGraph::sum_for(const Instruction& instruction, const std::array<TermId, 4>& inputs) {
  const std::string& opcode = instruction.opcode;
  if (!is_integer_type(ptx::type_of(instruction))) return std::nullopt;
  if (opcode == "and" && terms_[inputs[1]].kind == Term::Kind::Constant)
    return sum_for_mask(ptx::type_of(instruction).value_or(Type::B32), inputs[0], terms_[inputs[1]].value);
  Sum result;
  if (opcode == "add" || opcode == "sub") {
    result = as_sum(inputs[0]);
    result.add(as_sum(inputs[1]), opcode == "add" ? 1 : kMinusOne);
  } else if (opcode == "neg" || opcode == "not") {
    result.constant = opcode == "not" ? kMinusOne : 0;
    result.add(as_sum(inputs[0]), kMinusOne);
  } else if (opcode == "shl" || instruction.has("lo")) {
    const Sum factor = as_sum(inputs[1]);
    if (!factor.multiples.empty() || (opcode == "shl" && factor.constant > 63)) return std::nullopt;
    if (opcode == "mad") result = as_sum(inputs[2]);
    result.add(as_sum(inputs[0]), opcode == "shl" ? std::uint64_t{1} << factor.constant : factor.constant);
  } else {
    return std::nullopt;
  }
  if (result.multiples.size() > kLongestSum) return std::nullopt;
  return result;
}

TermId TermGraph::of_instruction(const Instruction& instruction, const std::array<TermId, 4>& inputs) {
  const IntervalOperation operation(instruction);
  const Term term = {.kind = Term::Kind::Operation,
                     .input_count = static_cast<std::uint8_t>(operation.inputs()),
                     .operation = operation,
                     .inputs = inputs};
  if (operation.inputs() == 0) return add_varying(term);
  // Old PTX may read the low half of a special register.
  const bool is_cut = instruction.operands[1].is(Operand::Kind::Special) &&
                      ptx::size_of(ptx::type_of(instruction).value_or(Type::B32)) < 4;
  if (instruction.opcode == "mov" && !is_cut) return inputs[0];
  std::optional<Sum> sum = sum_for(instruction, inputs);
  const TermId id = append(term);
  notes_[id].source = &instruction;
  notes_[id].sum = std::move(sum);
  return id;
}

TermId TermGraph::compute(std::string_view opcode, std::initializer_list<std::string_view> modifiers,
                          std::initializer_list<TermId> inputs) {
  const Instruction instruction = {.opcode = std::string(opcode),
                                   .modifiers = {modifiers.begin(), modifiers.end()},
                                   .operands = std::vector(inputs.size() + 1, register_operand(0))};
  return add({.kind = Term::Kind::Operation, .operation = IntervalOperation(instruction)}, inputs);
}

TermId TermGraph::of_sum(const Sum& sum, Type type) {
  TermId total = constant(sign_extend(sum.constant, type));
  for (const auto& [term, multiple] : sum.multiples)
    total = compute("mad", {"lo", "s64"}, {term, constant(sign_extend(multiple, type)), total});
  return total;
}

TermId TermGraph::merge(TermId a, TermId b) {
  if (origin(a) != origin(b)) return add_varying({.kind = Term::Kind::Either}, {a, b});
  // Only what both paths know about the value still holds.
  while (a != b) {
    TermId& later = a > b ? a : b;
    later = terms_[later].inputs[terms_[later].value];
  }
  return a;
}

TermId TermGraph::narrow(TermId value, const Fact& fact, std::size_t side) {
  Term term = terms_[fact.comparison];
  term.kind = Term::Kind::Narrowed;
  term.outcome = fact.outcome;
  term.value = static_cast<std::int64_t>(side);
  term.inputs[side] = value;
  const TermId id = append(term);
  notes_[id].origin = origin(value);
  return id;
}

std::vector<Fact> TermGraph::facts_of(TermId predicate, bool outcome) const {
  std::vector<Fact> facts;
  std::vector<Fact> known = {{predicate, outcome}};
  for (std::size_t i = 0; i < std::min(known.size(), kMostPredicatesFollowed); ++i) {
    const Fact fact = {origin(known[i].comparison), known[i].outcome};
    const Instruction* instruction = source(fact.comparison);
    if (!instruction) continue;
    const Term& term = terms_[fact.comparison];
    if (term.operation.compares()) facts.push_back(fact);
    if (instruction->opcode == "not") known.push_back({term.inputs[0], !fact.outcome});
    if (instruction->opcode == (fact.outcome ? "and" : "or"))
      known.insert(known.end(), {{term.inputs[0], fact.outcome}, {term.inputs[1], fact.outcome}});
  }
  return facts;
}

Sum TermGraph::as_sum(TermId id) const {
  const std::optional<Sum>& sum = notes_[origin(id)].sum;
  return sum ? *sum : Sum{.multiples = {{origin(id), 1}}};
}

// The graph has no cycle, because resolve() is given only ranges that are known before their loop begins.
void TermGraph::finish(CostFormula& formula) const {
  constexpr TermId kUnused = ~TermId{0};
  std::vector<TermId> renumbered(terms_.size(), kUnused);
  for (Region& region : formula.regions) {
    for (std::vector<TermId> pending = {region.times}; !pending.empty();) {
      const TermId id = pending.back();
      Term term = terms_[id];
      for (TermId& input : std::span(term.inputs).first(term.input_count)) {
        if (renumbered[input] == kUnused) pending.push_back(input);
        input = renumbered[input];
      }
      if (pending.back() != id) continue;
      pending.pop_back();
      if (renumbered[id] != kUnused) continue;
      renumbered[id] = static_cast<TermId>(formula.terms.size());
      formula.terms.push_back(term);
    }
    region.times = renumbered[region.times];
  }
}

}  // namespace longhaul::rewrite
