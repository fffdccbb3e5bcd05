#include "differential/harness/assemble.h"

#include "differential/harness/executor.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul::differential {

Result<void> assemble(const std::string& ptxas, const std::string& ptx) {
  const auto folder = platform::TemporaryFolder::create();
  DIFFERENTIAL_TRY(folder);
  const std::string path = folder->path_of("kernel.ptx");
  DIFFERENTIAL_TRY(platform::write_file_atomically(path, ptx, {.durable = false}));
  const auto run =
      platform::run_and_capture({{ptxas, "-arch=sm_90", path, "-o", folder->path_of("kernel.cubin")}});
  DIFFERENTIAL_TRY(run);
  if (run->status.code == 0) return {};
  return fail("ptxas ended with status {}: {}", run->status.code, run->err.substr(0, run->err.find('\n')));
}

}  // namespace longhaul::differential
