// TermGraph builds the terms of a CostFormula. While it does, it also knows which terms stand for the same
// value, and which are sums of others. So it can tell that `(start + 8) - start` is 8 whatever `start` holds.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "rewrite/cost/formula.h"

namespace longhaul::rewrite {

// A Sum is a constant plus multiples of terms. It wraps around as the register that holds it does.
struct Sum {
  void add(const Sum& other, std::uint64_t factor);
  bool operator==(const Sum&) const = default;

  std::uint64_t constant = 0;
  std::map<TermId, std::uint64_t> multiples;  // No factor is zero.
};

// A Fact says that a comparison gave this outcome.
struct Fact {
  TermId comparison = 0;
  bool outcome = false;
};

class TermGraph {
 public:
  // The next term gets this id.
  TermId size() const { return static_cast<TermId>(terms_.size()); }
  const Term& operator[](TermId id) const { return terms_[id]; }

  // Adds a term that is a function of its inputs, or of the launch.
  TermId add(Term term, std::initializer_list<TermId> inputs = {});
  // Adds a term that is like `model`, but has these inputs.
  TermId add_like(TermId model, const std::array<TermId, 4>& inputs);
  // Adds a term whose value may differ each time that it is computed.
  TermId add_varying(const Term& term = {}, std::initializer_list<TermId> inputs = {});
  // Gives a term that was unknown the range of another.
  void resolve(TermId unknown, TermId range);

  TermId constant(std::int64_t value);
  // Returns the term for an integer literal or a special register.
  TermId of_operand(const Operand& operand);
  // Returns the result of one of the kernel's instructions, which must outlive the graph.
  TermId of_instruction(const Instruction& instruction, const std::array<TermId, 4>& inputs);
  // Returns the result of an instruction such as `add.s64` on these inputs.
  TermId compute(std::string_view opcode, std::initializer_list<std::string_view> modifiers,
                 std::initializer_list<TermId> inputs);
  TermId of_sum(const Sum& sum, Type type);
  // Returns the value that is `a` on one path and `b` on another.
  TermId merge(TermId a, TermId b);
  // Returns `value`, which must stand for the same value as input `side` of the comparison, given the fact.
  TermId narrow(TermId value, const Fact& fact, std::size_t side);

  // Returns the comparisons that must have had a certain outcome if `predicate` has this one.
  std::vector<Fact> facts_of(TermId predicate, bool outcome) const;
  // Terms with the same origin stand for the same value, though their ranges may differ.
  TermId origin(TermId id) const { return notes_[id].origin; }
  // Returns the kernel's instruction that computed the value, or null.
  const Instruction* source(TermId id) const { return notes_[origin(id)].source; }
  Sum as_sum(TermId id) const;
  // A mask is written as a sum with a quotient, as in `x & 3 = x - 4 * (x >> 2)`. This returns whether the
  // term is such a quotient, whose first input is x.
  bool is_quotient(TermId id) const { return notes_[id].is_quotient; }
  // Returns whether the term depends on a varying one whose id is `first` or more.
  bool varies_since(TermId id, TermId first) const { return notes_[id].varying_end > first; }

  // Moves the terms that the regions need into the formula, and renumbers them.
  void finish(CostFormula& formula) const;

 private:
  struct Note {
    TermId origin = 0;
    TermId varying_end = 0;  // The varying terms that it depends on have lower ids than this.
    const Instruction* source = nullptr;
    std::optional<Sum> sum;
    bool is_quotient = false;
  };

  TermId append(const Term& term);
  std::optional<Sum> sum_for(const Instruction& instruction, const std::array<TermId, 4>& inputs);
  std::optional<Sum> sum_for_mask(Type type, TermId value, std::uint64_t mask);

  std::vector<Term> terms_;
  std::vector<Note> notes_;
  std::map<std::pair<Term::Kind, std::int64_t>, TermId> leaves_;
};

}  // namespace longhaul::rewrite
