#include "cpu_driver/diagnostics.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/environment.h"

namespace longhaul::cpu_driver {
namespace {

// These use only the calling thread's own state, so they have nothing to run out of.
constexpr std::array<std::string_view, 8> kInfallibleCalls = {
    "cuInit",          "cuCtxGetCurrent", "cuCtxSetCurrent", "cuCtxPushCurrent",
    "cuCtxPopCurrent", "cuCtxGetId",      "cuCtxGetDevice",  "cuThreadExchangeStreamCaptureMode"};

}  // namespace

void count_call(std::string_view name) {
  if (std::ranges::find(kInfallibleCalls, name) != kInfallibleCalls.end() || !is_initialized()) return;
  Driver& driver = the_driver();
  const PlannedFailure& plan = driver.settings.failure;
  if (!plan.name.empty() && plan.name != name) return;
  ++driver.counted_calls;
  if (driver.settings.report) log_debug("call {} is {}", driver.counted_calls, name);
  if (driver.counted_calls != plan.count) return;
  log_error("the CPU device fails call {}, {}, as {} asks", plan.count, name, kFailCallVariable);
  if (plan.error) throw Failure{*plan.error};
  const std::shared_ptr<Context> context = driver.contexts.find(top_context());
  require(context && context->active, CUDA_ERROR_LAUNCH_FAILED);
  context->domain->fault(CUDA_ERROR_LAUNCH_FAILED);
}

void report_leftovers(const Driver& driver) {
  log_error(
      "the CPU device ends with calls={} allocations={} mappings={} streams={} events={} modules={} "
      "libraries={} "
      "graphs={} "
      "executables={}",
      driver.counted_calls, driver.allocations.size(), driver.virtual_memory.mappings.size(),
      driver.streams.size(), driver.events.size(), driver.modules.size(), driver.libraries.size(),
      driver.graphs.size(), driver.executables.size());
}

}  // namespace longhaul::cpu_driver
