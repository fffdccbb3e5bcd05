#include "image/front_end_cures.h"

#include <algorithm>
#include <array>

#include "image/cures.h"
#include "platform/environment.h"
#include "platform/loaded_object.h"
#include "platform/paths.h"

namespace longhaul::image {
namespace {

// A front end is known by a library that it loads.
struct FrontEndLibrary {
  std::string_view name_start;
  std::string_view text = {};  // The library must also hold this, if other libraries have such a name.
};

struct FrontEndSwitch {
  FrontEndLibrary library;
  std::string_view cure;
};

// Each switch turns on line info, with which ptxas puts the PTX into the cubin. It is also part of the key of
// the front end's cache, so it works where a cubin was cached in an ordinary run.
constexpr std::array<FrontEndSwitch, 4> kFrontEndSwitches = {{
    {{"xla_cuda_plugin."}, "for JAX and Pallas, add --xla_gpu_generate_line_info to XLA_FLAGS"},
    {{"warp."},
     "for Warp, set warp.config.lineinfo = True before defining kernels, and leave cuda_output unset"},
    {{"_driver.", "pycuda"},
     "for PyCUDA, set PYCUDA_DEFAULT_NVCC_FLAGS=-lineinfo, or add -lineinfo to the SourceModule's options"},
    {{"libjulia."}, "for Julia, start it with -g1"},
}};

bool is_loaded(const FrontEndLibrary& library) {
  const auto has_text = [&](std::string_view memory) { return platform::holds_text(memory, library.text); };
  bool found = false;
  platform::visit_loaded_objects([&](const platform::LoadedObject& object) {
    found |= object.file_name.starts_with(library.name_start) &&
             (library.text.empty() || std::ranges::any_of(object.memory, has_text));
  });
  return found;
}

bool is_python() {
  const std::string path = platform::executable_path().value_or("");
  return path.substr(path.find_last_of("/\\") + 1).starts_with("python");
}

}  // namespace

std::string bare_cubin_cure() {
  std::string cures;
  const auto add = [&](std::string_view cure) { cures.append(cures.empty() ? "" : "; ").append(cure); };
  if (platform::get_environment("TRITON_DISABLE_LINE_INFO"))
    add("for Triton, unset TRITON_DISABLE_LINE_INFO");
  for (const FrontEndSwitch& each : kFrontEndSwitches) {
    if (is_loaded(each.library)) add(each.cure);
  }
  return cures.empty() ? "compile it with -lineinfo, or if a framework cached it, empty that cache" : cures;
}

std::string loaded_fatbin_cure(std::string_view target) {
  if (!is_python()) return add_ptx_cure(target);
  if (is_loaded({"libtorch_cuda."}) || is_loaded({"torch_cuda."}))
    return add_ptx_cure(target, Builder::PyTorch);
  return add_ptx_cure(target) + "; if it came with a package, give each call less work";
}

}  // namespace longhaul::image
