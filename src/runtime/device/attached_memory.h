// Keeps managed memory attached to the stream in which its owner's work really runs.
//
// On a device without concurrent managed access (Windows, WSL2 and Jetson), memory that is attached to one
// stream may be used only by that stream's kernels, and by the host while that stream is idle. longhaul may
// run a stream's work in a stream of its own. The memory is then attached to that stream, and stays there
// until the program's stream, its *owner*, next has work somewhere else. Meanwhile no other work may run
// there.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <tuple>

#include "runtime/device/stream.h"

namespace longhaul::runtime {

// Any thread may use it. The owner's context must be current.
class AttachedMemory {
 public:
  explicit AttachedMemory(const driver::Driver& api) : api_(api) {}

  // Makes the program's call of cuStreamAttachMemAsync, in the stream `in` that runs the owner's work.
  CUresult attach(const Stream& owner, CUstream in, CUdeviceptr address, std::size_t bytes, unsigned flags);

  // Call this before the owner's work is issued to `in`, which must be ordered behind its earlier work.
  void follow(const Stream& owner, CUstream in) {
    if (has_any_.load(std::memory_order_relaxed)) move(owner, in, false);
  }
  // lend() does as follow(), and then keeps the memory in `to` until take_back(), wherever other work goes.
  void lend(const Stream& owner, CUstream to) { move(owner, to, true); }
  void take_back(const Stream& owner);

  // Returns whether `stream` may run the owner's work, which it may not while it has another's memory.
  bool is_free_for(const Stream& owner, CUstream stream);

  // Call this just before the program's stream is destroyed.
  void release(const Stream& owner);
  void forget(CUcontext context);

 private:
  using Key = std::tuple<CUcontext, CUstream, std::uint64_t>;
  struct Holding {
    CUstream place = nullptr;  // The memory is attached to this stream.
    bool is_lent = false;
    // Each address has the id of its allocation, since the program may have freed that.
    std::map<CUdeviceptr, unsigned long long> allocations;
  };

  static Key key_of(const Stream& owner) { return {owner.context, owner.handle, owner.thread}; }
  unsigned long long allocation_at(CUdeviceptr address) const;
  void move(const Stream& owner, CUstream to, bool lends);
  void reattach(Holding& holding, CUstream to);
  void drop_freed(Holding& holding) const;
  void drop_empty();

  const driver::Driver& api_;
  std::atomic<bool> has_any_ = false;
  std::mutex mutex_;
  std::map<Key, Holding> holdings_;
};

}  // namespace longhaul::runtime
