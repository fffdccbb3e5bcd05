#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/device.h"

namespace longhaul::interpreter {

using Words = std::vector<std::uint32_t>;

// The line of a kernel's text on which its body starts, when there are no declarations.
constexpr std::uint32_t kFirstBodyLine = 2;

// A module whose kernel `k(out)` runs `body` and then stores `r` to out[id], unless the body has exited.
//
// The body finds `tid`, `lane`, `block`, `id` (in the grid), `out`, and `spare`, which points to zeroed words
// after the results. It may use the predicates p and q, the 16-bit h and g, the 32-bit r, s, t and u, and the
// 64-bit d, e and f.
std::string kernel_text(std::string_view body, std::string_view declarations = {});

// A device with such a module loaded.
class Machine {
 public:
  static constexpr std::uint32_t kResultWords = 4096;

  explicit Machine(std::string_view body, std::string_view declarations = {}, DeviceOptions options = {});

  LaunchResult launch(Launch shape = {});
  // Each thread's `r`. Fails the test on a fault.
  Words run(std::uint32_t threads = 1, std::uint32_t blocks = 1);
  // Fails the test if there is none.
  Fault fault(std::uint32_t threads = 1, std::uint32_t blocks = 1);

  std::uint32_t* results() const;
  std::uint32_t* spare() const { return results() + kResultWords; }

  std::string printed;
  Device device;
  std::unique_ptr<LoadedModule> module;

 private:
  Address out_ = 0;
};

DeviceOptions seeded(std::uint64_t seed);

// In turns on one thread and on three, and under several seeds.
std::vector<DeviceOptions> every_schedule();

}  // namespace longhaul::interpreter
