// A memset that is held behind an unfinished job. If it can, it joins the job's chain as a launch of
// longhaul's fill kernel, which unlike a real memset can skip itself if the job suspends.
#pragma once

#include <memory>

#include "runtime/ordering/operation.h"

namespace longhaul::runtime {

// Describes a memset. Kernels of the stream's context must be able to write the memory.
struct Fill {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  std::uint32_t word = 0;  // This is the memset's value, repeated to fill 32 bits.
};

// `original` makes the program's own call. It is used if the memset does not join a chain.
std::unique_ptr<Operation> held_fill(const Fill& fill, Call::Issue original);

}  // namespace longhaul::runtime
