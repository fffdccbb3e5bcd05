// Finds the instructions that read what the driver puts in constant bank 0 before a kernel's parameters.
#pragma once

#include <cstdint>
#include <optional>

#include "machine_code/instruction.h"

namespace longhaul::machine_code {

// These are offsets in the bank.
struct DriverConstants {
  static DriverConstants of(std::uint32_t sm);

  std::uint32_t grid;           // gridDim has three words.
  std::uint32_t grid_id;        // %gridid has two words.
  std::uint32_t cluster_count;  // %nclusterid has three words. It is 0 where they are not at a fixed offset.
};

struct ConstantRead {
  bool touches(std::uint32_t first, std::uint32_t words) const {
    return offset < first + (4 * words) && offset + bytes > first;
  }

  Field field;  // It holds the offset.
  std::uint32_t offset;
  std::uint32_t bytes;
  bool is_certain;  // Otherwise the instruction only looks like a read.
};

// Returns the instruction's read of the bank at a fixed offset, if it has one.
std::optional<ConstantRead> constant_read(std::uint32_t sm, const Instruction& instruction);

}  // namespace longhaul::machine_code
