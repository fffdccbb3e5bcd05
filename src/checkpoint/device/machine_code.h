// What checkpoints need to know of a module whose kernels run as the program's own machine code, because it
// has no PTX or belongs to a closed library. This reads the cubin's tables, and none of its instructions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "machine_code/cubin_file.h"
#include "rewrite/footprint.h"

namespace longhaul::checkpoint {

class MachineCode {
 public:
  struct Variable {
    std::string name;
    bool is_literal = false;  // The compiler made it, and nothing writes to it.
  };

  // An error names what a checkpoint could not hold.
  static Result<MachineCode> read(std::string_view cubin);

  const std::string& digest() const { return digest_; }
  const std::vector<Variable>& variables() const { return variables_; }
  // Every byte of a parameter counts as read, and a kernel counts as calling whatever its module does.
  Result<rewrite::Footprint> footprint_of(const std::string& kernel) const;

 private:
  Result<void> read_symbols();
  Result<void> check_function_pointers() const;

  machine_code::CubinFile file_;
  std::string digest_;
  std::vector<Variable> variables_;
  rewrite::Footprint of_module_;
};

}  // namespace longhaul::checkpoint
