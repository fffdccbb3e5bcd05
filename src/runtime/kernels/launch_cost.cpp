#include "runtime/kernels/launch_cost.h"

#include <atomic>
#include <utility>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

constexpr std::size_t kMostRecent = 16;

std::atomic<bool> has_managed_memory;

rewrite::DeviceSpeed speed_of(const Context& context) {
  const DeviceLimits& limits = context.limits;
  if (context.compiler.empty()) return rewrite::DeviceSpeed::of_interpreter(limits.multiprocessors);
  return rewrite::DeviceSpeed::of_gpu(limits.multiprocessors, limits.clock_khz, limits.fp64_ratio);
}

}  // namespace

LaunchCost::LaunchCost(OriginalKernel& original)
    : original_(original), speed_(speed_of(*original.context())) {}

const std::optional<rewrite::CostFormula>& LaunchCost::formula() {
  if (std::exchange(has_read_formula_, true)) return formula_;
  const auto step = original_.preparing();
  if (const auto ptx = original_.module_ptx()) {
    formula_ = (*ptx)->cost_formula(original_.identity()->name);
    speed_.may_migrate = (*ptx)->has_managed_variables();
  }
  return formula_;
}

void LaunchCost::note_managed_memory() { has_managed_memory = true; }

rewrite::TimeBound LaunchCost::time(const rewrite::Work& work, const Launch& launch, std::uint64_t blocks,
                                    std::uint32_t resident_blocks) {
  speed_.may_migrate |= has_managed_memory.load(std::memory_order_relaxed);
  return rewrite::TimeBound::of(work, blocks, launch.threads_per_block(), resident_blocks, speed_);
}

std::optional<rewrite::Work> LaunchCost::work(const Launch& launch) {
  const std::optional<rewrite::CostFormula>& known = formula();
  const auto buffer = known ? launch.pack_arguments(known->parameters) : std::nullopt;
  if (!known || !buffer) return std::nullopt;
  rewrite::CostFormula::Inputs inputs = {launch.grid, launch.block, known->arguments_in(*buffer)};
  for (const auto& [earlier, work] : recent_) {
    if (earlier == inputs) return work;
  }
  const std::optional<rewrite::Work> work = known->evaluate(inputs);
  if (recent_.size() == kMostRecent) recent_.pop_back();
  recent_.emplace_front(std::move(inputs), work);
  if (debug_log_enabled()) {
    log_debug("{}: a thread of this launch runs {} instructions", original_.identity()->name,
              work ? fmt::format("at most {:.0f} weighted", work->total()) : "any number of");
  }
  return work;
}

}  // namespace longhaul::runtime
