#include "slicing/gate.h"

#include <fmt/core.h>

#include <cstddef>

#include "slicing/protocol.h"

namespace longhaul::slicing {
namespace {

// A kernel may have parameters of this size in any version of PTX.
constexpr std::uint32_t kSmallParameterBytes = 4096;

// All the lanes of a warp do the same, so they reach the kernel together. The gate uses no collective, since
// ptxas makes a call of that before sm_90.
//
// An admitted warp must have no write in flight, since the kernel would overwrite the registers that it
// reads. So each write on the way to the marker is followed by a load, whose result is used.
// If that load ever missed the write, the gate would trap, and not lose a warp.
//
// A step admits at most 4 waves, or an eighth of the waves so far, and never more than 16. That bounds the
// overrun when short blocks are followed by long ones.
constexpr const char* kGateText = R"(.version {version}
.target sm_75
.address_size 64
.visible .entry {kernel}({own_parameters}.param .align 8 .b8 added[{bytes}]) .maxnreg 24 {{
  .reg .pred %p, %late;
  .reg .b32 %key, %a, %b, %word, %count, %time, %waves, %each;
  .reg .b64 %status, %previous;
  mov.u32 %a, %ctaid.z;
  shl.b32 %a, %a, 1;
  ld.param.u32 %b, [added+{reciprocal_z}];
  mul.hi.u32 %key, %a, %b;
  mov.u32 %a, %ctaid.y;
  shl.b32 %a, %a, 1;
  ld.param.u32 %b, [added+{reciprocal_y}];
  mul.hi.u32 %a, %a, %b;
  ld.param.u32 %b, [added+{height}];
  mad.lo.u32 %key, %key, %b, %a;
  mov.u32 %a, %ctaid.x;
  shl.b32 %a, %a, 1;
  ld.param.u32 %b, [added+{reciprocals}];
  mul.hi.u32 %a, %a, %b;
  ld.param.u32 %b, [added+{width}];
  mad.lo.u32 %key, %key, %b, %a;
  ld.param.u32 %b, [added+{first}];
  sub.u32 %key, %key, %b;
  ld.param.u32 %count, [added+{count}];
  setp.ge.u32 %p, %key, %count;
  @%p exit;

  ld.param.u64 %status, [added+{status}];
  ld.param.u64 %previous, [added+{previous_status}];
  setp.eq.u64 %p, %previous, 0;
  @%p bra.uni in_turn;
  ld.global.u32 %a, [%previous+{later_work_indices}];
  ld.global.u32 %b, [%previous+{slots}];
  ld.param.u32 %word, [added+{previous_work_indices}];
  and.b32 %a, %a, {number_mask};
  setp.eq.u32 %p, %word, {run_the_rest};
  @%p bra.uni the_rest;
  setp.eq.u32 %p, %a, %word;
  setp.eq.and.u32 %p, %b, 0, %p;
  @%p bra.uni in_turn;
  setp.eq.u32 %p, %key, 0;
  @%p st.global.u32 [%status+{slots}], {skipped};
  exit;
the_rest:
  ld.param.u32 %b, [added+{sure}];
  max.u32 %a, %a, %b;
  setp.ge.u32 %p, %key, %a;
  @%p bra.uni admitted;
  exit;

in_turn:
  ld.param.u32 %b, [added+{sure}];
  setp.ge.u32 %p, %key, %b;
  @%p bra.uni ask;
  setp.ne.u32 %p, %key, 0;
  @%p bra.uni admitted;
  mov.u32 %time, %globaltimer_lo;
  sub.u32 %time, %time, {start_bias};
  or.b32 %time, %time, 1;
  ld.param.u64 %previous, [added+{serial}];
  st.relaxed.gpu.global.u64 [%status+{serial_offset}], %previous;
  st.relaxed.gpu.global.u32 [%status+{start}], %time;
  ld.relaxed.gpu.global.u32 %a, [%status+{start}];
  bra.uni decided;

ask:
  ld.global.ca.u32 %word, [%status+{later_work_indices}];
  and.b32 %a, %word, {number_mask};
  setp.lt.u32 %p, %key, %a;
  @%p bra.uni admitted;
  setp.lt.s32 %p, %word, 0;
  @%p exit;
  ld.acquire.gpu.global.u32 %word, [%status+{later_work_indices}];
  and.b32 %a, %word, {number_mask};
  setp.lt.u32 %p, %key, %a;
  @%p bra.uni admitted;
  setp.lt.s32 %p, %word, 0;
  @%p exit;

  ld.relaxed.gpu.global.u32 %a, [%status+{start}];
  mov.u32 %time, %globaltimer_lo;
  sub.u32 %time, %time, %a;
  setp.eq.u32 %p, %a, 0;
  selp.u32 %time, 0, %time, %p;
  max.u32 %time, %time, {start_bias};
  sub.u32 %time, %time, {start_bias};
  ld.param.u32 %b, [added+{time_limit}];
  min.u32 %time, %time, %b;
  ld.param.u32 %word, [added+{wave}];
  div.u32 %waves, %key, %word;
  div.u32 %each, %time, %waves;
  add.u32 %time, %time, %each;
  setp.ge.u32 %late, %time, %b;

  add.u32 %each, %each, 1;
  ld.param.u32 %a, [added+{step_time}];
  div.u32 %a, %a, %each;
  shr.u32 %b, %waves, 3;
  max.u32 %b, %b, 4;
  min.u32 %b, %b, 16;
  min.u32 %a, %a, %b;
  max.u32 %a, %a, 1;
  add.u32 %a, %a, %waves;
  mul.lo.u32 %a, %a, %word;
  min.u32 %a, %a, %count;

  @%late red.relaxed.gpu.global.or.b32 [%status+{later_work_indices}], {closed};
  @!%late red.relaxed.gpu.global.max.u32 [%status+{later_work_indices}], %a;
  ld.acquire.gpu.global.u32 %word, [%status+{later_work_indices}];
  and.b32 %a, %word, {number_mask};
  setp.ge.u32 %p, %key, %word;
  @%p trap;
decided:
  setp.ge.u32 %p, %key, %a;
  @%p exit;
admitted:
  {marker}
  exit;
}}
)";

}  // namespace

