#include <cstddef>
#include <cstdio>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/inspect_checkpoint.h"
#include "cli/inspect_report.h"
#include "cli/inspection.h"
#include "image/image.h"
#include "platform/file.h"

namespace longhaul::cli {
namespace {

// More kernels than this get a summary, since examining each could take minutes.
constexpr std::size_t kMostListedKernels = 500;

Result<std::string> describe_file(std::string_view file, const InspectArguments& arguments,
                                  InspectionRequest request) {
  if (!arguments.json && !arguments.all) {
    request.modules_only = true;
    const auto kernels = inspect_kernels(file, request);
    if (kernels && kernels->size() > kMostListedKernels) return inspection_text(*kernels, request);
    request.modules_only = false;
  }
  const auto kernels = inspect_kernels(file, request);
  if (!kernels) return fail("{}: {}", quote(arguments.file), kernels.error().message);
  return arguments.json ? inspection_json(*kernels, request) : inspection_text(*kernels, request);
}

Result<std::string> inspection_of(const InspectArguments& arguments) {
  if (const auto info = platform::file_info(arguments.file);
      info && info->kind == platform::FileKind::kFolder)
    return describe_checkpoint(arguments.file, arguments.json);
  auto gpu = gpu_to_inspect_for(arguments.gpu);
  if (!gpu) return tl::unexpected(gpu.error());
  if (*gpu) (*gpu)->allowed = arguments.allowed;
  const auto file = platform::read_file(arguments.file, image::kMaxImageBytes);
  if (!file) return tl::unexpected(file.error());
  return describe_file(*file, arguments,
                       {.path = arguments.file, .gpu = *gpu, .name_part = arguments.kernel});
}

}  // namespace

Result<int> inspect_command(const InspectArguments& arguments) {
  const Result<std::string> inspection = inspection_of(arguments);
  if (!inspection) return tl::unexpected(inspection.error());
  const std::string& text = *inspection;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return fail("cannot write to standard output; check that it is open and has room");
  }
  return 0;
}

}  // namespace longhaul::cli
