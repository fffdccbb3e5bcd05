// Managed memory on a GPU whose concurrentManagedAccess is 0. The host and the GPU take turns at it: a kernel
// has it from its launch until a synchronisation, a query or a host function shows the host that it has
// ended. Meanwhile the host's mapping is closed, and the device uses a second one.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "cpu_driver/task.h"
#include "platform/mirrored_pages.h"

namespace longhaul::cpu_driver {

// Says which kernels may use an allocation.
struct Attachment {
  unsigned flags = CU_MEM_ATTACH_GLOBAL;
  std::uint64_t stream_id = 0;  // This is zero unless the flag is CU_MEM_ATTACH_SINGLE.

  bool admits(std::uint64_t stream) const { return flags == CU_MEM_ATTACH_GLOBAL || stream == stream_id; }
};

// The driver's lock guards it. Unless it is `exclusive`, it is given no allocations and tracks nothing.
class ManagedMemory {
 public:
  explicit ManagedMemory(bool exclusive) : exclusive_(exclusive) {}

  Result<Address> allocate(interpreter::Memory& memory, std::size_t bytes, unsigned flags);
  void forget(Address base) { blocks_.erase(base); }

  // Each takes effect once the task `after` is done. Detaching restores the flags of cuMemAllocManaged.
  void attach(Address base, const Attachment& attachment, const TaskPtr& after);
  void detach_from(std::uint64_t stream_id, const TaskPtr& after);

  void note_launch(const TaskPtr& kernel);
  // The host has learned of the kernels that are done.
  void note_synchronization();
  // Applies the attachments that are due, and opens or closes each allocation.
  void update();

  // Appends the allocations that a kernel in this stream must not use.
  void add_barred(std::uint64_t stream_id, std::vector<Address>& barred) const;

 private:
  struct Block {
    std::shared_ptr<platform::MirroredPages> pages;
    Attachment initial;
    Attachment current;
    std::deque<std::pair<TaskPtr, Attachment>> pending;
    bool closed = false;
  };

  bool is_in_use(const Block& block) const;

  bool exclusive_;
  std::map<Address, Block> blocks_;
  // These are the kernels whose end the host has not seen, by stream id. No list is empty.
  std::map<std::uint64_t, std::deque<TaskPtr>> kernels_;
};

}  // namespace longhaul::cpu_driver
