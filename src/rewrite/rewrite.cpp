#include "rewrite/rewrite.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "ptx/instructions.h"
#include "rewrite/bind.h"
#include "rewrite/convergence/decoys.h"
#include "rewrite/convergence/loop_exits.h"
#include "rewrite/convergence/masked_waits.h"
#include "rewrite/convergence/meetings.h"
#include "rewrite/convergence/nested_loops.h"
#include "rewrite/convergence/yields.h"
#include "rewrite/exits/private_exits.h"
#include "rewrite/frame/reserved_shared.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"
#include "rewrite/prepare/fusion.h"
#include "rewrite/prepare/inline_calls.h"
#include "rewrite/prepare/support.h"
#include "rewrite/resume/epilogue.h"
#include "rewrite/resume/hoist.h"
#include "rewrite/resume/launch_registers.h"
#include "rewrite/resume/progress.h"
#include "rewrite/resume/prologue.h"
#include "rewrite/resume/resume.h"
#include "rewrite/resume/tailor.h"
#include "rewrite/safepoints/counted_barriers.h"
#include "rewrite/safepoints/guards.h"
#include "rewrite/safepoints/origins.h"
#include "rewrite/safepoints/polls.h"
#include "rewrite/safepoints/stretches.h"
#include "rewrite/safepoints/uniformity.h"
#include "rewrite/source_digest.h"

