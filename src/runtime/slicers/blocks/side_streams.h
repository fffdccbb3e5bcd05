// A workspace's side streams read the status of a slice that is still running, and carry slices that overlap.
//
// Streams share a few hardware queues, and the work behind a running slice blocks one of those. So a copy may
// not arrive until long after it was asked for, even after its job has ended. Each stream therefore has a
// mirror of its own in host memory, and is left alone while its copy is under way.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/device/workspace.h"

namespace longhaul::runtime {

// It is only a view of the workspace. The context must be current.
class SideStreams {
 public:
  static constexpr std::size_t kCount = Workspace::kSideStreams;

  SideStreams(const driver::Driver& api, Workspace& workspace) : api_(api), workspace_(workspace) {}

  CUstream handle(std::size_t index) const { return workspace_.side_streams.at(index).get(); }
  bool is_copying(std::size_t index) const { return workspace_.is_copying.at(index); }
  // Starts to copy the status at this device address, behind whatever the stream holds.
  Result<void> copy(std::size_t index, CUdeviceptr status) const;
  // Asks about a stream that is copying. After success, mirror() has the status.
  CUresult poll(std::size_t index) const;
  std::span<const std::byte, slicing::kStatusBytes> mirror(std::size_t index) const;

 private:
  std::byte* mirror_address(std::size_t index) const {
    return workspace_.status + ((1 + index) * slicing::kStatusBytes);
  }

  const driver::Driver& api_;
  Workspace& workspace_;
};

}  // namespace longhaul::runtime
