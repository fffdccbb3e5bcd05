#include "rewrite/cost/register_terms.h"

#include <algorithm>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/analysis/simple_loop.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// The driver may lay out parameters that are aligned to more than this in a way of its own.
constexpr std::uint32_t kLargestPlainAlignment = 16;

bool loads_parameter(const Instruction& instruction) {
  return instruction.opcode == "ld" && (instruction.has("param") || instruction.has("param::entry"));
}

}  // namespace

RegisterTerms::RegisterTerms(const Function& function, TermGraph& graph)
    : function_(function), graph_(graph), places_(function.registers.size(), kNone) {
  const auto is_plain = [](const ptx::Variable& each) {
    return each.effective_alignment() <= kLargestPlainAlignment;
  };
  if (function.is_kernel && std::ranges::all_of(function.signature.parameters, is_plain))
    layout_ = ptx::lay_out(function.signature.parameters);

  std::vector<std::vector<const Instruction*>> writers(function.registers.size());
  for_each_instruction(function, [&](const Instruction& instruction) {
    if (instruction.opcode == "bra" && instruction.guard) follow(instruction.guard->predicate);
    if (IntervalOperation(instruction).inputs() == 0 && !loads_parameter(instruction)) return;
    ptx::for_each_written(instruction, ptx::semantics_of(instruction),
                          [&](RegisterId id) { writers[id].push_back(&instruction); });
  });
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
  for (std::size_t i = 0; i < followed_.size(); ++i) {
    for (const Instruction* writer : writers[followed_[i]])
      ptx::for_each_read(*writer, ptx::semantics_of(*writer), [&](RegisterId id) { follow(id); });
  }
}

void RegisterTerms::follow(RegisterId id) {
  if (places_[id] != kNone) return;
  places_[id] = static_cast<std::uint32_t>(followed_.size());
  followed_.push_back(id);
}

TermId RegisterTerms::at(State& state, std::uint32_t place) {
  if (state[place] == kNone) state[place] = graph_.add_varying();
  return state[place];
}

TermId RegisterTerms::read(const Operand& operand, State& state) {
  if (is_plain_register(operand)) return at(state, places_[operand.id]);
  const TermId term = graph_.of_operand(operand);
  if (const auto offset = parameter_offset(operand, state)) parameter_addresses_[term] = *offset;
  return term;
}

// Returns the place in the parameter buffer that a symbol or a register points to.
std::optional<std::int64_t> RegisterTerms::parameter_offset(const Operand& operand,
                                                            const State& state) const {
  if (operand.is(Operand::Kind::Symbol)) {
    const std::vector<ptx::Variable>& parameters = function_.signature.parameters;
    const auto index = static_cast<std::size_t>(
        std::ranges::find(parameters, operand.name, &ptx::Variable::name) - parameters.begin());
    if (index >= layout_.offsets.size()) return std::nullopt;
    return layout_.offsets[index] + operand.value;
  }
  if (!is_plain_register(operand) || state[places_[operand.id]] == kNone) return std::nullopt;
  const Sum address = graph_.as_sum(state[places_[operand.id]]);
  if (address.multiples.size() != 1 || address.multiples.begin()->second != 1) return std::nullopt;
  const auto base = parameter_addresses_.find(address.multiples.begin()->first);
  if (base == parameter_addresses_.end()) return std::nullopt;
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(base->second) + address.constant);
}

std::optional<TermId> RegisterTerms::argument(const Instruction& load, std::size_t element,
                                              const State& state) {
  const Type type = ptx::type_of(load).value_or(Type::F32);
  const Operand& address = load.operands[1];
  const auto base = parameter_offset(address.elements[0], state);
  const std::uint64_t bytes = ptx::size_of(type);
  if (!base || ptx::is_float(type) || bytes > sizeof(std::int64_t)) return std::nullopt;
  const std::uint64_t offset =
      static_cast<std::uint64_t>(*base) + static_cast<std::uint64_t>(address.value) + (element * bytes);
  if (offset > layout_.bytes || offset + bytes > layout_.bytes) return std::nullopt;
  return graph_.add({.kind = Term::Kind::Argument, .type = type, .value = static_cast<std::int64_t>(offset)});
}

// Returns the term for one element of the instruction's destination.
TermId RegisterTerms::result_of(const Instruction& instruction, std::size_t element, State& state) {
  if (const auto found = loads_parameter(instruction) ? argument(instruction, element, state) : std::nullopt)
    return *found;
  std::array<TermId, 4> inputs = {};
  const std::size_t count = IntervalOperation(instruction).inputs();
  for (std::size_t i = 0; i < count; ++i) inputs[i] = read(instruction.operands[i + 1], state);
  return graph_.of_instruction(instruction, inputs);
}

void RegisterTerms::execute(const Instruction& instruction, State& state) {
  const ptx::Semantics semantics = ptx::semantics_of(instruction);
  if (!semantics.writes_first_operand || instruction.operands.empty()) return;
  std::vector<std::pair<std::uint32_t, TermId>> results;
  std::size_t element = 0;
  ptx::for_each_operand(instruction.operands[0], [&](const Operand& part) {
    if (!part.elements.empty()) return;
    if (part.is(Operand::Kind::Register) && places_[part.id] != kNone)
      results.emplace_back(places_[part.id], result_of(instruction, element, state));
    ++element;
  });
  for (const auto& [place, term] : results)
    state[place] = instruction.guard ? graph_.merge(at(state, place), term) : term;
}

void RegisterTerms::assume(TermId predicate, bool outcome, State& state) {
  for (const Fact& fact : graph_.facts_of(predicate, outcome)) {
    for (const std::size_t side : {0, 1}) {
      const TermId compared = graph_.origin(graph_[fact.comparison].inputs[side]);
      if (graph_[compared].kind == Term::Kind::Constant) continue;
      for (TermId& term : state) {
        if (term != kNone && graph_.origin(term) == compared) term = graph_.narrow(term, fact, side);
      }
    }
  }
}

void RegisterTerms::merge(const State& other, State& state) {
  for (std::size_t place = 0; place < state.size(); ++place) {
    const bool is_known = state[place] != kNone && other[place] != kNone;
    state[place] = is_known ? graph_.merge(state[place], other[place]) : kNone;
  }
}

}  // namespace longhaul::rewrite
