#include "cli/inspection.h"

#include <set>
#include <tuple>
#include <utility>

#include "image/cubin.h"
#include "image/host_file.h"
#include "image/selection.h"
#include "ptx/parser.h"
#include "rewrite/rewrite.h"
#include "slicing/refusal_codes.h"

namespace longhaul::cli {
namespace {

using InspectedKernels = std::vector<InspectedKernel>;

// Lists the kernels of the image's newest machine code that `kernels` lacks. An error says `refusal` if there
// is no machine code to name them by.
Result<InspectedKernels> add_refused(InspectedKernels kernels, const image::Image& code,
                                     const slicing::Refusal& refusal) {
  const auto entries = image::entries_of(code);
  if (!entries) return tl::unexpected(entries.error());
  const image::Entry* newest = nullptr;
  for (const image::Entry& entry : *entries) {
    if (entry.kind == image::EntryKind::Cubin && (newest == nullptr || entry.sm > newest->sm))
      newest = &entry;
  }
  if (newest == nullptr && (entries->empty() || !kernels.empty())) return kernels;
  if (newest == nullptr) return fail("{}; {}", refusal.reason, refusal.cure);

  const auto cubin =
      image::contents_of(*newest).and_then([](const std::string& bytes) { return image::read_cubin(bytes); });
  if (!cubin) return tl::unexpected(cubin.error());
  std::set<std::string> listed;
  for (const InspectedKernel& kernel : kernels) listed.insert(kernel.symbol);
  for (const std::string& symbol : cubin->kernels) {
    if (!listed.contains(symbol)) kernels.push_back({symbol, "", tl::unexpected(refusal)});
  }
  return kernels;
}

InspectedKernels try_each_kernel(const ptx::Module& module, const image::SelectedPtx& source) {
  const rewrite::Options options{.fuse_multiply_add = source.options.fuse_multiply_add,
                                 .max_registers = source.options.max_registers};
  InspectedKernels kernels;
  for (const ptx::Function& function : module.functions) {
    if (!function.is_kernel || !function.is_defined()) continue;
    auto manifest =
        rewrite::rewrite_kernel(module, function.name, options).map([](rewrite::RewrittenKernel&& kernel) {
          return std::move(kernel.manifest);
        });
    kernels.push_back({function.name, source.target, std::move(manifest)});
  }
  return kernels;
}

Result<InspectedKernels> inspect_image(const image::Image& code) {
  const auto source = image::select_newest_ptx(code);
  if (!source) {
    const image::NoPtx& why = source.error();
    if (why.code == slicing::codes::kUnreadableImage) return tl::unexpected(Error{why.reason});
    return add_refused({}, code, {why.code, why.reason, why.cure});
  }
  const auto module = ptx::parse(source->text);
  if (!module && code.format == image::Format::Ptx) return tl::unexpected(module.error());
  if (!module) {
    return add_refused({}, code,
                       {slicing::codes::kUnreadablePtx, "its PTX cannot be read: " + module.error().message,
                        "report it as a bug in longhaul if ptxas accepts that line"});
  }
  InspectedKernels kernels = try_each_kernel(*module, *source);
  if (!source->linked) return kernels;
  const std::string cure = fmt::format("rebuild that file with -gencode arch={0},code={0}", source->target);
  return add_refused(std::move(kernels), code,
                     {slicing::codes::kNoPtx, "it was linked from a file with no usable PTX", cure});
}

}  // namespace

Result<std::vector<InspectedKernel>> inspect_kernels(std::string_view file) {
  const auto images = image::find_images(file);
  if (!images) return tl::unexpected(images.error());
  if (images->empty()) {
    return fail(
        "it holds no CUDA code; name PTX, a cubin, a fatbin, or the program or library that has the kernels");
  }
  InspectedKernels kernels;
  std::set<std::tuple<std::string, std::string, std::string, std::uint32_t>> seen;
  for (const image::Image& code : *images) {
    auto found = inspect_image(code);
    if (!found) return found;
    for (InspectedKernel& kernel : *found) {
      const auto& verdict = kernel.verdict;
      const std::string reason = verdict ? "" : verdict.error().reason;
      if (seen.emplace(kernel.symbol, kernel.target, reason, verdict ? verdict->thread_bytes : 0).second) {
        kernels.push_back(std::move(kernel));
      }
    }
  }
  return kernels;
}

}  // namespace longhaul::cli
