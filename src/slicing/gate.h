// The *gate* is the code that the `blocks` method puts in front of a kernel. It lets a block run, or makes it
// exit at once, so that the blocks which have run are always a prefix of the grid, in whatever order the GPU
// starts them. This file defines what the host and the gate exchange.
//
// The gate decides for a whole cluster, and a launch without clusters has clusters of one block. A cluster's
// *key* is its linear index in the launched grid, less `first`.
//
// Keys below `sure` always run. For the others, Status::later_work_indices holds the number of keys that are
// *admitted*. A warp that finds its key beyond that number looks at the clock. If another wave would end in
// time, it raises the number by whole waves, and otherwise it sets kClosed, which freezes the number. So
// every warp of a cluster decides alike, and a stale value is safe to act on unless it leaves the key
// undecided.
//
// The gate reports in the protocol::Status of the `threads` method, so both can share a chain.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace longhaul::slicing {

// The gated kernel has this struct as an added last parameter.
struct GateParameters {
  // A remapped kernel (machine_code/remap.h) reads the first four. They are the shape of the program's
  // launch, with the grid twice so that it has either alignment, and the index of the first launched block.
  std::array<std::uint32_t, 3> block;
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint32_t, 3> aligned_grid;
  std::array<std::uint32_t, 3> origin;

  std::uint64_t status;
  // The gate writes this at kSerialOffset in the status. A host that reads the status of a running slice can
  // then tell it from an older one that has not been cleared yet.
  std::uint64_t serial;
  std::uint64_t previous_status;  // These two are as in protocol::Parameters.
  std::uint32_t previous_work_indices;
  // Each of these is 2^31 divided by the cluster's size on that axis, and rounded up.
  std::array<std::uint32_t, 3> reciprocals;
  std::uint32_t width;  // These two measure the launched grid in clusters.
  std::uint32_t height;
  std::uint32_t first;
  std::uint32_t count;  // Keys from this one on never run.
  std::uint32_t sure;
  std::uint32_t wave;
  std::uint32_t time_limit;  // It is in nanoseconds.
  // The gate admits up to this many nanoseconds of work at once, because admitting costs about a microsecond.
  std::uint32_t step_time;
};

constexpr unsigned kAllAxes = 7;

// Says how a copy of a kernel differs from the original, besides having that parameter.
struct CopyForm {
  bool has_gate = true;
  unsigned remapped_axes = 0;  // The lowest bit stands for x.

  auto operator<=>(const CopyForm&) const = default;
};

constexpr CopyForm kGated = {};
constexpr CopyForm kGatedAndRemapped = {.remapped_axes = kAllAxes};

constexpr std::uint32_t kSerialOffset = 24;

// With this as its `previous_work_indices`, a launch repeats the previous slice. It runs all the blocks that
// this turned away, and reports nothing.
constexpr std::uint32_t kRunTheRest = ~0U;

// The reciprocals are exact in a launch of up to this many blocks.
constexpr std::uint64_t kMostGatedBlocks = 1 << 27;

constexpr std::string_view kGateKernel = "gate";
// Admitted warps reach this instruction, which stands for the kernel's own code.
constexpr std::string_view kGateMarker = "pmevent 7;";

// Returns the gate as a kernel whose GateParameters lie at this offset, which is a multiple of 8.
std::string gate_ptx(std::uint32_t parameter_offset);

}  // namespace longhaul::slicing
