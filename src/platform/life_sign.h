#pragma once

#include <array>
#include <cstdint>

namespace longhaul::platform {

// Lies in shared memory, and tells other processes whether the thread that locked it still lives. It needs no
// file, descriptor or process id, so nothing that is removed, closed or reused can mislead it. Only
// checkpoints use it, so on Windows it does not notice a death.
class LifeSign {
 public:
  // Call this once, in the shared memory, before any other use.
  void prepare();

  // The memory must stay mapped until the same thread has unlocked it, or has ended.
  void lock();
  void unlock();

  // Returns whether another thread holds it.
  bool is_held();

 private:
  std::array<std::uint64_t, 8> storage_{};
};

}  // namespace longhaul::platform
