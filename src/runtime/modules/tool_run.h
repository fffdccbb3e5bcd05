// Finds the origin of the cubin that ptxas or nvlink writes when a front end runs it as a child process, as
// XLA, Julia and nvcc do. The interposer is inherited by that process, so this code runs inside the tool, and
// changes nothing that the tool does.
//
// A wrong origin would give a wrong result, and a missing one only gives the `blocks` method. So a command
// line is followed only if every word of it is understood.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/file.h"
#include "runtime/modules/link_records.h"

namespace longhaul::runtime {

enum class Tool : std::uint8_t { Ptxas, Nvlink };

class ToolRun {
 public:
  // Call this before the tool starts. `arguments` does not have the program's name.
  static Result<ToolRun> begin(Tool tool, std::span<const std::string> arguments);

  // Call this once the tool has succeeded.
  Result<void> record() const;

 private:
  explicit ToolRun(Tool tool) : tool_(tool) {}

  Result<image::Origin> origin_of(std::string_view cubin) const;

  Tool tool_;
  std::vector<LinkInput> inputs_;  // These are as they were before the tool started.
  std::string output_;
  std::optional<platform::FileInfo> earlier_output_;
  std::string assembler_options_;
};

}  // namespace longhaul::runtime
