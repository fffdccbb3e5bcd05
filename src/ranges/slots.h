// The folder that a program names has a *slot*, a folder with one checkpoint, for each range that saves
// there. Ranges with the same identity but different functors have different slots.
//
// A finished range keeps its slot until the program exits with code 0 and no range left unfinished. So a
// program that is stopped in its third range does not repeat the first two, and a run that has finished
// leaves nothing behind.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "store/checkpoint_file.h"

namespace longhaul::ranges {

// The slots of one identity in one folder.
class Slots {
 public:
  // The range counts as unfinished from now on.
  static Result<Slots> find(const std::string& folder, const store::CheckpointLabel& label);

  // These are the slots that exist, oldest first, apart from those whose result this process has had.
  const std::vector<std::string>& existing() const { return existing_; }
  std::string unused() const { return prefix_ + std::to_string(highest_ + 1); }
  // Call this when the program has been given the result that `slot` holds.
  void finish(const std::string& slot) const;

 private:
  std::string prefix_;  // A slot's path is this and its number.
  unsigned long highest_ = 0;
  std::vector<std::string> existing_;
};

}  // namespace longhaul::ranges
