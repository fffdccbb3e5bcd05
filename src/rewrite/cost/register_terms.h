// Follows the registers that decide a function's branches, and gives each its term at each point.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "rewrite/cost/term_graph.h"
#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

class RegisterTerms {
 public:
  // A State has a term for each register that is followed, or kNone if nothing is known about it.
  using State = std::vector<TermId>;

  RegisterTerms(const Function& function, TermGraph& graph);

  // Returns the registers that are followed, in the order of a State.
  const std::vector<RegisterId>& followed() const { return followed_; }
  // Returns the register's index in a State, or kNone.
  std::uint32_t place_of(RegisterId id) const { return places_[id]; }

  // Returns the term at this index, and makes an unknown one if there is none.
  TermId at(State& state, std::uint32_t place);
  void execute(const Instruction& instruction, State& state);
  // Narrows the state by the knowledge that a predicate has this outcome.
  void assume(TermId predicate, bool outcome, State& state);
  // Makes `state` hold on the path of `other` too.
  void merge(const State& other, State& state);

 private:
  void follow(RegisterId id);
  TermId read(const Operand& operand, State& state);
  std::optional<std::int64_t> parameter_offset(const Operand& operand, const State& state) const;
  std::optional<TermId> argument(const Instruction& load, std::size_t element, const State& state);
  TermId result_of(const Instruction& instruction, std::size_t element, State& state);

  const Function& function_;
  TermGraph& graph_;
  ptx::ParameterLayout layout_;  // It is empty unless the function is a kernel whose arguments can be read.
  std::vector<RegisterId> followed_;
  std::vector<std::uint32_t> places_;
  std::map<TermId, std::int64_t> parameter_addresses_;  // These terms are offsets in the parameter buffer.
};

}  // namespace longhaul::rewrite
