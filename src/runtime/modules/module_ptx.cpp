#include "runtime/modules/module_ptx.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/version.h"
#include "ptx/parser.h"
#include "ptx/printer.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/ir/extract.h"
#include "run_folder/fields.h"
#include "runtime/modules/other_ptx.h"

namespace longhaul::runtime {
namespace {

// The cache entry of a rewrite is a list of fields. The first says which kind of entry it is.
constexpr std::string_view kRefusedEntry = "refused";  // The code, the reason and the cure follow.
constexpr std::string_view kKernelEntry = "kernel";    // The manifest and the rewritten PTX follow.

std::string refused_entry(const slicing::Refusal& refusal) {
  return run_folder::join_fields({kRefusedEntry, refusal.code, refusal.reason, refusal.cure});
}

tl::unexpected<slicing::Refusal> refusal_in(const std::vector<std::string>& entry) {
  if (entry.size() == 4 && entry[0] == kRefusedEntry)
    return tl::unexpected(slicing::Refusal{entry[1], entry[2], entry[3]});
  return slicing::reasons::kUnreadablePtx.because("its rewritten form is garbled");
}

// What other PTX may be used for depends on the machine code too.
std::string digest_of(const image::SelectedPtx& selected) {
  return (selected.is_other ? hash_parts({"other-ptx", selected.text, selected.cubin})
                            : hash_bytes(selected.text))
      .hex();
}

}  // namespace

ModulePtx::ModulePtx(image::SelectedPtx selected, const JitOptions& requested, store::Cache cache)
    : selected_(std::move(selected)),
      jit_options_(requested.combined_with(JitOptions::from_assembler(selected_.options))),
      cache_(std::move(cache)),
      digest_(digest_of(selected_)),
      has_managed_variables_(selected_.text.find(".managed") != std::string::npos) {}

bool ModulePtx::is_ambiguous(std::string_view name) const {
  return std::ranges::any_of(selected_.renamings, [&](const ptx::Renaming& renaming) {
    return renaming.name == name || renaming.original == name;
  });
}

template <class Make>
std::string ModulePtx::cached(std::string_view kind, std::string_view kernel, std::string_view variant,
                              const Make& make) {
  const ContentHash key = hash_parts({version(), kind, variant, digest_, kernel});
  if (auto entry = cache_.get(key)) {
    log_debug("{}: {} found in the cache", kernel, kind);
    return std::move(*entry);
  }
  bool lasting = true;
  std::string entry = make(lasting);
  log_debug("{}: {} made afresh", kernel, kind);
  if (!lasting) return entry;
  if (const auto stored = cache_.put(key, entry); !stored) log_debug("{}", stored.error().message);
  return entry;
}

const Result<ptx::Module>& ModulePtx::parsed() {
  const std::lock_guard lock(mutex_);
  if (!parsed_) parsed_ = ptx::parse(selected_.text);
  return *parsed_;
}

const slicing::Reason& ModulePtx::reason_if_rejected() const {
  if (selected_.is_other) return slicing::reasons::kOtherPtxRejected;
  return selected_.lowered ? slicing::reasons::kPtxTooNew : slicing::reasons::kJitFailed;
}

slicing::OrRefusal<void> ModulePtx::check_variables() {
  if (!selected_.is_other || !parsed()) return {};
  std::call_once(comparing_, [this] {
    auto cubin = machine_code::CubinFile::read(std::exchange(selected_.cubin, {}));
    if (!cubin) {
      cubin_ = slicing::reasons::kOtherPtxDiffers.because("they cannot be compared, since " +
                                                          cubin.error().message);
      return;
    }
    cubin_ = compare_variables(*cubin, *parsed()).map([&] { return std::move(*cubin); });
  });
  if (!cubin_) return tl::unexpected(cubin_.error());
  return {};
}

slicing::OrRefusal<void> ModulePtx::check_kernel(const std::string& kernel) {
  if (!selected_.is_other || !parsed()) return {};
  return check_variables().and_then([&] { return compare_kernel(*cubin_, *parsed(), kernel); });
}

rewrite::Options ModulePtx::options_for(const image::Device& device) const {
  return {.fuse_multiply_add = jit_options_.fuse_multiply_add,
          .may_change_rounding = device.allowed.rounding,
          .lockstep = device.sm < rewrite::kVolta,
          .max_registers = jit_options_.max_registers,
          .relocatable = is_linked()};
}

slicing::OrRefusal<rewrite::RewrittenKernel> ModulePtx::rewrite_afresh(const std::string& kernel,
                                                                       const rewrite::Options& options) {
  if (is_ambiguous(kernel)) return slicing::reasons::kAmbiguousName.because(kernel);
  const auto& module = parsed();
  if (!module) return slicing::reasons::kUnreadablePtx.because(module.error().message);
  if (const auto checked = check_kernel(kernel); !checked) return tl::unexpected(checked.error());
  const ptx::Function* function = module->function(kernel);
  if (!function || !function->is_kernel || !function->is_defined())
    return slicing::reasons::kNotInPtx.because("it came as machine code only");
  return rewrite::rewrite_kernel(*module, kernel, options);
}

// The first trial is the unchanged kernel, and is always compiled. Its hash is part of the other trials'
// keys, so code from one compiler is never compared with code that another would not have made.
ModulePtx::Assembler ModulePtx::caching(Assembler assemble, const std::string& kernel,
                                        std::string_view compiler, bool& lasting) {
  return [=, this, &lasting,
          first = std::string()](const std::string& text) mutable -> std::optional<std::string> {
    const auto make = [&](bool& succeeded) {
      const std::optional<std::string> code = assemble(text);
      succeeded = code.has_value();
      lasting &= succeeded;
      return code ? hash_bytes(*code).hex() : "";
    };
    bool succeeded = false;
    std::string hash = first.empty()
                           ? first = make(succeeded)
                           : cached("trial", kernel,
                                    fmt::format("{} {} {} {}", compiler, jit_options_.assembler_text(), first,
                                                hash_bytes(text).hex()),
                                    make);
    if (hash.empty()) return std::nullopt;
    return hash;
  };
}

slicing::OrRefusal<RewrittenPtx> ModulePtx::rewritten(const std::string& kernel, rewrite::Options options,
                                                      std::string_view compiler) {
  if (is_ambiguous(kernel)) return slicing::reasons::kAmbiguousName.because(kernel);
  const std::string variant = fmt::format("{} {} O{}", rewrite::fingerprint(options), compiler,
                                          jit_options_.optimization_level.value_or(4));
  const std::string fields = cached("rewrite", kernel, variant, [&](bool& lasting) {
    // The assembler may fail for a temporary reason, such as a lack of memory, so that result is not cached.
    if (options.assemble) options.assemble = caching(std::move(options.assemble), kernel, compiler, lasting);
    const auto result = rewrite_afresh(kernel, options);
    if (!result) return refused_entry(result.error());
    return run_folder::join_fields(
        {kKernelEntry, slicing::to_json(result->manifest), ptx::print(result->module)});
  });
  std::vector<std::string> entry = run_folder::split_fields(fields);
  if (entry.size() != 3 || entry[0] != kKernelEntry) return refusal_in(entry);
  auto manifest = slicing::manifest_from_json(entry[1]);
  if (!manifest) return slicing::reasons::kUnreadablePtx.because(manifest.error().message);
  return RewrittenPtx{std::move(entry[2]), std::move(*manifest)};
}

const ptx::Module* ModulePtx::module_of(const std::string& kernel) {
  const auto& module = parsed();
  const ptx::Function* function = module ? module->function(kernel) : nullptr;
  const bool is_there = function && function->is_kernel && function->is_defined();
  return is_there && !is_ambiguous(kernel) && check_kernel(kernel) ? &*module : nullptr;
}

bool ModulePtx::has_bounded_threads(const std::string& kernel) {
  const auto make = [&](bool& /*lasting*/) {
    const ptx::Module* module = module_of(kernel);
    return module && rewrite::has_bounded_threads(*module, kernel) ? "yes" : "no";
  };
  return !is_ambiguous(kernel) && cached("loop bound", kernel, rewrite::fingerprint({}), make) == "yes";
}

std::optional<rewrite::CostFormula> ModulePtx::cost_formula(const std::string& kernel) {
  // Code that ptxas has not optimised is many times slower than the formula allows for.
  if (is_ambiguous(kernel) || jit_options_.optimization_level == 0) return std::nullopt;
  const auto make = [&](bool& /*lasting*/) {
    const ptx::Module* module = module_of(kernel);
    const auto formula = module ? rewrite::cost_formula(*module, kernel) : std::nullopt;
    return formula ? formula->to_bytes() : "none";
  };
  return rewrite::CostFormula::from_bytes(cached("cost", kernel, rewrite::fingerprint({}), make));
}

std::optional<bool> ModulePtx::may_spin(const std::string& kernel) {
  const ptx::Module* module = module_of(kernel);
  if (!module) return std::nullopt;
  bool spins = false;
  for (const ptx::Function& reached : rewrite::extract_kernel(*module, kernel).functions) {
    if (reached.unreadable) return std::nullopt;
    rewrite::for_each_instruction(reached, [&](const ptx::Instruction& each) {
      spins = spins || (rewrite::can_wait_on(each) && !each.has("shared") && !each.has("local"));
    });
  }
  return spins;
}

}  // namespace longhaul::runtime
