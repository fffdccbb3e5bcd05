// The runtime's part in a process that is ptxas or nvlink. modules/tool_run.h says what is recorded.
#include <algorithm>
#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/portable.h"
#include "platform/loaded_object.h"
#include "runtime/interface.h"
#include "runtime/modules/tool_run.h"

namespace longhaul::runtime::hooks {
namespace {

struct WatchedTool {
  Tool tool;
  ToolRun run;
};
const WatchedTool* watched_tool;  // It is never destroyed, since it is used during exit.

// A wrapper may have the tool's name, and give the tool other options than it got. The tool itself holds the
// title that it prints for --version.
bool is_this_program(Tool tool) {
  const std::string_view title = tool == Tool::Ptxas ? "Ptx optimizing assembler" : "Cuda linker";
  bool found = false;
  platform::visit_loaded_objects([&](const platform::LoadedObject& object) {
    found |= object.file_name.empty() && std::ranges::any_of(object.memory, [&](std::string_view memory) {
               return platform::holds_text(memory, title);
             });
  });
  return found;
}

// Nothing that goes wrong here may disturb the tool.
template <class Step>
void try_to_follow_tool(const Step& step) {
  try {
    if (const auto done = step(); !done) log_debug("no origin is recorded: {}", done.error().message);
  } catch (const std::exception& error) {
    log_debug("no origin is recorded: {}", error.what());
  }
}

void finish_tool() {
  try_to_follow_tool([]() -> Result<void> {
    if (!is_this_program(watched_tool->tool)) return fail("this program only has the name of NVIDIA's tool");
    return watched_tool->run.record();
  });
}

}  // namespace
}  // namespace longhaul::runtime::hooks

LONGHAUL_EXPORTED LonghaulToolSucceeded longhaul_watch_tool(int is_linker, int count, char** words) {
  using namespace longhaul::runtime;
  hooks::try_to_follow_tool([&] {
    const Tool tool = is_linker ? Tool::Nvlink : Tool::Ptxas;
    return ToolRun::begin(tool, std::vector<std::string>(words + 1, words + count)).map([&](ToolRun&& run) {
      hooks::watched_tool = new hooks::WatchedTool{tool, std::move(run)};
    });
  });
  return hooks::watched_tool ? hooks::finish_tool : nullptr;
}
