#include "cpu_driver/managed_memory.h"

#include <algorithm>

namespace longhaul::cpu_driver {

Result<Address> ManagedMemory::allocate(interpreter::Memory& memory, std::size_t bytes, unsigned flags) {
  if (!exclusive_) return memory.allocate(bytes);
  // The extra byte keeps the next allocation from starting where this one ends, so that an overrun faults.
  const std::shared_ptr<platform::MirroredPages> pages = platform::MirroredPages::create(bytes + 1);
  if (!pages) return fail("the host is out of memory");
  const Address base = interpreter::address_of(pages->first());
  Result<Address> added = memory.adopt({base, bytes, interpreter::RegionKind::Allocation, pages,
                                        interpreter::address_of(pages->second()) - base});
  if (added) blocks_[base] = {.pages = pages, .initial = {flags}, .current = {flags}};
  update();
  return added;
}

void ManagedMemory::attach(Address base, const Attachment& attachment, const TaskPtr& after) {
  const auto found = blocks_.find(base);
  if (found != blocks_.end()) found->second.pending.emplace_back(after, attachment);
  update();
}

void ManagedMemory::detach_from(std::uint64_t stream_id, const TaskPtr& after) {
  for (auto& [base, block] : blocks_) {
    const Attachment latest = block.pending.empty() ? block.current : block.pending.back().second;
    if (latest.stream_id == stream_id) block.pending.emplace_back(after, block.initial);
  }
  update();
}

void ManagedMemory::note_launch(const TaskPtr& kernel) {
  if (!exclusive_) return;
  kernels_[kernel->stream_id].push_back(kernel);
  update();
}

void ManagedMemory::note_synchronization() {
  for (auto& [stream, kernels] : kernels_) {
    while (!kernels.empty() && kernels.front()->done) kernels.pop_front();
  }
  std::erase_if(kernels_, [](const auto& entry) { return entry.second.empty(); });
  update();
}

void ManagedMemory::update() {
  for (auto& [base, block] : blocks_) {
    for (; !block.pending.empty() && all_done({block.pending.front().first}); block.pending.pop_front()) {
      block.current = block.pending.front().second;
    }
    const bool closed = is_in_use(block);
    if (std::exchange(block.closed, closed) != closed) block.pages->close_first(closed);
  }
}

void ManagedMemory::add_barred(std::uint64_t stream_id, std::vector<Address>& barred) const {
  for (const auto& [base, block] : blocks_) {
    if (!block.current.admits(stream_id)) barred.push_back(base);
  }
}

// A kernel that waits for a host function does not make its stream active.
bool ManagedMemory::is_in_use(const Block& block) const {
  return std::ranges::any_of(kernels_, [&](const auto& entry) {
    return block.current.admits(entry.first) && all_done({entry.second.front()->host_call});
  });
}

}  // namespace longhaul::cpu_driver
