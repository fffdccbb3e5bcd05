#include "slicing/chained_fill.h"

#include <fmt/core.h>

#include "slicing/protocol.h"

namespace longhaul::slicing {
namespace {

constexpr const char* kFillText = R"(.version 6.2
.target sm_50
.address_size 64
.visible .entry {kernel}(.param .align 8 .b8 fill[{bytes}]) {{
  .reg .pred %p;
  .reg .b32 %thread, %word, %a, %b, %c;
  .reg .b64 %first, %end, %at, %next, %step, %status;
  mov.u32 %a, %ctaid.x;
  mov.u32 %b, %ntid.x;
  mov.u32 %c, %tid.x;
  mad.lo.u32 %thread, %a, %b, %c;
  mov.u32 %a, %nctaid.x;
  mul.lo.u32 %a, %a, %b;
  mul.wide.u32 %step, %a, 16;

  ld.param.u64 %status, [fill+{previous_status}];
  ld.param.u32 %c, [fill+{previous_work_indices}];
  ld.global.u32 %a, [%status+{later_work_indices}];
  ld.global.u32 %b, [%status+{slots}];
  ld.param.u64 %status, [fill+{status}];
  and.b32 %a, %a, {work_index_mask};
  xor.b32 %a, %a, %c;
  or.b32 %a, %a, %b;
  setp.ne.u32 %p, %a, 0;
  @%p bra skip;
  mov.u32 %a, %globaltimer_lo;
  sub.u32 %a, %a, {start_bias};
  setp.eq.u32 %p, %thread, 0;
  @%p st.global.u32 [%status+{start}], %a;

  ld.param.u64 %first, [fill+{address}];
  ld.param.u64 %end, [fill+{end}];
  ld.param.u32 %word, [fill+{word}];
  and.b64 %at, %first, -16;
  mad.wide.u32 %at, %thread, 16, %at;
chunk:
  add.u64 %next, %at, 16;
  setp.lt.u64 %p, %at, %first;
  setp.gt.or.u64 %p, %next, %end, %p;
  @%p bra edge;
  st.global.v4.u32 [%at], {{%word, %word, %word, %word}};
onward:
  add.u64 %at, %at, %step;
  setp.lt.u64 %p, %at, %end;
  @%p bra chunk;
  ret;
edge:
  min.u64 %next, %next, %end;
byte:
  max.u64 %status, %at, %first;
  setp.le.u64 %p, %next, %status;
  @%p bra onward;
  sub.u64 %next, %next, 1;
  cvt.u32.u64 %a, %next;
  and.b32 %a, %a, 3;
  shl.b32 %a, %a, 3;
  shr.u32 %a, %word, %a;
  st.global.u8 [%next], %a;
  bra byte;
skip:
  setp.eq.u32 %p, %thread, 0;
  @%p st.global.u32 [%status+{slots}], {skipped};
  ret;
}}
)";

}  // namespace

std::string ChainedFill::ptx() {
#define LONGHAUL_OFFSET(type, field) fmt::arg(#field, offsetof(type, field))
  return fmt::format(
      fmt::runtime(kFillText), fmt::arg("kernel", kKernel), fmt::arg("bytes", sizeof(ChainedFill)),
      fmt::arg("skipped", protocol::kSkipped), fmt::arg("work_index_mask", protocol::kWorkIndexMask),
      fmt::arg("start_bias", protocol::kStartBias), LONGHAUL_OFFSET(ChainedFill, address),
      LONGHAUL_OFFSET(ChainedFill, end), LONGHAUL_OFFSET(ChainedFill, word),
      LONGHAUL_OFFSET(ChainedFill, previous_work_indices), LONGHAUL_OFFSET(ChainedFill, previous_status),
      LONGHAUL_OFFSET(ChainedFill, status), LONGHAUL_OFFSET(protocol::Status, start),
      LONGHAUL_OFFSET(protocol::Status, later_work_indices), LONGHAUL_OFFSET(protocol::Status, slots));
#undef LONGHAUL_OFFSET
}

void ChainedFill::join(std::uint64_t own_status, PreviousSlice& previous) {
  status = own_status;
  previous_status = previous.status;
  previous_work_indices = previous.later_work_indices;
  previous = {own_status, 0};
}

}  // namespace longhaul::slicing
