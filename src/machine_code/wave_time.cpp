#include "machine_code/wave_time.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

namespace longhaul::machine_code {
namespace {

using namespace std::chrono_literals;

// These are for 64 warps on one multiprocessor at 1 GHz. It may do FP64 at 2 lanes a cycle. An access may
// touch 32 sectors, at 4 GB/s for each multiprocessor. Atomics may all hit one address, from the whole GPU.
constexpr Duration kArithmeticTime = 250ns;
constexpr Duration kSlowArithmeticTime = 2us;
constexpr Duration kAccessTime = 16us;
constexpr Duration kAtomicTime = 500us;

constexpr Duration kLongestWave = 1s;
constexpr std::size_t kMostFunctions = 32;

constexpr auto kPlainControlFlow =
    std::to_array<unsigned>({BSYNC, BREAK, BSSY, YIELD, WARPSYNC, LEPC, BmovFrom, BmovTo, BPT});

Duration time_of(const Instruction& instruction) {
  const unsigned operation = instruction.operation();
  const auto is_in = [&](unsigned first, unsigned last) { return operation >= first && operation <= last; };
  // These are ATOM and RED, their forms for global memory, and those for surfaces.
  if (is_in(0x18A, 0x18B) || operation == 0x18E || is_in(0x193, 0x196) || is_in(0x19F, 0x1A9))
    return kAtomicTime;
  // These are the loads of constants, and the accesses to shared memory.
  if (operation == LDC || operation == LDCU || operation == 0x184 || operation == 0x188)
    return kSlowArithmeticTime;
  // A product of FP64 matrices is as slow as an access, where the GPU has few FP64 units.
  if ((operation >= 0x160 && operation != S2UR) || operation == 0x03F) return kAccessTime;
  // These are FP64 arithmetic and conversions, and the other matrix products.
  if (is_in(0x028, 0x02B) || is_in(0x110, 0x113) || is_in(0x036, 0x03E) || operation == 0x07A)
    return kSlowArithmeticTime;
  return kArithmeticTime;
}

bool is_unconditional(const Instruction& instruction) {
  constexpr Field kBranchKind = {32, 2};  // A branch of another kind is taken only if the warp has diverged.
  return instruction.get(field::kGuard) == kAlways && instruction.get(field::kCondition) == kAlways &&
         (instruction.operation() != BRA ||
          (instruction.get(field::kOpcode) == 0x947 && instruction.get(kBranchKind) == 0));
}

// Every instruction that can be reached counts once, since the lanes of a warp may take all paths.
class WaveTimer {
 public:
  explicit WaveTimer(const KernelCode& kernel)
      : code_(kernel.code), sm_(kernel.file.sm()), calls_only_assert_(kernel.calls_only({"__assertfail"})) {}

  std::optional<Duration> function_at(std::size_t entry) {
    // A function that is being walked has no time yet, which makes recursion unbounded.
    const auto [known, is_new] = functions_.try_emplace(entry);
    if (is_new && functions_.size() <= kMostFunctions) known->second = walk(entry);
    return known->second;
  }

 private:
  enum class Seen : std::uint8_t { No, OnPath, Done };

  struct Step {
    Duration time;
    std::vector<std::size_t> successors;
  };

  std::optional<Duration> walk(std::size_t entry) {
    std::vector<Seen> seen(code_.size());
    std::vector<std::size_t> stack = {entry};
    Duration total{};
    while (!stack.empty()) {
      const std::size_t index = stack.back();
      if (seen[index] != Seen::No) {
        seen[index] = Seen::Done;
        stack.pop_back();
        continue;
      }
      seen[index] = Seen::OnPath;
      const auto step = step_at(index);
      if (!step || (total += step->time) > kLongestWave) return std::nullopt;
      for (const std::size_t next : step->successors) {
        if (next >= code_.size() || seen[next] == Seen::OnPath) return std::nullopt;
        if (seen[next] == Seen::No) stack.push_back(next);
      }
    }
    return total;
  }

  std::optional<Step> step_at(std::size_t index) {
    const Instruction& instruction = code_[index];
    const unsigned operation = instruction.operation();
    Step step = {time_of(instruction), {index + 1}};
    if (!instruction.is_control_flow() || std::ranges::count(kPlainControlFlow, operation) > 0) return step;
    const bool leaves = operation == EXIT || operation == RET || (operation == CallAbs && calls_only_assert_);
    if (!leaves && !has_target(instruction)) return std::nullopt;
    if (operation != CallRel && is_unconditional(instruction)) step.successors.clear();
    if (leaves) return step;

    const auto target = static_cast<std::size_t>(target_of(sm_, code_, index));
    if (operation == BRA) {
      step.successors.push_back(target);
      return step;
    }
    const auto callee = target < code_.size() ? function_at(target) : std::nullopt;
    if (!callee) return std::nullopt;
    step.time += *callee;
    return step;
  }

  const Code& code_;
  std::uint32_t sm_;
  bool calls_only_assert_;
  std::map<std::size_t, std::optional<Duration>> functions_;
};

}  // namespace

std::optional<Duration> longest_wave(const KernelCode& kernel) { return WaveTimer(kernel).function_at(0); }

bool can_poll(const KernelCode& kernel) {
  // These are ATOM and ATOMG in their forms, CCTL, MEMBAR, and the atomics on surfaces.
  constexpr auto kSeeWrites = std::to_array<unsigned>(
      {0x18A, 0x18B, 0x1A2, 0x1A3, 0x1A8, 0x1A9, 0x18F, 0x192, 0x193, 0x194, 0x195, 0x196});
  const bool is_turing = kernel.file.sm() == kOldestSm;
  const auto polls = [&](const Instruction& instruction) {
    const unsigned operation = instruction.operation();
    // These are LD, LDG and its 256-bit form. Unless they are weak or constant, they are volatile, relaxed or
    // stronger.
    if (operation != 0x180 && operation != 0x181 && operation != 0x17E)
      return std::ranges::count(kSeeWrites, operation) > 0;
    const unsigned order = instruction.get({77, 4});
    return is_turing ? order >= 8 : order != 0 && order != 4;
  };
  return !kernel.calls_only({"__assertfail", "vprintf"}) || std::ranges::any_of(kernel.code, polls);
}

}  // namespace longhaul::machine_code