std::string gate_ptx(std::uint32_t parameter_offset) {
  const bool is_small = parameter_offset + sizeof(GateParameters) <= kSmallParameterBytes;
  const std::string own =
      parameter_offset == 0 ? "" : fmt::format(".param .align 8 .b8 own[{}], ", parameter_offset);
  constexpr std::size_t kReciprocals = offsetof(GateParameters, reciprocals);
#define LONGHAUL_ADDED(field) fmt::arg(#field, offsetof(GateParameters, field))
#define LONGHAUL_STATUS(field) fmt::arg(#field, offsetof(protocol::Status, field))
  return fmt::format(
      fmt::runtime(kGateText), fmt::arg("version", is_small ? "7.0" : "8.1"), fmt::arg("kernel", kGateKernel),
      fmt::arg("own_parameters", own), fmt::arg("bytes", sizeof(GateParameters)),
      fmt::arg("marker", kGateMarker), fmt::arg("skipped", protocol::kSkipped),
      fmt::arg("number_mask", protocol::kWorkIndexMask), fmt::arg("closed", protocol::kClosed),
      fmt::arg("start_bias", protocol::kStartBias), fmt::arg("reciprocal_y", kReciprocals + 4),
      fmt::arg("reciprocal_z", kReciprocals + 8), LONGHAUL_ADDED(reciprocals), LONGHAUL_ADDED(status),
      LONGHAUL_ADDED(serial), fmt::arg("serial_offset", kSerialOffset), fmt::arg("run_the_rest", kRunTheRest),
      LONGHAUL_ADDED(previous_status), LONGHAUL_ADDED(previous_work_indices), LONGHAUL_ADDED(width),
      LONGHAUL_ADDED(height), LONGHAUL_ADDED(first), LONGHAUL_ADDED(count), LONGHAUL_ADDED(sure),
      LONGHAUL_ADDED(wave), LONGHAUL_ADDED(time_limit), LONGHAUL_ADDED(step_time), LONGHAUL_STATUS(start),
      LONGHAUL_STATUS(later_work_indices), LONGHAUL_STATUS(slots));
#undef LONGHAUL_STATUS
#undef LONGHAUL_ADDED
}

}  // namespace longhaul::slicing
