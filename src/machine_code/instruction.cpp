#include "machine_code/instruction.h"

namespace longhaul::machine_code {
namespace {

constexpr Field kStall = {105, 4};
constexpr Field kMayNotYield = {109, 1};
// A branch counts its distance from the next instruction, in units of 4 bytes. From sm_90 on, the lowest 8
// bits of that are in field::kDestination.
constexpr Field kDistance = {34, 48};
constexpr std::int64_t kUnitsInInstruction = 4;

constexpr std::uint64_t mask_of(Field field) { return (std::uint64_t{1} << field.bits) - 1; }

}  // namespace

std::uint64_t Instruction::get_wide(Field field) const {
  if (field.first >= 64) return high >> (field.first - 64) & mask_of(field);
  const std::uint64_t rest = field.first == 0 ? 0 : high << (64 - field.first);
  return (low >> field.first | rest) & mask_of(field);
}

Instruction Instruction::with(Field field, std::uint64_t value) const {
  const std::uint64_t change = (value & mask_of(field)) ^ get_wide(field);
  if (field.first >= 64) return {low, high ^ change << (field.first - 64)};
  return {low ^ change << field.first, field.first == 0 ? high : high ^ change >> (64 - field.first)};
}

Instruction Instruction::with(const Control& control) const {
  constexpr unsigned kLongestUnyielding = 11;
  return with(kStall, control.stall)
      .with(kMayNotYield, control.stall > 0 && control.stall <= kLongestUnyielding ? 1 : 0)
      .with(field::kWriteScoreboard, control.write_scoreboard)
      .with(field::kReadScoreboard, control.read_scoreboard)
      .with(field::kWaitMask, control.wait_mask)
      .with(field::kReuse, 0);
}

Instruction plain(unsigned opcode) { return Instruction{opcode}.with(field::kGuard, kAlways); }

Instruction nop(const Control& control) { return plain(0x918).with(control); }

Instruction branch(std::uint32_t sm, std::size_t from, std::size_t to, unsigned wait_mask) {
  const std::uint64_t distance = (std::uint64_t{to} - from - 1) * kUnitsInInstruction;
  const Instruction made =
      plain(0x947).with(field::kCondition, kAlways).with({.stall = 5, .wait_mask = wait_mask});
  if (sm < kHopper) return made.with(kDistance, distance);
  return made.with(field::kDestination, distance).with(kDistance, distance >> 8);
}

std::int64_t target_of(std::uint32_t sm, const Code& code, std::size_t index) {
  constexpr unsigned kUnusedBits = 64 - kDistance.bits;
  std::int64_t distance =
      static_cast<std::int64_t>(code[index].get_wide(kDistance) << kUnusedBits) >> kUnusedBits;
  if (sm >= kHopper) distance = distance * 256 + code[index].get(field::kDestination);
  return static_cast<std::int64_t>(index) + 1 + (distance / kUnitsInInstruction);
}

bool has_target(const Instruction& instruction) {
  return instruction.operation() == BRA || instruction.get(field::kOpcode) == 0x944;
}

}  // namespace longhaul::machine_code
