// Puts the gate (slicing/gate.h) in front of one kernel of a cubin. No instruction of the kernel changes its
// place or its arithmetic:
//
//   0x00: first instruction        0x00: BRA gate
//   0x10: the rest           =>    0x10: the rest
//                                  gate: what ptxas made of the gate. Its marker becomes a branch to `back`.
//                                  back: wait for all the gate's results; first instruction; BRA 0x10
//
// The gate may use any register, since all are dead at a kernel's entry. Only code for sm_87 reads one, in a
// preamble that sets up the barrier registers once. The gate has that preamble too.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "base/result.h"
#include "slicing/gate.h"
#include "slicing/manifest.h"
#include "slicing/refusal.h"

namespace longhaul::machine_code {

// Says what can be known of a kernel without compiling anything.
struct KernelFacts {
  std::uint32_t sm = 0;
  std::vector<slicing::Parameter> parameters;
  std::uint32_t parameter_bytes = 0;
  std::optional<Duration> wave_time;  // See wave_time.h.
  bool can_remap = false;             // See remap.h.
  bool may_wait = false;              // It has a loop, and can poll memory.
};

// A refusal means that the kernel cannot be gated.
slicing::OrRefusal<KernelFacts> describe_kernel(std::string_view cubin, const std::string& name);

// Compiles PTX for this architecture, and returns the cubin.
using Assembler = std::function<slicing::OrRefusal<std::string>(const std::string& ptx, std::uint32_t sm)>;

// Returns a cubin that has only this kernel, in that form, with the GateParameters as an added last
// parameter. Pass it to bind_variables() before loading it.
//
// Only describe_kernel() refuses unknown attributes, so a program's kernel must pass that first. A newer
// driver may give new attributes to the gate and to the self-test's kernel, and the self-test judges those.
slicing::OrRefusal<std::string> make_copy(std::string_view cubin, const std::string& name,
                                          slicing::CopyForm form, const Assembler& assemble);

}  // namespace longhaul::machine_code
