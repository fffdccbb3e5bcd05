// The few fields of an instruction that longhaul reads or writes, for sm_75 to sm_121. NVIDIA does not
// document them. Bits count from the least significant of the little-endian 128-bit word.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace longhaul::machine_code {

constexpr std::uint32_t kOldestSm = 75;
constexpr std::uint32_t kHopper = 90;
constexpr std::uint32_t kBlackwell = 100;
constexpr std::uint32_t kNewestSm = 121;

struct Field {
  unsigned first;
  unsigned bits;
};

namespace field {

constexpr Field kOpcode = {0, 12};  // It consists of the next two.
constexpr Field kOperation = {0, 9};
constexpr Field kOperandForm = {9, 3};
constexpr Field kGuard = {12, 4};
constexpr Field kDestination = {16, 8};
constexpr Field kFirstSource = {24, 8};
constexpr Field kSecondSource = {32, 8};
constexpr Field kConstantOffset = {38, 16};
constexpr Field kUniformLoadOffset = {37, 17};  // LDCU has this in place of kConstantOffset.
constexpr Field kConstantBank = {54, 5};
constexpr Field kModifiers = {64, 32};
constexpr Field kSpecialRegister = {72, 8};
constexpr Field kLoadWidth = {73, 3};
constexpr Field kCondition = {87,
                              4};  // A branch, a return and an exit have this predicate as well as the guard.
constexpr Field kHasUniformOperand = {91, 1};
constexpr Field kWriteScoreboard = {110, 3};
constexpr Field kReadScoreboard = {113, 3};
constexpr Field kWaitMask = {116, 6};
constexpr Field kReuse = {122, 4};

}  // namespace field

// These are values of field::kOperation. Each is named after what nvdisasm prints.
enum Operation : std::uint16_t {
  MOV = 0x002,
  CS2R = 0x005,
  ISETP = 0x00C,
  IMAD = 0x024,
  ULDC = 0x0B9,
  CS2UR = 0x0CB,  // It exists from sm_100 on.
  PMTRIG = 0x001,
  NOP = 0x118,
  S2R = 0x119,
  BSYNC = 0x141,
  BREAK = 0x142,
  CallAbs = 0x143,
  CallRel = 0x144,
  BSSY = 0x145,
  YIELD = 0x146,
  BRA = 0x147,
  WARPSYNC = 0x148,
  EXIT = 0x14D,
  LEPC = 0x14E,
  RET = 0x150,
  BmovFrom = 0x155,
  BmovTo = 0x156,
  BPT = 0x15C,
  LDC = 0x182,
  LDCU = 0x1AC,  // Before sm_100 this value is another instruction.
  S2UR = 0x1C3,
  UGETNEXTWORKID = 0x1CA,
};

constexpr unsigned kAlways = 7;  // This predicate is always true.
constexpr unsigned kNoScoreboard = 7;
constexpr unsigned kAllScoreboards = 63;
constexpr unsigned kZeroRegister = 255;
// After this many cycles, the result of any instruction that has no scoreboard can be used.
constexpr unsigned kLongestLatency = 13;

// Says how an instruction is scheduled. The hardware tracks no dependency by itself.
struct Control {
  unsigned stall = 1;
  unsigned write_scoreboard = kNoScoreboard;
  unsigned read_scoreboard = kNoScoreboard;
  unsigned wait_mask = 0;
};

struct Instruction {
  unsigned get(Field field) const { return static_cast<unsigned>(get_wide(field)); }
  std::uint64_t get_wide(Field field) const;
  Instruction with(Field field, std::uint64_t value) const;
  Instruction with(const Control& control) const;

  unsigned operation() const { return get(field::kOperation); }
  bool is_control_flow() const { return operation() >= 0x140 && operation() < 0x160; }

  std::uint64_t low = 0;
  std::uint64_t high = 0;
};

using Code = std::vector<Instruction>;

constexpr std::size_t kInstructionBytes = sizeof(Instruction);

// Returns an instruction with this opcode that is always executed. Its other fields are zero.
Instruction plain(unsigned opcode);
Instruction nop(const Control& control = {.stall = 0});

// Returns a branch to stand at the index `from` of the code.
Instruction branch(std::uint32_t sm, std::size_t from, std::size_t to, unsigned wait_mask = 0);
// Returns the index at which a BRA, or a CallRel of a fixed function, arrives. It may lie outside the code.
std::int64_t target_of(std::uint32_t sm, const Code& code, std::size_t index);
// Returns whether target_of() applies to the instruction.
bool has_target(const Instruction& instruction);

}  // namespace longhaul::machine_code
