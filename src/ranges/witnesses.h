// A *witness* is a small node that a checkpoint keeps with its value. A run computes the witnesses again
// before it resumes, and so finds out whether its functor still gives the same values.
#pragma once

#include <vector>

#include "ranges/ledger.h"

namespace longhaul::ranges {

struct Witness {
  Finished chunk;
  double seconds = 0;  // Computing it took at most this long.

  // Returns false for a value such as a count of zero or "no match", which many other functors would give
  // too.
  bool is_telling() const;
};

// Keeps a sample of the witnesses that it is offered. None of those may overlap another.
class Witnesses {
 public:
  void offer(Witness witness);
  // Returns those to save with `done` indices. They are few enough to compute at each resume.
  std::vector<Witness> choose(Index done) const;

 private:
  std::vector<Witness> kept_;  // The best come first.
};

}  // namespace longhaul::ranges
