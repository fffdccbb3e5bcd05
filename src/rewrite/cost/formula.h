// A CostFormula bounds the work of a kernel's threads, as a function of the launch's arguments, grid and
// block. It is derived once from the PTX (derive.h), kept in the cache, and evaluated at each launch.
//
// Its *terms* compute ranges (bounds/intervals.h) that hold over all threads. Its *regions* are the loops and
// calls of the kernel, each with the work of one pass and a term that bounds the number of passes:
//
//   for (i = tid; i < n; i += 64) sum += a[i];     region 0: once;  region 1: 1 + passes(tid, 64, n) times
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rewrite/bounds/intervals.h"
#include "rewrite/cost/work.h"
#include "slicing/manifest.h"

namespace longhaul::rewrite {

using TermId = std::uint32_t;

// A loop goes on while its counter has this relation to its limit.
enum class Relation : std::uint8_t { Less, AtMost, Greater, AtLeast, Unequal };

struct Term {
  enum class Kind : std::uint8_t {
    Unknown,
    Constant,     // It is `value`.
    Argument,     // It has `type`, and lies at the offset `value` in the parameter buffer.
    ThreadIndex,  // For this and the next three, `value` is the axis.
    BlockSize,
    BlockIndex,
    GridSize,
    Operation,
    Narrowed,  // It is input number `value` of the comparison `operation`, given that this gave `outcome`.
    Either,
    // It bounds how often a loop's test passes. The inputs are the counter at the first test, its step, the
    // limit, and the limit minus that first counter. The test compares in `type`.
    Passes,
    Fewest,  // It is the better of two bounds on passes.
  };

  Kind kind = Kind::Unknown;
  Type type = Type::B32;
  Type counter_type = Type::B32;  // It differs from `type` if the counter is widened for the test.
  Relation relation = Relation::Less;
  bool outcome = false;
  bool is_multiple = false;  // The step is known to divide the limit minus the first counter.
  std::uint8_t input_count = 0;
  IntervalOperation operation;
  std::array<TermId, 4> inputs = {};
  std::int64_t value = 0;
};

struct Region {
  std::uint32_t parent = 0;
  TermId times = 0;  // The region runs at most this often for each pass of its parent.
  Work work;         // This leaves out the regions inside it.
};

struct CostFormula {
  // Inputs is all that the bound depends on. Launches with equal inputs have the same bound.
  struct Inputs {
    std::array<std::uint32_t, 3> grid = {1, 1, 1};
    std::array<std::uint32_t, 3> block = {1, 1, 1};
    std::vector<std::int64_t> arguments;  // There is one for each term that is an argument.

    bool operator==(const Inputs&) const = default;
  };

  // Returns the arguments for Inputs. `buffer` must be laid out as `parameters` says.
  std::vector<std::int64_t> arguments_in(std::span<const std::byte> buffer) const;
  // Returns work that no thread exceeds, or nothing if there is no bound for these inputs.
  std::optional<Work> evaluate(const Inputs& inputs) const;

  // The bytes suit only the build that made them. from_bytes() returns nothing if they are cut short.
  std::string to_bytes() const;
  static std::optional<CostFormula> from_bytes(std::string_view bytes);

  std::vector<slicing::Parameter> parameters;  // It is empty if no term is an argument.
  std::vector<Term> terms;                     // Each comes after its inputs.
  std::vector<Region> regions;                 // Each comes after its parent. The first is its own parent.
};

}  // namespace longhaul::rewrite
