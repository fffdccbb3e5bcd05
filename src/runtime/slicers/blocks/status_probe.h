// Reads the status of a slice that is still running, with a copy in one of the workspace's side streams.
//
// Streams share a few hardware queues, and the work behind the slice blocks one of those. So a copy that has
// not arrived by the next request is repeated in another stream.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <optional>

#include "runtime/device/workspace.h"

namespace longhaul::runtime {

// Has a bit for each side stream of a workspace.
using SideStreams = std::bitset<std::tuple_size_v<decltype(Workspace::side_streams)>>;

// The context must be current. The probe must be idle before it is destroyed, unless the context has faulted.
class StatusProbe {
 public:
  struct Reading {
    std::array<std::byte, slicing::kStatusBytes> status{};
    std::size_t stream = 0;  // This side stream carried the copy, so nothing blocks it.
  };

  // `mirror` is pinned memory for one status, which nothing else may use.
  StatusProbe(const driver::Driver& api, Workspace& workspace, CUdeviceptr status, std::byte* mirror)
      : api_(&api), workspace_(&workspace), status_(status), mirror_(mirror) {}

  // Starts a copy in a stream that is not among `taken`, if there is one.
  void request(SideStreams taken);
  // Returns the status if a copy has arrived since the last call.
  std::optional<Reading> poll();
  // Returns the streams whose copy has not arrived.
  SideStreams pending() const { return pending_; }

 private:
  const driver::Driver* api_;
  Workspace* workspace_;
  CUdeviceptr status_;
  std::byte* mirror_;
  SideStreams pending_;
};

}  // namespace longhaul::runtime
