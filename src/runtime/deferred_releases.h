// Some calls release a resource without waiting for the device, as cuTexObjectDestroy and cuMemUnmap do. Work
// that natively would have run by then may here still be between slices, or held. So the hook of such a call
// returns at once, and the driver is given the call when all work that was submitted before it has left the
// scheduler.
//
// A later call may need the release, to map the same addresses again or because memory is full. The release
// is then made at once. Natively it would have been made by then too, so no program can rely on the resource.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

#include "runtime/ordering/scheduler.h"

namespace longhaul::runtime {

// Names a range of addresses, or one handle.
struct Resource {
  enum class Kind : std::uint8_t { Addresses, Texture, Surface, Semaphore, Executable };

  bool overlaps(const Resource& other) const {
    return kind == other.kind && start < other.start + other.size && other.start < start + size;
  }

  Kind kind = Kind::Addresses;
  std::uint64_t start = 0;
  std::uint64_t size = 1;
};

// Any thread may use it.
class DeferredReleases {
 public:
  DeferredReleases(const driver::Driver& api, Scheduler& scheduler) : api_(api), scheduler_(scheduler) {}

  // `release` must capture only by value. It will be called with the caller's context current.
  void add(const Resource& resource, std::function<CUresult()> release);
  bool is_pending(const Resource& resource);
  // Makes the releases whose earlier work has left the scheduler. Returns false if none is left.
  bool collect();
  // Makes the releases that overlap `resource`, whatever work is unfinished. Returns whether there were any.
  bool make_now(Resource resource);
  // Does the same for all releases of memory.
  bool release_memory() { return make_now({Resource::Kind::Addresses, 0, ~std::uint64_t{0}}); }
  // Drops the releases of handles that are gone with their context.
  void forget(CUcontext context);

 private:
  struct Release {
    Resource resource;
    std::uint64_t after = 0;  // This is the scheduler's newest entry at the time of the program's call.
    CUcontext context = nullptr;
    std::function<CUresult()> call;
  };

  void make(const Release& release) const;

  const driver::Driver& api_;
  Scheduler& scheduler_;
  std::atomic<bool> any_ = false;
  std::mutex mutex_;  // It guards the list, and is held while a release is made.
  std::deque<Release> pending_;
};

}  // namespace longhaul::runtime
