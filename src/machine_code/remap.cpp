#include "machine_code/remap.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <vector>

#include "machine_code/constants.h"
#include "machine_code/records.h"
#include "slicing/gate.h"

namespace longhaul::machine_code {
namespace {

using slicing::GateParameters;

// These are special registers.
constexpr unsigned kLinearBlockIndex = 0x24;
constexpr unsigned kBlockIndexX = 0x25;  // Y and Z follow.
constexpr unsigned kClusterSize = 0x8A;
// These operations read one.
constexpr auto kSpecialReads = std::to_array<unsigned>({S2R, S2UR, CS2R, CS2UR});

// ptxas uses the uniform registers from the first up to the count. Before sm_100, the next is the zero
// register.
constexpr unsigned kFirstUniform = 4;
constexpr unsigned kUniformCount = 63;
constexpr unsigned kBlackwellUniformCount = 78;
constexpr unsigned kSpareScoreboard = 5;

// Returns whether the instruction is known to write no uniform register.
bool writes_no_uniform(const Instruction& instruction) {
  constexpr auto kRanges = std::to_array<std::array<unsigned, 2>>({
      {0x000, 0x02B},
      {0x030, 0x03F},
      {0x045, 0x046},  // These are arithmetic.
      {0x100, 0x113},
      {NOP, S2R},      // These are conversions and functions.
      {0x140, 0x15F},  // These are control flow.
      {0x180, 0x18E},
      {0x1A8, 0x1A9},
      {0x1AE, 0x1AE},  // These are accesses to memory, and shuffles.
  });
  const unsigned operation = instruction.operation();
  return std::ranges::any_of(
      kRanges, [&](const auto& range) { return operation >= range[0] && operation <= range[1]; });
}

// Returns the uniform registers that the kernel never writes, highest first. Any instruction that is not
// known counts as writing four.
std::vector<unsigned> free_uniform_registers(std::uint32_t sm, const Code& code) {
  std::bitset<kZeroRegister + 4> is_written;
  for (const Instruction& instruction : code) {
    if (writes_no_uniform(instruction)) continue;
    for (unsigned i = 0; i < 4; ++i) is_written.set(instruction.get(field::kDestination) + i);
  }
  std::vector<unsigned> unused;
  const unsigned count = sm < kBlackwell ? kUniformCount : kBlackwellUniformCount;
  for (unsigned number = count - 1; number >= kFirstUniform; --number) {
    if (!is_written[number]) unused.push_back(number);
  }
  return unused;
}

class Remapper {
 public:
  Remapper(KernelCode& kernel, std::uint32_t added, unsigned axes)
      : kernel_(kernel),
        code_(kernel.code),
        sm_(kernel.file.sm()),
        added_(added),
        axes_(axes),
        free_(free_uniform_registers(sm_, code_)) {}

  Result<void> run() {
    Result<void> done;
    for (std::size_t i = 0, end = code_.size(); i < end && done; ++i) {
      done = std::ranges::count(kSpecialReads, code_[i].operation()) > 0 ? redirect_special(i)
                                                                         : redirect_constant(code_[i]);
    }
    return done;
  }

 private:
  Result<void> redirect_constant(Instruction& instruction) const {
    const auto read = constant_read(sm_, instruction);
    const DriverConstants driver = DriverConstants::of(sm_);
    if (read && driver.cluster_count != 0 && read->touches(driver.cluster_count, 3))
      return reads_cluster_count();
    if (!read || !read->touches(driver.grid, 3)) return {};
    // Before sm_100, blockDim comes just before gridDim, and one load may take a part of each.
    const std::uint32_t copy =
        sm_ < kBlackwell ? offsetof(GateParameters, grid) : offsetof(GateParameters, aligned_grid);
    if (!read->is_certain || read->bytes > 8 ||
        read->offset + read->bytes > driver.grid + sizeof(GateParameters::grid))
      return fail("it may read gridDim with the opcode {:#x}", instruction.get(field::kOpcode));
    instruction = instruction.with(read->field, added_ + copy + read->offset - driver.grid);
    return {};
  }

