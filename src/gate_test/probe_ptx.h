// The module that the gate is tried on. Its kernel uses each thing that the editor changes or must keep.
#pragma once

#include <cstdint>
#include <string>

namespace longhaul::gate_test {

constexpr const char* kProbeKernel = "probe";
constexpr const char* kProbeCounter = "blocks_run";  // Each block adds 1 to this global variable.
constexpr const char* kProbeFactor = "factor";       // The kernel reads this __constant__ variable.
constexpr std::uint32_t kProbeThreads = 200;         // The last warp is not full.

// The kernel's parameters are the address of one word for each block of a plane, to which the threads add a
// digest of what they saw, and a number of rounds of arithmetic. blockIdx.z only adds rounds, so ptxas reads
// it into a uniform register. blockIdx.y is needed after the lanes part, so ptxas reads it into an ordinary
// one. The other kernel is there to be removed.
inline std::string probe_ptx(std::uint32_t sm) {
  // From sm_100 on, a kernel that reads %clusterid is never remapped.
  const bool has_clusters = sm == 90;
  return std::string(has_clusters ? ".version 7.8\n.target sm_90" : ".version 7.0\n.target sm_75") + R"(
.address_size 64
.visible .global .align 4 .u32 blocks_run;
.visible .const .align 4 .u32 factor = 3;
.visible .entry other() { red.global.add.u32 [blocks_run], 1000; ret; }
.visible .entry probe(.param .u64 digests, .param .u32 rounds) {
  .reg .pred %p;
  .reg .b32 %x, %y, %z, %a, %b, %thread, %block, %sum;
  .reg .b64 %at;
  .shared .align 4 .b8 neighbours[1024];
  mov.u32 %x, %ctaid.x;
  mov.u32 %y, %ctaid.y;
  mov.u32 %z, %ctaid.z;
  mov.u32 %thread, %tid.x;
  bfind.u32 %a, %thread;
  setp.eq.u32 %p, %a, 9;
  @%p mov.u32 %x, %a;
  mov.u32 %a, %nctaid.x;
  mad.lo.u32 %block, %y, %a, %x;
  activemask.b32 %sum;
  mov.u32 %a, %nctaid.y;
  add.u32 %sum, %sum, %a;
  mov.u32 %a, %nctaid.z;
  mov.u32 %b, %ntid.z;
  mad.lo.u32 %sum, %sum, %a, %b;
  mad.lo.u32 %sum, %thread, %x, %sum;
)" +
         (has_clusters ? "  mov.u32 %a, %clusterid.x;\n  mov.u32 %b, %cluster_ctarank;\n  mad.lo.u32 %sum, "
                         "%sum, %a, %b;\n"
                       : "") +
         R"(
  ld.param.u32 %a, [rounds];
  ld.const.u32 %b, [factor];
  and.b32 %z, %z, 1023;
  add.u32 %a, %a, %z;
round:
  .pragma "nounroll";
  mad.lo.u32 %sum, %sum, %b, %thread;
  sub.u32 %a, %a, 1;
  setp.gt.s32 %p, %a, 0;
  @%p bra.uni round;

  mov.u32 %b, neighbours;
  mad.lo.u32 %a, %thread, 4, %b;
  st.shared.u32 [%a], %sum;
  bar.sync 0;
  sub.u32 %a, 199, %thread;
  mad.lo.u32 %a, %a, 4, %b;
  ld.shared.u32 %a, [%a];
  mad.lo.u32 %sum, %a, %thread, 1;
  ld.param.u64 %at, [digests];
  mad.wide.u32 %at, %block, 4, %at;
  red.global.add.u32 [%at], %sum;
  setp.ne.u32 %p, %thread, 0;
  @%p exit;
  red.global.add.u32 [%at], %y;
  red.global.add.u32 [blocks_run], 1;
  ret;
}
)";
}

}  // namespace longhaul::gate_test
