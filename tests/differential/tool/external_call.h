// ptxas makes lanes wait in another way in a kernel that calls an external function, as `printf` and `assert`
// do. Such a call in the original would make its own result unreliable, so only the rewrite is given one.
#pragma once

#include <string>

#include "base/result.h"
#include "ptx/parser.h"
#include "ptx/printer.h"

namespace longhaul::differential {

// Adds a call of `vprintf` that no thread makes, in front of the kernel's last `exit`.
inline Result<void> add_external_call(ptx::Module& module) {
  std::string text = ptx::print(module);
  text.insert(text.rfind('\n', text.rfind("exit;")),
              "{ .reg .pred %real; .reg .b32 %sm; .param .b64 a; .param .b64 b; .param .b32 r;"
              "mov.u32 %sm, %smid; setp.ne.u32 %real, %sm, 9999; @%real bra NoCall;"
              "st.param.b64 [a], 0; st.param.b64 [b], 0; call (r), vprintf, (a, b); NoCall: }");
  text.insert(text.find('\n', text.find(".address_size")),
              "\n.extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 values);");
  return ptx::parse(text).map([&](ptx::Module changed) { module = std::move(changed); });
}

}  // namespace longhaul::differential