  Result<void> redirect_special(std::size_t index) {
    const Instruction read = code_[index];
    const unsigned special = read.get(field::kSpecialRegister);
    if (sm_ >= kBlackwell && special == kClusterSize) return reads_cluster_count();
    if (special < kLinearBlockIndex || special > kBlockIndexX + 2) return {};
    if (special == kLinearBlockIndex || read.operation() == CS2R || read.operation() == CS2UR || index == 0)
      return fail("it reads blockIdx in an unusual way");
    if ((axes_ >> (special - kBlockIndexX) & 1) == 0) return {};

    const unsigned given = read.get(field::kWriteScoreboard);
    const unsigned scoreboard = given == kNoScoreboard ? kSpareScoreboard : given;
    const auto addition = add_origin(read, special - kBlockIndexX, scoreboard);
    if (!addition) return tl::unexpected(addition.error());
    const std::size_t trampoline = code_.size();
    code_[index] = branch(sm_, index, trampoline, read.get(field::kWaitMask));
    code_[index - 1] = code_[index - 1].with(field::kReuse, 0);
    code_.push_back(read.with(
        {.stall = 2, .write_scoreboard = scoreboard, .read_scoreboard = read.get(field::kReadScoreboard)}));
    code_.insert(code_.end(), addition->begin(), addition->end());
    code_.push_back(branch(sm_, code_.size(), index + 1));
    move_listed_read(index, trampoline);
    return {};
  }

  // Returns the code that adds the box's origin to the result of `read`, once `scoreboard` is clear.
  Result<Code> add_origin(const Instruction& read, unsigned axis, unsigned scoreboard) const {
    const std::uint32_t origin = added_ + offsetof(GateParameters, origin) + (4 * axis);
    const auto add = [&](unsigned opcode, std::uint32_t modifiers) {
      const unsigned target = read.get(field::kDestination);
      return plain(opcode)
          .with(field::kGuard, read.get(field::kGuard))
          .with(field::kDestination, target)
          .with(field::kFirstSource, target)
          .with(field::kModifiers, modifiers)
          .with({.stall = kLongestLatency, .wait_mask = 1U << scoreboard});
    };
    // This is IADD3 R, R, c[0][origin].
    if (read.operation() == S2R && sm_ < kBlackwell)
      return Code{add(0xA10, 0x07FFE0FF).with(field::kConstantOffset, origin)};

    // Lanes that have diverged share uniform registers, so each axis has its own, which only ever holds one
    // value.
    if (free_.size() <= axis) return fail("it leaves no uniform register free");
    const unsigned uniform_zero = sm_ < kBlackwell ? kUniformCount : kZeroRegister;
    // These are IADD3 R, R, UR and UIADD3 UR, UR, UR.
    const Instruction sum =
        read.operation() == S2R ? add(0xC10, 0x0FFFE0FF) : add(0x290, 0x0FFFE000 | uniform_zero);
    return Code{load_uniform(origin, scoreboard).with(field::kDestination, free_[axis]),
                sum.with(field::kSecondSource, free_[axis])};
  }

  // Returns a ULDC, or from sm_100 on an LDCU, of one word.
  Instruction load_uniform(std::uint32_t offset, unsigned scoreboard) const {
    if (sm_ < kBlackwell)
      return plain(0xAB9)
          .with(field::kConstantOffset, offset)
          .with(field::kModifiers, 0x800)
          .with({.stall = kLongestLatency});
    return plain(0x7AC)
        .with(field::kFirstSource, kZeroRegister)
        .with(field::kUniformLoadOffset, offset)
        .with(field::kModifiers, 0x08000800)
        .with({.stall = 2, .write_scoreboard = scoreboard});
  }

  void move_listed_read(std::size_t from, std::size_t to) const {
    Attribute* list = find_attribute(kernel_.attributes, Attribute::kBlockIndexReads);
    if (!list) return;
    std::vector<std::uint32_t> offsets = list->words();
    std::ranges::replace(offsets, static_cast<std::uint32_t>(from * kInstructionBytes),
                         static_cast<std::uint32_t>(to * kInstructionBytes));
    list->bytes = bytes_of(offsets);
  }

  static tl::unexpected<Error> reads_cluster_count() { return fail("it may read the number of clusters"); }

  KernelCode& kernel_;
  Code& code_;
  std::uint32_t sm_;
  std::uint32_t added_;
  unsigned axes_;
  std::vector<unsigned> free_;
};

}  // namespace

Result<void> remap(KernelCode& kernel, std::uint32_t added, unsigned axes) {
  if (!kernel.calls_only({"vprintf", "__assertfail", "malloc", "free"}))
    return fail("it calls code that may read blockIdx");
  return Remapper(kernel, added, axes).run();
}

}  // namespace longhaul::machine_code
