// Something that runs PTX: the interpreter, or a GPU.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "differential/harness/case.h"

namespace longhaul::differential {

struct DeviceRange {
  std::uint64_t address = 0;
  std::size_t bytes = 0;
};

struct KernelLaunch {
  std::string kernel = "k";
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  std::uint32_t shared_bytes = 0;
  std::vector<std::byte> parameters;
  std::vector<std::uint32_t> parameter_offsets;
  bool cooperative = false;
};

struct KernelFit {
  std::uint32_t resident_blocks = 0;   // On the whole device.
  std::uint32_t lingering_blocks = 0;  // As in slicing::JobShape.
  std::uint32_t multiprocessors = 1;
  std::uint32_t register_cap = 0;  // What the runtime would allow a rewrite of this kernel; 0 for any number.
};

using ModuleId = std::size_t;

// Calls take effect in order. A kernel's fault may show only at the next read().
class Executor {
 public:
  virtual ~Executor() = default;

  // Modules and memory last until release().
  virtual Result<ModuleId> load(const std::string& ptx) = 0;
  virtual Result<DeviceRange> allocate(std::size_t bytes) = 0;
  virtual void release() = 0;

  virtual std::optional<DeviceRange> variable(ModuleId module, const std::string& name) = 0;
  virtual Result<KernelFit> fit(ModuleId module, const KernelLaunch& launch) = 0;

  // For rewrite::Options::assemble. An executor that has no machine code fuses nothing.
  virtual bool assembles() const { return false; }
  virtual Result<std::string> machine_code(const std::string& /*ptx*/) { return fail("it has no assembler"); }

  virtual Result<void> fill(DeviceRange range, std::uint8_t value) = 0;
  virtual Result<void> write(std::uint64_t address, std::span<const std::byte> bytes) = 0;
  virtual Result<std::vector<std::byte>> read(DeviceRange range) = 0;

  // A launch that hangs fails.
  virtual Result<void> launch(ModuleId module, const KernelLaunch& launch) = 0;
  // Of the last launch, on the device's clock. Ask after a read().
  virtual std::chrono::nanoseconds last_duration() = 0;

  // The lines that kernels printed since the last call, sorted. Empty if they went to stdout instead.
  virtual std::optional<std::string> take_printed() { return std::nullopt; }

  // The most threads of a grid that is still quick to run.
  virtual std::uint64_t affordable_threads() const = 0;
  // True once a fault or a hang has left the executor of no use to this process.
  virtual bool lost() const { return false; }
};

// The seed decides the schedule, where the lanes of an ordinary case join, how many blocks are resident, and
// whether the clock is about to wrap.
std::unique_ptr<Executor> make_interpreter(const Case& subject, std::uint64_t seed);

}  // namespace longhaul::differential

// Returns the error of a Result, if it has one.
#define DIFFERENTIAL_TRY(...)                                                            \
  do {                                                                                   \
    if (const auto& tried = (__VA_ARGS__); !tried) return tl::unexpected(tried.error()); \
  } while (false)
