// The held form of a wait for a value, or of a batch of stream memory operations. A wait for a value blocks
// its hardware queue, so while older work is unfinished it is carried out on the host.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/ordering/operation.h"

namespace longhaul::runtime {

// Gives some of the operations to the driver, in the way that the program's call would.
using IssueMemoryOperations = std::function<CUresult(CUstream, std::span<CUstreamBatchMemOpParams>)>;

// Returns Work::Waiter if any of the operations is a wait.
Work work_of(std::span<const CUstreamBatchMemOpParams> operations);

// `context` is null if no kernel has been launched there. The driver then does all the waiting.
std::unique_ptr<Operation> held_memory_operations(std::shared_ptr<Context> context,
                                                  std::span<const CUstreamBatchMemOpParams> operations,
                                                  IssueMemoryOperations issue);

}  // namespace longhaul::runtime
