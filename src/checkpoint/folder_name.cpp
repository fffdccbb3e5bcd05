#include "checkpoint/folder_name.h"

#include <vector>

#include "base/text.h"
#include "platform/environment.h"

namespace longhaul::checkpoint {
namespace {

// Returns the environment variables that can give a placeholder's value. The first that is set counts. MPI's
// come before Slurm's, because under `mpirun` in a Slurm job, Slurm's rank is that of the node's daemon.
std::vector<const char*> variables_for(char letter) {
  switch (letter) {
    case 'j':
      return {"SLURM_JOB_ID", "SLURM_JOBID"};
    case 'A':
      return {"SLURM_ARRAY_JOB_ID", "SLURM_JOB_ID"};
    case 'a':
      return {"SLURM_ARRAY_TASK_ID"};
    case 'r':
    case 't':
      return {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    default:
      return {};
  }
}

Result<std::string> expand_letter(char letter) {
  if (letter == '%') return "%";
  const std::vector<const char*> variables = variables_for(letter);
  if (variables.empty()) return fail("a % must come before j, A, a, r, t or another %");
  for (const char* variable : variables) {
    std::string value = platform::get_environment(variable).value_or("");
    if (value.find_first_not_of("0123456789") != std::string::npos)
      return fail("{} is {}, and not a number", variable, quote(value, 60));
    if (!value.empty()) return value;
  }
  if (letter == 'r' || letter == 't') return "0";
  return fail("%{} needs {}, which is not set; outside Slurm, name the folder in full", letter,
              variables.front());
}

}  // namespace

Result<std::string> expand_folder_name(std::string_view pattern) {
  std::string name;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%') {
      name += pattern[i];
      continue;
    }
    const Result<std::string> value = expand_letter(++i < pattern.size() ? pattern[i] : '\0');
    if (!value) return fail("{}: {}", quote(pattern), value.error().message);
    name += *value;
  }
  return name;
}

}  // namespace longhaul::checkpoint
