#include "cli/inspection.h"

#include <algorithm>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "base/demangle.h"
#include "image/closed_libraries.h"
#include "image/coff.h"
#include "image/cubin.h"
#include "image/cures.h"
#include "image/host_file.h"
#include "machine_code/gated_kernel.h"
#include "machine_code/instruction.h"
#include "runtime/modules/host_code.h"
#include "runtime/modules/module_ptx.h"
#include "slicing/refusal_codes.h"
#include "store/origins.h"

namespace longhaul::cli {
namespace {

using InspectedKernels = std::vector<InspectedKernel>;
using Symbols = std::vector<std::string>;

// Returns the newest architecture that the image has machine code for, or else PTX.
std::uint32_t newest_architecture(const std::vector<image::Entry>& entries) {
  const auto rank = [](const image::Entry& entry) {
    return std::pair(entry.kind == image::EntryKind::Cubin, entry.sm);
  };
  return std::ranges::max_element(entries, {}, rank)->sm;
}

// Examines one image, as the launcher would the module that is loaded from it.
class ModuleInspection {
 public:
  ModuleInspection(const image::Image& code, std::uint32_t newest_sm, const InspectionRequest& request,
                   bool is_for_windows)
      : code_(code),
        request_(request),
        is_for_windows_(is_for_windows),
        newest_{.sm = newest_sm},
        device_(request.gpu.value_or(newest_)),
        closed_library_(image::closed_library_of_file(request.path)) {}

  Result<InspectedKernels> run() {
    if (!closed_library_) {
      if (auto chosen = choose_ptx(); !chosen) return tl::unexpected(chosen.error());
    }
    cubin_ = image::select_machine_code(code_, device_);
    auto symbols = list_kernels();
    if (!symbols) return tl::unexpected(symbols.error());
    // A fatbin that holds only LTO-IR gives no names.
    if (symbols->empty() && no_ptx_.code == slicing::codes::kLinkTimeOptimised && !cubin_)
      return fail("{}; {}", no_ptx_.reason, no_ptx_.cure);
    const Architectures same_code = architectures_like(code_, device_, "");
    const Architectures same_ptx = architectures_like(code_, device_, target_);
    InspectedKernels kernels;
    for (const std::string& symbol : *symbols) {
      if (!is_wanted(symbol)) continue;
      InspectedKernel& kernel = kernels.emplace_back(examine(symbol));
      kernel.gpus = kernel.threads && !is_other_ptx_ ? same_ptx : same_code;
    }
    return kernels;
  }

 private:
  // Without a GPU to answer for, this chooses `device_` too.
  Result<void> choose_ptx() {
    const bool knows_device = request_.gpu || code_.format == image::Format::Cubin;
    auto source = knows_device ? store::find_ptx(code_, device_) : image::select_newest_ptx(code_);
    if (!source) {
      image::NoPtx& why = source.error();
      if (why.code == slicing::codes::kUnreadableImage) return tl::unexpected(Error{why.reason});
      if (is_for_windows_ && !why.missing_target.empty())
        why.cure = image::add_ptx_cure(why.missing_target, image::Builder::VisualStudio);
      no_ptx_ = why.refusal();
      return {};
    }
    if (!knows_device) device_.sm = source->device_sm;
    // CUDA 12 builds for sm_52 by default, but most GPUs that run such PTX follow Volta's rules.
    if (!knows_device && newest_.sm < rewrite::kVolta) device_.sm = rewrite::kVolta;
    target_ = source->target;
    is_other_ptx_ = source->is_other;
    ptx_ = std::make_unique<runtime::ModulePtx>(std::move(*source), runtime::JitOptions{},
                                                store::Cache::for_user("kernels"));
    return {};
  }

  Result<Symbols> list_kernels() {
    if (cubin_)
      return image::read_cubin(*cubin_).map([](image::Cubin&& cubin) { return std::move(cubin.kernels); });
    if (ptx_ && !request_.modules_only) {
      const Result<ptx::Module>& module = ptx_->parsed();
      if (module) return kernels_of(*module);
      if (code_.format == image::Format::Ptx) return tl::unexpected(module.error());
    }
    const std::set<std::string> symbols = runtime::kernels_in(code_, ptx_ ? device_ : newest_);
    return Symbols(symbols.begin(), symbols.end());
  }

