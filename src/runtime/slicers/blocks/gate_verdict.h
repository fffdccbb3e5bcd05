// The gate rests on encodings that NVIDIA does not document. So before its first use on a model of GPU and a
// driver, the program `gate-test` (gate_test/) tries it there, in a process of its own.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/process.h"
#include "runtime/device/context.h"
#include "slicing/refusal.h"
#include "store/cache.h"

namespace longhaul::runtime {

// The program prints one line, which starts with one of these words if it could run its kernels at all.
constexpr std::string_view kGatePassed = "passed";
constexpr std::string_view kGateFailed = "failed: ";

std::string gpu_model(const driver::Driver& api, CUdevice device);

// Compiles PTX for a cubin of this architecture. The context must be current.
slicing::OrRefusal<std::string> assemble_for(const driver::Driver& api, const std::string& ptx,
                                             std::uint32_t sm);

// Returns the verdict that `cache` holds under `subject`, or else runs `command` and stores its verdict
// there. A test that could not run is not stored.
Result<void> remembered_verdict(const store::Cache& cache, std::string_view subject,
                                const platform::Command& command);

// Returns whether cubins for `sm` may be gated on the context's GPU. The context must be current.
Result<void> gate_verdict(const Context& context, std::uint32_t sm);

}  // namespace longhaul::runtime
