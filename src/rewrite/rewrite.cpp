#include "rewrite/rewrite.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ptx/parser.h"
#include "rewrite/bind.h"
#include "rewrite/convergence/anchors.h"
#include "rewrite/convergence/decoys.h"
#include "rewrite/convergence/meetings.h"
#include "rewrite/convergence/nested_loops.h"
#include "rewrite/convergence/settle.h"
#include "rewrite/convergence/wait_failure.h"
#include "rewrite/cost/derive.h"
#include "rewrite/describe.h"
#include "rewrite/exits/private_exits.h"
#include "rewrite/finish.h"
#include "rewrite/frame/reserved_shared.h"
#include "rewrite/ir/extract.h"
#include "rewrite/pass_runner.h"
#include "rewrite/prepare/fusion.h"
#include "rewrite/prepare/inline_calls.h"
#include "rewrite/prepare/normal_form.h"
#include "rewrite/prepare/support.h"
#include "rewrite/resume/batch.h"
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
#include "rewrite/warps/yields.h"

namespace longhaul::rewrite {
namespace {

// A frame of the software stack holds PTX registers, of which there are more than the hardware's. So the
// stack gets this many times the program's limit.
constexpr std::uint32_t kStackAllowance = 2;

bool is_debug_build(const ptx::Module& module) {
  return std::ranges::count(module.target_options, "debug") > 0;
}

OrRefusal<void> check_parameter_space(const ptx::Module& module, const Function& kernel) {
  const std::uint32_t limit = module.version >= 81 && module.sm() >= 70 ? 32764 : 4352;
  const std::uint32_t bytes = ptx::lay_out(kernel.signature.parameters).bytes;
  if (round_up(bytes, 8) + sizeof(protocol::Parameters) <= limit) return {};
  return tl::unexpected(Refusal{codes::kParameterSpace,
                                fmt::format("its {} bytes of parameters leave no room for {} more", bytes,
                                            sizeof(protocol::Parameters)),
                                "pass the largest parameter by pointer", kernel.line});
}

OrRefusal<void> check_safepoint_count(const SlicedKernel& kernel) {
  if (kernel.sites.size() < protocol::kMostSafepoints) return {};
  return tl::unexpected(Refusal{codes::kTooLarge,
                                fmt::format("it needs {} safepoints, and the limit is {}",
                                            kernel.sites.size(), protocol::kMostSafepoints - 1),
                                "unroll less, or split the kernel", kernel.function.line});
}

OrRefusal<void> check_parameter_alignment(const SlicedKernel& kernel, const Manifest& manifest) {
  if (manifest.needs_parameter_copy && manifest.has_over_aligned_parameter) {
    return tl::unexpected(
        Refusal{codes::kParameterAlignment,
                "it takes the address of a parameter, and has one that is aligned to over 16 bytes",
                "drop __grid_constant__, or pass that parameter by pointer", kernel.function.line});
  }
  return {};
}

template <class T>
tl::unexpected<Refusal> refused(const OrRefusal<T>& result) {
  return tl::unexpected(result.error());
}

}  // namespace

// This is the list of passes. Each is a function that edits its first argument, is given whatever else it
// needs, and returns what it learned. To add one, write it in the folder of its stage with a header that
// shows its design and an example, add its line here, and name it in docs/slicing.md.
OrRefusal<RewrittenKernel> rewrite_kernel(const ptx::Module& original, std::string_view kernel_name,
                                          const Options& options, const PassHook& after_pass) {
  PassRunner passes(original, after_pass);

  // Make one flat kernel (prepare/).
  ptx::Module module = extract_kernel(original, kernel_name);
  passes.show("extract_kernel", module);
  if (auto checked = check_supported(module, original); !checked) return refused(checked);
  if (auto checked = check_parameter_space(module, module.functions.back()); !checked)
    return refused(checked);
  Manifest manifest = describe_original(module);
  const Origins origins(module);
  // ptxas fuses nothing in a debug build, but the companion is never built as one.
  const bool fuses = options.fuse_multiply_add && !is_debug_build(original);
  passes.expect(Form::AsWritten);
  passes.run_if(!fuses, "forbid_fusion", forbid_fusion, module);
  passes.expect(Form::Normal);
  passes.run("normalise_functions", normalise_functions, module);
  const CallPlan calls(module, loop_budget(options.stress));
  manifest.recursive = calls.has_recursion();
  const FusionOracle oracle(original, module, options.assemble, options.relocatable);
  const auto fused =
      passes.run("settle_fusion", settle_fusion, module, calls, oracle, options.may_change_rounding);
  if (!fused) return refused(fused);
  const OriginalTraits traits = {{module, options.lockstep}, may_call(module.functions.back())};
  const std::uint32_t stack_bytes = kStackAllowance * options.stack_bytes;
  const auto inlined = passes.run("inline_calls", inline_calls, module, calls, stack_bytes, traits.needs);
  if (!inlined) return refused(inlined);

  // Place the polls (frame/, safepoints/).
  SlicedKernel kernel(module);
  passes.run("add_frame", add_frame, kernel);
  const bool may_fix_block = can_fix_block(kernel);
  CostTracker costs(kernel.function, calls.callee_cost(), loop_budget(options.stress));
  const bool is_long = costs.current().needs_polls();
  passes.run_if(is_long, "separate_nested_loops", separate_nested_loops, kernel);
  passes.run_if(is_long, "name_reserved_shared", name_reserved_shared, kernel);
  passes.run_if(is_long, "lower_counted_barriers", lower_counted_barriers, kernel);
  passes.run_if(is_long, "poll_long_stretches", poll_long_stretches, kernel, costs.current(),
                calls.callee_cost());
  const Costs& loops = costs.current();
  const auto probes = passes.run_if(is_long, "make_progress_probes", make_progress_probes, kernel, loops);
  const auto polled = passes.run_if(is_long, "poll_loops", poll_loops, kernel, loops, options.stress);
  if (!polled) return refused(polled);

  // Keep the lanes of a warp, and the threads of a block, together (convergence/).
  passes.run("add_preheaders", add_preheaders, kernel);
  manifest.can_batch = can_batch(kernel);
  const bool batched = manifest.batched = options.batch && manifest.can_batch;
  const auto settled = passes.run("settle_meeting_points", settle_meeting_points, kernel, traits, batched);
  if (!settled) return refused(settled);
  const WarpFlow& flow = settled->flow;
  const bool whole_warps = flow.divergence.whole_warps;
  const auto meetings = plan_meetings(kernel, flow, settled->funnels);
  if (!meetings) return refused(meetings);
  const auto wait_failure = choose_wait_failure(kernel, flow, *meetings);
  if (!wait_failure) return refused(wait_failure);
  const Anchors anchors = passes.run("take_masks", take_masks, kernel, *meetings, settled->funnels);
  const Holds holds = passes.run("add_holds", add_holds, kernel, flow, *meetings);
  manifest.holds_may_block = holds.may_block;
  const Guards guards =
      passes.run("guard_synchronisation", guard_synchronisation, kernel, whole_warps, holds.divergent_blocks);
  passes.run("add_anchors", add_anchors, kernel, anchors, *wait_failure);
  if (auto checked = check_safepoint_count(kernel); !checked) return refused(checked);

  // Build the way out of a slice and the way back in (resume/, exits/).
  passes.run_if(batched, "add_batch_safepoint", add_batch_safepoint, kernel);
  const LaunchUses uses = passes.run("virtualise_launch", virtualise_launch, kernel);
  manifest.needs_grid_workspace = uses.grid_workspace;
  manifest.needs_parameter_copy = uses.parameter_copy;
  if (auto checked = check_parameter_alignment(kernel, manifest); !checked) return refused(checked);
  const BlockId suspended =
      passes.run("connect_progress_probes", connect_progress_probes, kernel, probes, batched);
  const RegisterSet recomputed = passes.run("hoist_invariants", hoist_invariants, kernel);
  const SliceMode mode = {.batched = batched, .whole_warps = whole_warps, .counts_cycles = uses.cycles};
  const SavedState layout = passes.run("lay_out_state", lay_out_state, kernel, mode);
  manifest.can_fix_block = may_fix_block && !kernel.sites.empty();
  manifest.can_copy_body = !options.lockstep && can_copy_body(kernel);
  const auto& [block, copies_body] = options.tailoring;
  passes.run_if(manifest.can_fix_block && block[0] != 0, "fix_block", fix_block, kernel, block);
  const auto copy_of = passes.run_if(manifest.can_copy_body && copies_body, "copy_body", copy_body, kernel);
  const auto saves = passes.run("add_saves_and_restores", add_saves_and_restores, kernel, layout,
                                holds.waypoints, recomputed, flow.divergence.uniform_registers);
  if (!saves) return refused(saves);
  describe_state(kernel, *saves, origins, manifest);
  passes.run("add_decoys", add_decoys, kernel, flow, *meetings, copy_of);
  manifest.least_dynamic_shared_bytes =
      passes.run("add_prologue", add_prologue, kernel, saves->state, guards);
  passes.run("add_epilogue", add_epilogue, kernel, saves->state, suspended);
  passes.run("resolve_reserved_shared", resolve_reserved_shared, kernel);
  passes.run("make_exits_private", make_exits_private, kernel, probes, suspended, batched);

  // Make the module ready to load beside the original.
  passes.run("cap_registers", cap_registers, kernel, options.max_registers);
  passes.expect(Form::LaidOut);
  passes.run("lay_out_blocks", lay_out_blocks, kernel);
  module.functions.push_back(std::move(kernel.function));
  passes.expect(Form::Bound);
  SharedWithOriginal bound =
      passes.run("bind_to_original", bind_to_original, module, original, options.bind_literals);
  manifest.bindings = std::move(bound.bindings);
  manifest.constants = std::move(bound.constants);
  return RewrittenKernel{std::move(module), std::move(manifest)};
}

// Every kernel goes through all the passes, so the names are learned by rewriting an empty one.
std::vector<std::string> pass_names() {
  const ptx::Module empty =
      ptx::parse(".version 8.0 .target sm_75 .address_size 64 .entry k() { ret; }").value();
  std::vector<std::string> names;
  rewrite_kernel(empty, "k", {}, [&](const PassOutput& output) { names.emplace_back(output.pass); }).value();
  return names;
}

bool has_bounded_threads(const ptx::Module& module, std::string_view kernel) {
  ptx::Module extracted = extract_kernel(module, kernel);
  for (const Function& function : extracted.functions) {
    if (function.unreadable || (!function.is_defined() && !is_system_call(function.name))) return false;
  }
  normalise_functions(extracted);
  const std::optional<std::uint64_t> cost = CallPlan(extracted, kPollBudget).of(std::string(kernel)).cost;
  return cost && *cost <= kLongestUnpolled;
}

std::optional<CostFormula> cost_formula(const ptx::Module& module, std::string_view kernel) {
  ptx::Module extracted = extract_kernel(module, kernel);
  if (is_debug_build(module) || !check_supported(extracted, module)) return std::nullopt;
  normalise_functions(extracted);
  std::optional<CostFormula> formula = derive_cost(extracted);
  if (formula && std::ranges::count(formula->terms, Term::Kind::Argument, &Term::kind) > 0)
    formula->parameters = describe_original(extracted).parameters;
  return formula;
}

}  // namespace longhaul::rewrite
