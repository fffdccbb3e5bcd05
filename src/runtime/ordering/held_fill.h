// A memset behind an unfinished job. It joins the job's chain if it can, as a kernel of ours.
#pragma once

#include <memory>

#include "runtime/ordering/operation.h"

namespace longhaul::runtime {

// Of memory that kernels of the stream's context can write.
struct Fill {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  std::uint32_t word = 0;  // The value, repeated.
};

// `original` makes the program's call.
std::unique_ptr<Operation> held_fill(const Fill& fill, Call::Issue original);

}  // namespace longhaul::runtime
