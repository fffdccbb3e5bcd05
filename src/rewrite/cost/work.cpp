#include "rewrite/cost/work.h"

#include <algorithm>
#include <cmath>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

constexpr double kLanes = 32;

// Each lane of an access may touch a sector of its own. No GPU has much under 4 GB/s for each multiprocessor,
// and a laptop's bus has about 3 GB/s.
constexpr double kSectorNs = 32 / 4.0;
constexpr double kBusSectorNs = 32 / 3.0;
constexpr double kBusPageNs = 4096 / 3.0;
constexpr double kMemoryLatencyNs = 1000;
// All the atomics of the GPU may hit one address. One in shared memory may be a loop of compare-and-swap, in
// which all the warps of a block compete.
constexpr double kContendedAtomicNs = 4;
constexpr double kSharedAtomicCycles = 4096;
// A wave of blocks takes this long to start and end.
constexpr double kEmptyWaveNs = 2000;
// A busy or instrumented host takes this long to interpret one instruction of a warp.
constexpr double kInterpretedNs = 1000;

// Local memory may miss the cache, and FP64 division is a routine of many instructions.
constexpr double kLocalWeight = 8;
constexpr double kFp64RoutineWeight = 32;

bool names_space(const ptx::Instruction& instruction, std::string_view space) {
  return std::ranges::any_of(instruction.modifiers,
                             [&](const std::string& modifier) { return modifier.starts_with(space); });
}

Duration from_nanoseconds(double time) {
  constexpr double kLongest = 1e18;
  return Duration(static_cast<Duration::rep>(std::min(std::ceil(time), kLongest)));
}

}  // namespace

void Work::add(const Work& other, double times) {
  arithmetic += times * other.arithmetic;
  fp64 += times * other.fp64;
  on_chip += times * other.on_chip;
  memory += times * other.memory;
  atomic += times * other.atomic;
}

double Work::weighed_by(const Work& weights) const {
  return (arithmetic * weights.arithmetic) + (fp64 * weights.fp64) + (on_chip * weights.on_chip) +
         (memory * weights.memory) + (atomic * weights.atomic);
}

std::optional<Work> work_of(const ptx::Instruction& instruction) {
  const ptx::Semantics semantics = ptx::semantics_of(instruction);
  const auto is_one_of = [&](std::initializer_list<std::string_view> opcodes) {
    return std::ranges::find(opcodes, instruction.opcode) != opcodes.end();
  };
  // Barriers with a thread count can make the warps of a block take turns.
  if (is_one_of({"nanosleep", "brkpt"}) || semantics.synchronises == ptx::Synchronises::CountedThreads)
    return std::nullopt;
  if (is_one_of({"atom", "red", "sured", "membar", "fence"})) return Work{.atomic = 1};
  if (is_one_of({"ld", "ldu", "st"})) {
    if (names_space(instruction, "param")) return Work{.arithmetic = 1};
    if (names_space(instruction, "local")) return Work{.on_chip = kLocalWeight};
    if (names_space(instruction, "shared") || names_space(instruction, "const")) return Work{.on_chip = 1};
    return Work{.memory = 1};
  }
  // A load or store of a matrix moves up to eight words for each lane.
  if (is_one_of({"wmma"}) && !instruction.has("mma")) return Work{.memory = 8};
  if (is_one_of({"tex", "tld4", "txq", "suld", "sust", "suq", "prefetch", "prefetchu", "discard", "cp",
                 "applypriority"}))
    return Work{.memory = 1};
  if (instruction.has("f64") && !is_one_of({"mov", "selp"}))
    return Work{.fp64 = semantics.pure ? 1 : kFp64RoutineWeight};
  return Work{.arithmetic = static_cast<double>(semantics.cost)};
}

// The clock is taken as half its peak. A multiprocessor is taken to issue one instruction in 2 cycles, where
// it can issue up to 4 in each. That leaves room for lanes that run apart, and for what ptxas adds.
DeviceSpeed DeviceSpeed::of_gpu(std::uint32_t multiprocessors, std::uint32_t clock_khz,
                                std::uint32_t fp64_ratio) {
  const double cycle = 2e6 / std::max(clock_khz, 1U);
  return {.multiprocessors = multiprocessors,
          .busy_ns = {.arithmetic = 2 * cycle,
                      .fp64 = std::max(fp64_ratio / 2.0, 4.0) * cycle,
                      .on_chip = kLanes * cycle,
                      .memory = kLanes * kSectorNs,
                      .atomic = std::max(kLanes * kContendedAtomicNs * multiprocessors,
                                         kSharedAtomicCycles * cycle)},
          .latency_ns = {.arithmetic = 6 * cycle,
                         .fp64 = 64 * cycle,
                         .on_chip = 32 * cycle,
                         .memory = kMemoryLatencyNs,
                         .atomic = kMemoryLatencyNs}};
}

// All the multiprocessors may share one core.
DeviceSpeed DeviceSpeed::of_interpreter(std::uint32_t multiprocessors) {
  const double each = kInterpretedNs * multiprocessors;
  return {.multiprocessors = multiprocessors, .busy_ns = {each, each, each, each, each}};
}

TimeBound TimeBound::of(const Work& work, std::uint64_t blocks, std::uint64_t threads_per_block,
                        std::uint32_t resident_blocks, const DeviceSpeed& speed) {
  const auto count = static_cast<double>(blocks);
  const auto threads = static_cast<double>(threads_per_block);
  const double waves = std::ceil(count / std::max(resident_blocks, 1U));
  const double warps = std::ceil(count / std::max(speed.multiprocessors, 1U)) * std::ceil(threads / kLanes);
  return {.usual = from_nanoseconds((waves * (kEmptyWaveNs + work.weighed_by(speed.latency_ns))) +
                                    (warps * work.weighed_by(speed.busy_ns))),
          .over_bus = from_nanoseconds(count * threads * (work.memory + work.atomic) *
                                       (speed.may_migrate ? kBusPageNs : kBusSectorNs))};
}

}  // namespace longhaul::rewrite
