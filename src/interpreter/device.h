// Runs PTX on the CPU, by default with the scheduling rules of sm_70 and later.
//
//   Device device({.clock = ClockKind::Virtual, .seed = 7});
//   auto module = device.load(*ptx::parse(text));
//   Address out = *device.memory().allocate(1024);
//   auto done = device.launch(*(*module)->kernel("k"),
//                             {.block = {256, 1, 1}, .parameters = std::as_bytes(std::span(&out, 1))});
//   if (!done) report(done.error().message());
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>

#include "base/result.h"
#include "interpreter/fault.h"
#include "interpreter/memory.h"
#include "interpreter/module.h"
#include "interpreter/texture.h"
#include "ptx/ir.h"

namespace longhaul::interpreter {

constexpr std::uint32_t kWarpSize = 32;

// An H100's, but with few multiprocessors.
struct Limits {
  std::uint32_t multiprocessors = 4;
  std::uint32_t threads_per_multiprocessor = 2048;
  std::uint32_t blocks_per_multiprocessor = 32;
  std::uint32_t shared_bytes_per_multiprocessor = 228 * 1024;
  std::uint32_t shared_bytes_per_block = 227 * 1024;  // Static and dynamic together, after opting in.
  std::uint32_t threads_per_block = 1024;
  Dim3 block = {1024, 1024, 64};
  Dim3 grid = {0x7FFFFFFF, 65535, 65535};
  std::uint32_t parameter_bytes = 32764;
  std::uint32_t local_bytes_per_thread = 512 * 1024;
  std::uint64_t memory_bytes = std::uint64_t{8} << 30;
};

enum class ClockKind : std::uint8_t {
  Real,
  Virtual,  // Moves only when a warp executes an instruction or sleeps, and by advance_clock().
};

// Says where the lanes of a warp that took different ways run together again.
enum class Convergence : std::uint8_t {
  Earliest,  // Lanes join wherever they reach the same instruction.
  Ptxas,     // Lanes join only where ptxas is sure to make them (join_points.h), as on Volta and later.
  // Lanes join as with Ptxas, but on a GPU before Volta. A spinning lane never lets the others of its warp
  // run, and it is a fault if only part of a warp reaches a barrier or a collective.
  Lockstep,
};

struct DeviceOptions {
  Limits limits;

  ClockKind clock = ClockKind::Real;
  std::uint64_t virtual_start_ns = 1'000'000'000;  // Try 0xFFFFFF00 to cross a 32-bit wrap.
  std::uint32_t virtual_ns_per_instruction = 1;    // For each instruction of a warp.

  // With a seed, chance decides which block, warp and lanes run and for how long, and what the poison is.
  // Without one, warps take turns and reconverge as early as they can. With both a seed and the virtual clock
  // a launch uses one thread, and the same launches in the same order repeat exactly.
  std::optional<std::uint64_t> seed;
  // Whether a seeded schedule may also part lanes that no branch has parted, as PTX allows. When false, lanes
  // diverge and reconverge as they do without a seed, so `activemask` is predictable.
  bool split_warps = true;
  // Only Convergence::Earliest heeds `split_warps`.
  Convergence convergence = Convergence::Earliest;

  std::uint32_t worker_threads = 0;       // For each launch, the caller's included; 0 for one a core.
  std::uint32_t max_resident_blocks = 0;  // For each launch; 0 leaves it to `limits`.

  // Gets the text of each `printf`, one call at a time, on any worker. When empty, the text goes to stdout.
  std::function<void(std::string_view)> print;
};

struct Launch {
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  std::uint32_t dynamic_shared_bytes = 0;
  std::span<const std::byte> parameters;  // At least KernelFacts::parameter_bytes.

  // `%envreg0` onwards. For `grid.sync()`, 1 and 2 are the high and low half of a zeroed workspace's address.
  std::array<std::uint32_t, 32> environment = {};
  // For recursion and `alloca`, beyond one frame for each function that the kernel can reach.
  std::uint32_t stack_bytes = 64 * 1024;
  // The kernel faults if it touches a region that starts at one of these addresses.
  std::span<const Address> barred;

  // Zero means no limit. These three are checked every few thousand instructions.
  std::chrono::nanoseconds time_limit{0};  // On the device's clock.
  std::uint64_t instruction_limit = 0;     // In LaunchStatistics::warp_instructions.
  const std::atomic<bool>* stop = nullptr;
};

struct LaunchStatistics {
  std::uint64_t warp_instructions = 0;  // One for each group of lanes that executed an instruction together.
  std::uint64_t thread_instructions = 0;
  std::chrono::nanoseconds elapsed{0};  // On the device's clock.
};

using LaunchResult = tl::expected<LaunchStatistics, Fault>;

// Every member is safe to call from any thread.
class Device {
 public:
  explicit Device(DeviceOptions options = {});

  const DeviceOptions& options() const { return options_; }
  const Limits& limits() const { return options_.limits; }
  Memory& memory() { return memory_; }

  // Fails only over variables. An instruction that the interpreter lacks faults when it is executed.
  Result<std::unique_ptr<LoadedModule>> load(ptx::Module module);

  // By threads and shared memory; registers are no limit here. 0 if such a block cannot run.
  std::uint32_t blocks_per_multiprocessor(const Kernel& kernel, std::uint32_t threads_per_block,
                                          std::uint64_t dynamic_shared_bytes) const;
  // How many blocks of one launch run at once. The others start in index order, as these end.
  std::uint32_t resident_blocks(const Kernel& kernel, std::uint32_t threads_per_block,
                                std::uint64_t dynamic_shared_bytes) const;
  // More blocks than that are resident once some of their warps have exited, up to this many.
  std::uint32_t lingering_blocks(const Kernel& kernel, std::uint64_t dynamic_shared_bytes) const;

  // The FaultKind::InvalidLaunch that launch() would give, if any.
  std::optional<Fault> check(const Kernel& kernel, const Launch& launch) const;

  // Returns when the kernel has ended. Launches from several threads run side by side.
  LaunchResult launch(const Kernel& kernel, const Launch& launch);

  // The handle is never 0.
  Result<std::uint64_t> create_texture(const Texture& texture);
  bool destroy_texture(std::uint64_t handle);
  std::optional<Texture> texture(std::uint64_t handle) const;

  // What `%globaltimer` and `%clock64` read, in nanoseconds.
  std::uint64_t now() const;
  // Moves a virtual clock on and leaves a real one alone. Returns the time after that.
  std::uint64_t advance_clock(std::uint64_t nanoseconds);

  void print(std::string_view text);

 private:
  DeviceOptions options_;
  Memory memory_;
  std::atomic<std::uint64_t> virtual_now_;
  std::atomic<std::uint64_t> launches_ = 0;
  std::mutex print_mutex_;
  mutable std::mutex texture_mutex_;
  std::map<std::uint64_t, Texture> textures_;
  std::uint64_t last_texture_ = 0;
};

}  // namespace longhaul::interpreter