  static Symbols kernels_of(const ptx::Module& module) {
    Symbols symbols;
    for (const ptx::Function& function : module.functions) {
      if (function.is_kernel && function.is_defined()) symbols.push_back(function.name);
    }
    return symbols;
  }

  bool is_wanted(const std::string& symbol) const {
    return symbol.find(request_.name_part) != std::string::npos ||
           demangle(symbol).find(request_.name_part) != std::string::npos;
  }

  InspectedKernel examine(const std::string& symbol) {
    if (const auto library = closed_library_ ? closed_library_ : image::closed_library_of_kernel(symbol)) {
      return {.symbol = symbol, .threads = tl::unexpected(image::closed_library_refusal(*library))};
    }
    InspectedKernel kernel = {.symbol = symbol, .target = target_, .threads = try_threads(symbol)};
    if (!kernel.threads) try_blocks(kernel);
    return kernel;
  }

  slicing::OrRefusal<slicing::Manifest> try_threads(const std::string& symbol) {
    if (!ptx_) return tl::unexpected(no_ptx_);
    if (request_.modules_only) return slicing::Manifest{};
    return ptx_->rewrite_afresh(symbol, ptx_->options_for(device_))
        .map([](rewrite::RewrittenKernel&& kernel) { return std::move(kernel.manifest); });
  }

  void try_blocks(InspectedKernel& kernel) const {
    if (!cubin_ || device_.sm < machine_code::kOldestSm) return;
    const auto facts = request_.modules_only ? machine_code::KernelFacts{}
                                             : machine_code::describe_kernel(*cubin_, kernel.symbol);
    kernel.by_blocks = facts.has_value();
    if (facts) return;
    slicing::Refusal both =
        slicing::refusal_of_both(slicing::Reason::of(kernel.threads.error()), facts.error());
    both.line = kernel.threads.error().line;
    kernel.threads = tl::unexpected(std::move(both));
  }

  const image::Image& code_;
  const InspectionRequest& request_;
  bool is_for_windows_;
  image::Device newest_;
  image::Device device_;
  std::optional<std::string_view> closed_library_;
  std::unique_ptr<runtime::ModulePtx> ptx_;
  slicing::Refusal no_ptx_;  // This says why `ptx_` is null.
  std::string target_;
  bool is_other_ptx_ = false;
  Result<std::string> cubin_;
};

}  // namespace

std::optional<run_folder::SlicingMethod> InspectedKernel::method() const {
  if (threads) return run_folder::SlicingMethod::Threads;
  return by_blocks ? std::optional(run_folder::SlicingMethod::Blocks) : std::nullopt;
}

Result<std::vector<InspectedKernel>> inspect_kernels(std::string_view file,
                                                     const InspectionRequest& request) {
  const auto images = image::find_images(file);
  if (!images) return tl::unexpected(images.error());
  if (images->empty()) {
    return fail(
        "it holds no CUDA code; name PTX, a cubin, a fatbin, or the program or library that has the kernels");
  }
  InspectedKernels kernels;
  std::set<std::tuple<std::string, std::string, std::string, std::uint32_t>> seen;
  for (const image::Image& code : *images) {
    const auto entries = image::entries_of(code);
    if (!entries) return tl::unexpected(entries.error());
    if (entries->empty() && code.prelink.empty()) continue;
    auto found = ModuleInspection(code, entries->empty() ? 0 : newest_architecture(*entries), request,
                                  image::is_coff(file))
                     .run();
    if (!found) return found;
    for (InspectedKernel& kernel : *found) {
      const auto& verdict = kernel.threads;
      const std::string reason = verdict ? "" : verdict.error().reason;
      if (seen.emplace(kernel.symbol, kernel.target, reason, verdict ? verdict->thread_bytes : 0).second) {
        kernels.push_back(std::move(kernel));
      }
    }
  }
  return kernels;
}

}  // namespace longhaul::cli
