// Small kernels named `k`, written as just their bodies.
#pragma once

#include <string>
#include <string_view>

#include "differential/harness/verified_rewrite.h"
#include "ptx/parser.h"
#include "ptx/printer.h"
#include "rewrite/rewrite.h"

namespace longhaul::rewrite {

// %o is the output, %n and %f are parameters, and %t is the thread. %x starts as %t and is stored at the end.
inline std::string kernel_text(std::string_view body, std::string_view before = "") {
  return ".version 8.3\n.target sm_90\n.address_size 64\n" + std::string(before) + R"(
.entry k(.param .u64 out, .param .u64 in, .param .u32 count, .param .f32 factor) {
  .reg .pred %p, %q;
  .reg .b32 %t, %n, %i, %j, %x, %y;
  .reg .b64 %o, %w;
  .reg .f32 %f, %a, %b, %m, %s;
  ld.param.u64 %o, [out]; ld.param.u32 %n, [count]; ld.param.f32 %f, [factor];
  mov.u32 %t, %tid.x; mov.u32 %x, %t;
)" + std::string(body) +
         R"(
  mad.wide.u32 %w, %t, 4, %o; st.global.u32 [%w], %x;
  ret;
})";
}

inline OrRefusal<RewrittenKernel> rewritten(std::string_view body, const Options& options = {},
                                            std::string_view before = "") {
  return differential::rewrite_verified(ptx::parse(kernel_text(body, before)).value(), "k", options);
}

// A loop of %n trips around `body`.
inline std::string counted(std::string_view body) {
  return "mov.u32 %i, 0; Loop: " + std::string(body) +
         " add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra Loop;";
}

inline std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

inline bool mentions(const RewrittenKernel& kernel, std::string_view text) {
  return ptx::print(kernel.module).find(text) != std::string::npos;
}

}  // namespace longhaul::rewrite
