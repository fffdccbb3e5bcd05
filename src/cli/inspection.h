// What `longhaul inspect` finds out about a file's kernels. It tries the methods in the launcher's order,
// with the launcher's own code.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "cli/inspect_gpus.h"
#include "run_folder/slicing_method.h"
#include "slicing/manifest.h"
#include "slicing/refusal.h"

namespace longhaul::cli {

struct InspectedKernel {
  // Returns nothing if the kernel cannot be sliced.
  std::optional<run_folder::SlicingMethod> method() const;

  std::string symbol;
  std::string target;  // This names the PTX that was examined, and is empty if there is none.
  // If `blocks` refuses the kernel too, this refusal is that of both methods.
  slicing::OrRefusal<slicing::Manifest> threads;
  bool by_blocks = false;  // `threads` is refused, and `blocks` is not.
  Architectures gpus;      // The verdict holds for these.
};

struct InspectionRequest {
  std::string_view path;
  std::optional<image::Device>
      gpu;  // Without one, each module is examined for the newest GPU that it has PTX or else code for.
  std::string name_part;  // Only kernels with this text in their symbol or their name are taken.
  // This reads no kernel's own code, which is far faster. A method then counts as possible if the kernel's
  // module has the code that it needs, and manifests are empty.
  bool modules_only = false;
};

// Returns the kernels in the file's order. A kernel that several source files hold, with the same verdict,
// comes once.
Result<std::vector<InspectedKernel>> inspect_kernels(std::string_view file, const InspectionRequest& request);

}  // namespace longhaul::cli
