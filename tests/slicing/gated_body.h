// Puts PTX behind the gate, so that the interpreter can run the gate's protocol.
#pragma once

#include <string>

#include "slicing/gate.h"

namespace longhaul::slicing {

// The kernel's own parameter is an address, which is in %out. The block's linear index in the program's grid
// is in %block, worked out as a remapped kernel would, and %first is true in the block's first thread.
inline std::string gated_body(const std::string& body) {
  std::string text = gate_ptx(8);
  return text.replace(text.find(kGateMarker), kGateMarker.size(), R"({
    .reg .b32 %block, %i, %j;
    .reg .b64 %out, %at;
    .reg .pred %first, %more;
    ld.param.u64 %out, [own];
    mov.u32 %i, %ctaid.z; ld.param.u32 %j, [added+44]; add.u32 %block, %i, %j;
    mov.u32 %i, %ctaid.y; ld.param.u32 %j, [added+40]; add.u32 %i, %i, %j;
    ld.param.u32 %j, [added+16]; mad.lo.u32 %block, %block, %j, %i;
    mov.u32 %i, %ctaid.x; ld.param.u32 %j, [added+36]; add.u32 %i, %i, %j;
    ld.param.u32 %j, [added+12]; mad.lo.u32 %block, %block, %j, %i;
    mad.wide.u32 %at, %block, 4, %out;
    mov.u32 %i, %tid.x; setp.eq.u32 %first, %i, 0;
  )" + body + "}");
}

// Each thread adds 1 to its block's word, which is at %at.
constexpr const char* kCountThreads = "bar.sync 0; red.global.add.u32 [%at], 1;";

}  // namespace longhaul::slicing
