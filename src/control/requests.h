// Pausing, resuming and cancelling another process's kernels. Each returns once it has taken effect.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "control/runs.h"

namespace longhaul::control {

struct Target {
  Run run;
  std::optional<int> process;  // If one of the program's was named, rather than the run.
};

// `id` is that of `longhaul run`, or of a process in it that uses CUDA. Without one there must be one run.
Result<Target> choose_target(std::optional<int> id);

// Lines for a person.
struct Answer {
  std::vector<std::string> done;
  std::vector<std::string> not_done;
};

// These two hold for the whole run, also for its later kernels and processes.
Answer pause(const Target& target);
Answer resume(const Target& target);

// Cancels the long sliced kernels. If there is none, it stops the run, but of an interactive run or a named
// process it cancels only the short jobs or the next launch. It also ends a pause, unless that holds a kernel
// of a process that was not named.
Answer cancel(const Target& target);

}  // namespace longhaul::control
