// Hands a process that is ptxas or nvlink to the runtime, which records the origin of the cubin that it
// writes.
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "interpose/client.h"
#include "interpose/loader.h"

namespace longhaul::interpose {
namespace {

void on_tool_exit(int status, void* succeeded) {
  if (status == 0) reinterpret_cast<LonghaulToolSucceeded>(succeeded)();
}

// glibc gives a constructor the arguments of main. Triton has a second assembler, ptxas-blackwell.
[[gnu::constructor]] void watch_if_tool(int count, char** words) {
  const auto is_named = [](const char* name) {
    return std::strcmp(program_invocation_short_name, name) == 0;
  };
  const bool is_linker = is_named("nvlink");
  if (!is_linker && !is_named("ptxas") && !is_named("ptxas-blackwell")) return;
  // No run that writes a cubin has fewer words, but a front end's question for the version does.
  if (count < 3 || !is_following_loader()) return;
  const auto watch =
      reinterpret_cast<decltype(&longhaul_watch_tool)>(find_runtime_entry(LONGHAUL_TOOL_ENTRY));
  // Without the runtime the cubin only has no origin, which is no reason to fail the tool.
  if (!watch) return;
  if (const LonghaulToolSucceeded succeeded = watch(is_linker, count, words))
    on_exit(on_tool_exit, reinterpret_cast<void*>(succeeded));
}

}  // namespace
}  // namespace longhaul::interpose
