// FusionOracle asks the assembler whether it fuses given instructions of the original kernel. It assembles
// the kernel with and without `.rn` on those instructions, and compares the machine code.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ptx/ir.h"

namespace longhaul::rewrite {

class FusionOracle {
 public:
  // An Assembler turns PTX into machine code, and returns nothing if it fails.
  using Assembler = std::function<std::optional<std::string>(const std::string& ptx)>;

  // A Subject is an instruction as it stands in the original, with the name of its function.
  struct Subject {
    std::string function;
    ptx::Instruction instruction;
  };

  // The oracle assembles the functions that `extracted` names, but takes their code from `original`, since
  // even normal form can change what is fused. It assembles nothing until the first question.
  FusionOracle(const ptx::Module& original, const ptx::Module& extracted, Assembler assemble,
               bool relocatable)
      : original_(&original),
        extracted_(&extracted),
        assemble_(std::move(assemble)),
        relocatable_(relocatable) {}

  bool is_available() const { return static_cast<bool>(assemble_); }

  // Returns true if adding `.rn` to all the subjects changes the machine code. Returns nothing if the
  // assembler fails, or if the oracle has been asked too often.
  std::optional<bool> fuses_any(const std::vector<Subject>& subjects);

 private:
  const ptx::Module* original_;
  const ptx::Module* extracted_;
  Assembler assemble_;
  bool relocatable_;  // The original was compiled for linking.
  ptx::Module reference_;
  std::optional<std::string> reference_code_;
  int questions_ = 0;
};

void round_to_nearest(ptx::Instruction& instruction);

}  // namespace longhaul::rewrite
