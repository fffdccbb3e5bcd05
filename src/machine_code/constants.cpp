#include "machine_code/constants.h"

#include <algorithm>

namespace longhaul::machine_code {
namespace {

// With these forms, an instruction's second or third source is a constant.
constexpr unsigned kSecondIsConstant = 5;
constexpr unsigned kThirdIsConstant = 3;
constexpr unsigned kLastArithmetic = 0x113;
constexpr unsigned kWordWidth =
    4;  // This value of field::kLoadWidth means 4 bytes, and each higher one doubles that.

}  // namespace

DriverConstants DriverConstants::of(std::uint32_t sm) {
  if (sm >= kBlackwell) return {.grid = 0x370, .grid_id = 0x140, .cluster_count = 0};
  return {.grid = 0xC, .grid_id = 0x30, .cluster_count = sm >= kHopper ? 0x15CU : 0};
}

std::optional<ConstantRead> constant_read(std::uint32_t sm, const Instruction& instruction) {
  const unsigned operation = instruction.operation();
  const unsigned form = instruction.get(field::kOperandForm);
  const bool is_uniform_load = sm >= kBlackwell && instruction.get(field::kOpcode) == 0x7AC;
  const bool has_constant = (form == kSecondIsConstant || form == kThirdIsConstant) &&
                            instruction.get(field::kHasUniformOperand) == 0;
  if ((!is_uniform_load && !has_constant) || instruction.get(field::kConstantBank) != 0) return std::nullopt;
  const bool is_indexable = is_uniform_load || operation == LDC;
  if (is_indexable && instruction.get(field::kFirstSource) != kZeroRegister) return std::nullopt;

  const Field place = is_uniform_load ? field::kUniformLoadOffset : field::kConstantOffset;
  const unsigned offset = instruction.get(place);
  if (is_indexable || operation == ULDC) {
    const unsigned width = std::max(instruction.get(field::kLoadWidth), kWordWidth);
    return ConstantRead{place, offset, 4U << (width - kWordWidth), true};
  }
  // The driver's words are all integers, of which arithmetic reads only an address as a pair.
  return ConstantRead{place, offset, 4, sm < kBlackwell && operation <= kLastArithmetic};
}

}  // namespace longhaul::machine_code
