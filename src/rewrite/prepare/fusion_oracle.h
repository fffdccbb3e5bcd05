// Asks the assembler whether it fuses given instructions of the original kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rewrite/rewrite.h"

namespace longhaul::rewrite {

class FusionOracle {
 public:
  // An instruction as it stands in the original, and the function that it is in.
  struct Subject {
    std::string function;
    ptx::Instruction instruction;
  };

  // The functions of `extracted` are assembled as `original` has them, since even their normal form can be
  // fused differently. Nothing is done until the first question.
  FusionOracle(const ptx::Module& original, const ptx::Module& extracted, const Options& options)
      : original_(&original), extracted_(&extracted), options_(&options) {}

  bool is_available() const { return static_cast<bool>(options_->assemble); }

  // Whether rounding all of them changes the machine code. Nothing if the assembler fails, or has been asked
  // too often.
  std::optional<bool> fuses_any(const std::vector<Subject>& subjects);

 private:
  const ptx::Module* original_;
  const ptx::Module* extracted_;
  const Options* options_;
  ptx::Module reference_;
  std::optional<std::string> reference_code_;
  int questions_ = 0;
};

void round_to_nearest(ptx::Instruction& instruction);

}  // namespace longhaul::rewrite
