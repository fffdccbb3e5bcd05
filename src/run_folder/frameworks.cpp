#include "run_folder/frameworks.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "base/text.h"
#include "platform/environment.h"
#include "platform/file.h"
#include "platform/paths.h"

namespace longhaul::run_folder {
namespace {

constexpr const char* kTorchTargetsVariable = "TORCH_CUDA_ARCH_LIST";
constexpr const char* kJaxCacheVariable = "JAX_COMPILATION_CACHE_DIR";
constexpr std::string_view kWithPtx = "+PTX";

// Larger than any launcher script, such as pytest or torchrun.
constexpr std::uint64_t kLargestScriptBytes = 1 << 20;

bool runs_python(const platform::Command& command, const std::string& program) {
  const auto names_python = [](std::string_view word) {
    word.remove_prefix(word.find_last_of("/\\") + 1);
    return word.starts_with("python") || word.ends_with(".py");
  };
  const std::string script = platform::read_file(program, kLargestScriptBytes).value_or("");
  return std::ranges::any_of(command.arguments, names_python) ||
         (script.starts_with("#!") && script.find("python") < script.find('\n'));
}

struct FrameworkVariables {
  std::map<std::string, std::string>& values;
  bool may_replace;
  bool quiet;

  // Whether the variable now has `value`.
  bool set(const std::string& variable, const std::string& value, std::string_view why) const {
    const std::string chosen = platform::get_environment(variable).value_or("");
    if (!chosen.empty() && chosen != value) {
      if (!may_replace) return false;
      if (!quiet) log_note("{} is {} for this run, not {}, {}", variable, quote(value), quote(chosen), why);
    }
    values[variable] = value;
    return true;
  }

  // The cubins in a framework's usual cache were compiled unseen, so under longhaul it gets another. That one
  // is beside the record of their origins, so that the two are moved and emptied together.
  void move_cache(const std::string& variable, std::string_view name) const {
    const auto folder = platform::user_cache_folder().and_then([&](const std::string& root) {
      const std::string path = platform::join_path(root, name);
      return platform::make_private_folder(path).map([&] { return std::string(path); });
    });
    if (!folder) return log_debug("{} is left as it is: {}", variable, folder.error().message);
    set(variable, *folder, "whose kernels may lack PTX; LONGHAUL_CACHE_DIR moves it");
  }
};

struct TorchTarget {
  std::string_view text;
  unsigned sm = 0;
};

// For "8.6;9.0a+PTX". Empty if it holds a name, such as "Hopper" or "native", since those bring PTX.
std::vector<TorchTarget> torch_targets(std::string_view list) {
  std::vector<TorchTarget> targets;
  while (!list.empty()) {
    const std::string_view text = list.substr(0, list.find_first_of(" ;"));
    list.remove_prefix(std::min(text.size() + 1, list.size()));
    unsigned major = 0;
    const auto dot = static_cast<std::size_t>(
        std::from_chars(text.data(), text.data() + text.size(), major).ptr - text.data());
    if (major == 0 || dot + 1 >= text.size() || text[dot] != '.') return {};
    targets.push_back({text, major * 10 + static_cast<unsigned>(text[dot + 1] - '0')});
  }
  return targets;
}

// A GPU with no machine code in an extension runs the newest PTX that it can. So none is added above PTX
// that the list asks for: it would replace the code that such a GPU runs today.
std::optional<std::string> torch_targets_with_ptx(std::string_view list) {
  const std::vector<TorchTarget> targets = torch_targets(list);
  unsigned oldest_ptx = std::numeric_limits<unsigned>::max();
  for (const TorchTarget& target : targets) {
    if (target.text.ends_with(kWithPtx)) oldest_ptx = std::min(oldest_ptx, target.sm);
  }
  std::string amended;
  bool changed = false;
  for (const TorchTarget& target : targets) {
    amended.append(amended.empty() ? "" : ";").append(target.text);
    if (target.sm >= oldest_ptx) continue;
    amended += kWithPtx;
    changed = true;
  }
  return changed ? std::optional(amended) : std::nullopt;
}

}  // namespace

std::map<std::string, std::string> framework_variables(const FrameworkOptions& options) {
  std::map<std::string, std::string> values;
  const FrameworkVariables variables = {values, options.may_replace, options.quiet};
  // A cubin of a ptxas that was not followed has no origin, and must stay out of the caches of runs that do
  // follow it. PyCUDA and JAX always run ptxas, and CuPy does for backend="nvcc".
  variables.move_cache("CUPY_CACHE_DIR", options.follows_tools ? "cupy" : "cupy-protect");
  variables.move_cache("NUMBA_CACHE_DIR", "numba");
  if (options.follows_tools) variables.move_cache("PYCUDA_CACHE_DIR", "pycuda");
  variables.move_cache("WARP_CACHE_PATH", "warp");
  // Without the variable, JAX keeps no cubins between runs.
  if (options.follows_tools && !platform::get_environment(kJaxCacheVariable).value_or("").empty())
    variables.move_cache(kJaxCacheVariable, "jax");

  // Without the variable, PyTorch builds extensions with PTX.
  const auto amended = torch_targets_with_ptx(platform::get_environment(kTorchTargetsVariable).value_or(""));
  if (amended &&
      variables.set(kTorchTargetsVariable, *amended, "so that PyTorch extensions are built with PTX")) {
    // Or each change between the two lists would build every extension again.
    variables.move_cache("TORCH_EXTENSIONS_DIR", "torch");
  }
  return values;
}

void prepare_frameworks(platform::Command& command, const std::string& program, bool quiet) {
  for (const auto& [variable, value] : framework_variables({runs_python(command, program), quiet}))
    command.environment[variable] = value;
}

}  // namespace longhaul::run_folder