namespace longhaul::rewrite {
namespace {

// For `activemask`. Every target that has `redux` needs a version that has it.
constexpr std::uint32_t kLeastPtxVersion = 62;
// Our frames hold PTX's registers, of which there are more than the hardware's.
constexpr std::uint32_t kStackAllowance = 2;

OrRefusal<void> check_parameter_space(const ptx::Module& module, const Function& kernel) {
  const std::uint32_t limit = module.version >= 81 && module.sm() >= 70 ? 32764 : 4352;
  const std::uint32_t bytes = ptx::lay_out(kernel.signature.parameters).bytes;
  if (round_up(bytes, 8) + sizeof(protocol::Parameters) <= limit) return {};
  return tl::unexpected(Refusal{"parameter-space",
                                fmt::format("its {} bytes of parameters leave no room for {} more", bytes,
                                            sizeof(protocol::Parameters)),
                                "pass the largest parameter by pointer", kernel.line});
}

OrRefusal<void> check_safepoint_count(const SlicedKernel& kernel) {
  if (kernel.sites.size() < protocol::kMostSafepoints) return {};
  return tl::unexpected(Refusal{"too-large",
                                fmt::format("it needs {} safepoints, and the limit is {}",
                                            kernel.sites.size(), protocol::kMostSafepoints - 1),
                                "unroll less, or split the kernel", kernel.function.line});
}

// Whether each thread can go on to the next block of a batch without regard to the others.
bool has_independent_threads(const SlicedKernel& kernel) {
  bool independent = std::ranges::none_of(
      kernel.module.variables, [](const ptx::Variable& each) { return each.space == Space::Shared; });
  for_each_instruction(kernel.function, [&](const Instruction& instruction) {
    independent = independent && ptx::semantics_of(instruction).synchronises == ptx::Synchronises::Nothing;
  });
  return independent;
}

bool may_contend(const Function& function) {
  bool contends = !function.is_defined() && function.name != "__assertfail";
  for_each_instruction(function, [&](const Instruction& instruction) {
    const std::string_view opcode = instruction.opcode;
    contends = contends ||
               ((opcode == "atom" || opcode == "red" || opcode == "sured") && !instruction.has("shared"));
  });
  return contends;
}

void tailor(SlicedKernel& kernel, const Tailoring& wanted, Manifest& manifest) {
  manifest.can_fix_block = manifest.can_fix_block && !kernel.sites.empty();
  manifest.can_copy_body = can_copy_body(kernel);
  if (manifest.can_fix_block && wanted.block[0] != 0) fix_block(kernel, wanted.block);
  if (manifest.can_copy_body && wanted.copies_body) copy_body(kernel);
}

void cap_registers(Function& kernel, std::uint32_t cap) {
  if (cap != 0 && kernel.directive("maxnreg") == nullptr)
    kernel.directives.push_back({"maxnreg", {std::to_string(cap)}});
}

void describe_parameters(const Function& kernel, Manifest& manifest) {
  const ptx::ParameterLayout layout = ptx::lay_out(kernel.signature.parameters);
  for (std::size_t i = 0; i < layout.offsets.size(); ++i) {
    manifest.parameters.push_back(
        {layout.offsets[i], static_cast<std::uint32_t>(kernel.signature.parameters[i].bytes())});
  }
  manifest.parameter_bytes = layout.bytes;
  manifest.has_over_aligned_parameter = std::ranges::any_of(
      kernel.signature.parameters, [](const ptx::Variable& each) { return each.alignment > 16; });
}

void describe_state(const SlicedKernel& kernel, const SavedState& state, const Origins& origins,
                    Manifest& manifest) {
  for (const Site& site : kernel.sites) {
    Safepoint& safepoint = manifest.safepoints.emplace_back(origins.locate(site));
    safepoint.saved_bytes = 4 * (state.common_words() + site.saved_words);
  }
  std::ranges::stable_sort(manifest.safepoints, {}, &Safepoint::ptx_line);
  manifest.thread_bytes = 4 * state.row_words();
  manifest.static_shared_bytes = state.static_shared_bytes();
  manifest.saves_dynamic_shared = state.has_dynamic_shared();
}

OrRefusal<ProgressProbes> place_polls(SlicedKernel& kernel, const CalleeCost& callee_cost) {
  const auto measure = [&] { return Costs(kernel.function, callee_cost, loop_budget(kernel.stress)); };
  Costs costs = measure();
  if (costs.total && *costs.total <= kLongestUnpolled) return ProgressProbes{};
  // A pass that changes the costs adds blocks.
  const auto keep_up = [&] {
    if (costs.graph.size() != kernel.function.blocks.size()) costs = measure();
  };
  separate_nested_loops(kernel);
  name_reserved_shared(kernel);
  lower_counted_barriers(kernel);
  keep_up();
  poll_long_stretches(kernel, costs, callee_cost);
  keep_up();
  ProgressProbes gauges = make_gauges(kernel, costs);
  return poll_loops(kernel, costs).map([&] { return std::move(gauges); });
}

// Decides how warps suspend, and adds the safepoints that keep their lanes together.
OrRefusal<void> keep_lanes_together(SlicedKernel& kernel, bool wants_batch, Manifest& manifest) {
  add_preheaders(kernel);
  Endings endings(kernel);
  manifest.can_batch = has_independent_threads(kernel) && !returns_around_meeting(kernel, endings);
  kernel.batched = manifest.batched = wants_batch && manifest.can_batch;
  for (bool changed = kernel.batched;; changed = true) {
    if (changed) endings = Endings(kernel);
    suspend_whole_warps_if_uniform(kernel, endings);
    const OrRefusal<bool> joined = join_loop_exits(kernel, endings);
    if (!joined) return tl::unexpected(joined.error());
    if (!*joined && !separate_yielding_sides(kernel, endings)) break;
  }
  for (const BlockId block : endings.graph.order()) {
    if (endings.is_side_exit[block]) kernel.order.put_early(block);
  }
  const bool may_wait = holds_may_block(kernel, endings);
  if (auto held = hold_meetings(kernel, endings); !held) return held;
  manifest.holds_may_block = may_wait && kernel.has_holds();
  guard_synchronisation(kernel);
  add_anchors(kernel);
  return check_safepoint_count(kernel);
}

// Puts the kernel back into its module.
void lay_out_functions(SlicedKernel& kernel) {
  for (Function& function : kernel.module.functions) {
    if (function.is_defined()) BlockOrder(function).apply(function);
  }
  kernel.order.apply(kernel.function);
  kernel.module.functions.push_back(std::move(kernel.function));
}

// All but the binding to the original module.
OrRefusal<RewrittenKernel> make_resumable(const ptx::Module& module, std::string_view name,
                                          const Options& options) {
  RewrittenKernel result = {extract_kernel(module, name), {.kernel = std::string(name)}};
  auto& [companion, manifest] = result;
  const auto refused = [](const OrRefusal<void>& verdict) { return tl::unexpected(verdict.error()); };
  if (auto checked = check_supported(companion, module); !checked) return refused(checked);
  if (auto checked = check_parameter_space(companion, companion.functions.back()); !checked)
    return refused(checked);
  describe_parameters(companion.functions.back(), manifest);
  manifest.may_contend = std::ranges::any_of(companion.functions, may_contend);
  const Origins origins(companion);
  companion.version = std::max(companion.version, kLeastPtxVersion);

  // ptxas fuses nothing in a debug build, and the companion is no debug build.
  const bool fuses = options.fuse_multiply_add && std::ranges::count(module.target_options, "debug") == 0;
  for (Function& function : companion.functions) {
    if (!fuses) forbid_fusion(function);
    if (function.is_defined()) normalise(function);
  }
  const CallPlan plan(companion, loop_budget(options.stress));
  manifest.recursive = std::ranges::any_of(
      companion.functions, [&](const Function& each) { return plan.of(each.name).cycle != kNone; });
  FusionOracle oracle(module, companion, options);
  if (auto settled = settle_fusion(companion, plan, oracle); !settled) return refused(settled);
  const bool original_may_call = may_call(companion.functions.back());
  const ConvergenceNeeds needs(companion, options.lockstep);
  if (auto inlined = inline_calls(companion, plan, kStackAllowance * options.stack_bytes, needs); !inlined)
    return refused(inlined);

  SlicedKernel kernel(companion, options.stress);
  kernel.needs = needs;
  kernel.original_may_call = original_may_call;
  manifest.can_fix_block = can_fix_block(kernel);

  const OrRefusal<ProgressProbes> gauges = place_polls(kernel, plan.callee_cost());
  if (!gauges) return tl::unexpected(gauges.error());
  if (auto kept = keep_lanes_together(kernel, options.batch, manifest); !kept) return refused(kept);
  const BlockId suspended = reserve_exit(kernel);
  virtualise_launch(kernel, manifest);
  connect_gauges(kernel, *gauges, suspended);
  if (manifest.needs_parameter_copy && manifest.has_over_aligned_parameter) {
    return tl::unexpected(
        Refusal{"parameter-alignment",
                "it takes the address of a parameter, and has one that is aligned to over 16 bytes",
                "drop __grid_constant__, or pass that parameter by pointer", kernel.function.line});
  }
  const RegisterSet recomputed = hoist_invariants(kernel);
  SavedState state(kernel);
  tailor(kernel, options.tailoring, manifest);
  if (auto added = add_saves_and_restores(kernel, state, recomputed); !added) return refused(added);
  add_decoys(kernel);
  add_prologue(kernel, state, manifest);
  add_epilogue(kernel, state, suspended);
  resolve_reserved_shared(kernel);
  make_exits_private(kernel, *gauges, suspended);

  describe_state(kernel, state, origins, manifest);
  cap_registers(kernel.function, options.max_registers);
  lay_out_functions(kernel);
  return result;
}

}  // namespace

OrRefusal<RewrittenKernel> rewrite_kernel(const ptx::Module& module, std::string_view kernel,
                                          const Options& options) {
  OrRefusal<RewrittenKernel> result = make_resumable(module, kernel, options);
  if (result) bind_to_original(result->module, module, result->manifest, options.bind_literals);
  return result;
}

RewrittenModule rewrite_module(const ptx::Module& module, const Options& options) {
  RewrittenModule result = {.module = module};
  std::map<std::string, Function> helpers;
  for (Function& function : result.module.functions) {
    if (!function.is_kernel || !function.is_defined()) continue;
    OrRefusal<RewrittenKernel> rewritten = make_resumable(module, function.name, options);
    result.kernels.push_back(
        {function.name, rewritten.map([](const RewrittenKernel& each) { return each.manifest; })});
    if (!rewritten) continue;
    function = std::move(rewritten->module.functions.back());
    result.module.version = rewritten->module.version;
    for (const Function& helper : rewritten->module.functions) {
      if (!helper.is_kernel && module.function(helper.name) == nullptr)
        helpers.try_emplace(helper.name, helper);
    }
    // Lifted and added variables go into the kernel, where their names cannot clash with another kernel's.
    for (ptx::Variable& variable : rewritten->module.variables) {
      auto own = std::ranges::find(result.module.variables, variable.name, &ptx::Variable::name);
      if (own != result.module.variables.end()) {
        own->alignment = std::max(own->alignment, variable.alignment);
      } else {
        (variable.linkage == ptx::Linkage::Extern ? result.module.variables : function.variables)
            .push_back(std::move(variable));
      }
    }
  }
  for (auto& [name, helper] : helpers) result.module.functions.push_back(std::move(helper));
  return result;
}

bool has_bounded_threads(const ptx::Module& module, std::string_view kernel) {
  ptx::Module extracted = extract_kernel(module, kernel);
  for (Function& function : extracted.functions) {
    if (!function.is_defined() && !is_system_call(function.name)) return false;
    if (function.is_defined()) normalise(function);
  }
  const std::optional<std::uint64_t> cost = CallPlan(extracted, kPollBudget).of(std::string(kernel)).cost;
  return cost && *cost <= kLongestUnpolled;
}

std::string fingerprint(const Options& options) {
  const auto [width, height, depth] = options.tailoring.block;
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {} {}", source_digest(), kManifestVersion,
                     options.stress, options.batch, options.fuse_multiply_add, options.max_registers,
                     options.stack_bytes, options.relocatable, options.bind_literals,
                     static_cast<bool>(options.assemble), width, height, depth, options.tailoring.copies_body,
                     options.lockstep);
}

}  // namespace longhaul::rewrite
