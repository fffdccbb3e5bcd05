// Covers managed and pinned memory that kernels use. A region is *shared* from the first launch that has a
// pointer to it among its arguments.
//
// The host may change a shared region at any time between launches, so each launch adds the contents of all
// of them to the digest. What the kernel changes is journaled, and a replay writes it back. A checkpoint then
// needs none of their contents.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "checkpoint/device/heap.h"

namespace longhaul::checkpoint {

class SharedMemory {
 public:
  // Each launch reads all shared regions twice, so they may hold only this much together.
  static constexpr std::uint64_t kMostBytes = 64 << 20;

  struct Region {
    char* on_host = nullptr;
    Span on_device;
    bool is_managed = false;
  };

  // Returns false if there is no room for it.
  bool add(const Region& region);
  void remove(const void* on_host);
  bool is_empty() const { return copies_.empty(); }

  // The device must be idle for the rest. Call this before a launch. It returns a digest of the contents.
  Result<ContentHash> read(const driver::Driver& api);
  // Returns what has changed since read(), which is empty if nothing has.
  Result<std::string> changes(const driver::Driver& api);
  // Makes those changes. Returns false if they do not fit the regions.
  bool apply(std::string_view changes) const;
  // Returns the contents that have changed since this was last called, as read() or changes() saw them.
  std::vector<std::string_view> take_new_contents();

 private:
  struct Copy {
    Region region;
    std::string before;  // read() saw this.
    std::string after;   // changes() saw this.
    ContentHash digest;
    bool is_before_new = false;
    bool is_after_new = false;
  };

  std::vector<Copy> copies_;  // They are in the order in which they became shared.
};

}  // namespace longhaul::checkpoint
