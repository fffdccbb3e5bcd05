#include "api/job_launch.h"

#include <algorithm>
#include <limits>

#include "api/job_queueing.h"
#include "api/ordering.h"
#include "base/demangle.h"

namespace longhaul::api {
namespace {

using slicing::Parameter;

// This is twice what CUDA allows, because a lambda can be larger on the host than on the device.
constexpr std::uint64_t kMostArgumentBytes = 64 << 10;
constexpr std::uint32_t kKnownFlags =
    LONGHAUL_LAUNCH_PAUSED | LONGHAUL_LAUNCH_STRICT | LONGHAUL_LAUNCH_COOPERATIVE | LONGHAUL_LAUNCH_UNORDERED;

// Checks the configuration, and returns the layout of the caller's arguments when they are packed without
// padding.
Outcome<std::vector<Parameter>> check_config(const longhaul_launch_config& config) {
  if ((config.flags & ~kKnownFlags) != 0) return invalid("the launch has unknown flags, {:#x}", config.flags);
  if (!config.function) return invalid("the launch names no function; get one from cudaGetFuncBySymbol");
  if (config.shared_bytes > std::numeric_limits<std::int32_t>::max())
    return invalid("no device has {} bytes of shared memory", config.shared_bytes);
  if (config.argument_count > 0 && (!config.arguments || !config.argument_sizes))
    return invalid("the launch has {} arguments, but no list of them or of their sizes",
                   config.argument_count);
  std::vector<Parameter> layout;
  std::uint32_t offset = 0;
  for (std::uint64_t i = 0; i < config.argument_count; ++i) {
    const std::uint32_t bytes = config.argument_sizes[i];
    if (!config.arguments[i] || bytes == 0) return invalid("argument {} is null, or has no size", i + 1);
    if (bytes > kMostArgumentBytes - offset)
      return invalid("the arguments take more than {} bytes", kMostArgumentBytes);
    layout.push_back({offset, bytes});
    offset += bytes;
  }
  return layout;
}

Outcome<> check_arguments(const std::vector<Parameter>& given, const std::vector<Parameter>& wanted,
                          const std::string& symbol) {
  if (given.size() != wanted.size())
    return invalid("{} takes {} arguments, not {}", short_name(symbol), wanted.size(), given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i].bytes >= wanted[i].bytes) continue;
    return invalid("argument {} of {} has {} bytes, not {}", i + 1, short_name(symbol), wanted[i].bytes,
                   given[i].bytes);
  }
  return {};
}

runtime::LaunchTerms terms_of(runtime::Runtime& runtime, const longhaul_launch_config& config) {
  runtime::LaunchTerms terms = runtime.launcher().default_terms();
  terms.slicing = runtime.settings().slicing;  // A job is sliced even where plain launches are not.
  terms.strict |= (config.flags & LONGHAUL_LAUNCH_STRICT) != 0;
  terms.may_run_whole = false;  // Only a job can be paused and cancelled.
  if (config.slice_ns == 0 || terms.slicing.mode != run_folder::Slicing::Mode::Timed) return terms;
  // A launch may shorten the slices that `longhaul run` asks for, but not lengthen them.
  const Duration longest =
      runtime.settings().run_folder.empty() ? slicing::kLongestSlice : terms.slicing.length;
  terms.slicing.length = Duration(std::min<std::uint64_t>(config.slice_ns, longest.count()));
  return terms;
}

// Asks the launcher for the route, and turns one that cannot be taken into the library's error.
Outcome<runtime::Route> route_of(runtime::Runtime& runtime, const JobContext::Found& found,
                                 const runtime::Launch& launch, const runtime::LaunchTerms& terms) {
  runtime::OriginalKernel& kernel = found.kernel->original;
  const std::string& symbol = kernel.identity()->name;
  const auto code_not_found = found.refusal ? slicing::Reason::of(*found.refusal) : slicing::Reason{};
  runtime::Launch routed = launch;
  if (found.refusal) routed.obstacle = &code_not_found;
  runtime::Route route = runtime::Launcher::route(*found.kernel, routed, terms);
  if (route.is_sliced()) return route;

  if (route.method == runtime::Method::Invalid || kernel.breaks_a_limit(launch)) {
    const CUresult fault = runtime::fault_in(runtime.api(), kernel.context()->handle);
    if (const auto healthy = check_cuda(runtime.api(), fault, "an earlier kernel"); !healthy)
      return tl::unexpected(healthy.error());
    const auto& [x, y, z] = launch.grid;
    const auto& [width, height, depth] = launch.block;
    return tl::unexpected(Failure{
        LONGHAUL_ERROR_INVALID,
        fmt::format("this device cannot launch {} as {}x{}x{} {}blocks of {}x{}x{} threads, with {} bytes of "
                    "dynamic shared memory",
                    short_name(symbol), x, y, z, launch.cooperative ? "cooperating " : "", width, height,
                    depth, launch.dynamic_shared_bytes),
        CUDA_ERROR_INVALID_VALUE});
  }
  if (!route.is_forbidden) return route;
  runtime.launcher().refuse(*route.stats, terms);
  return tl::unexpected(
      Failure{LONGHAUL_ERROR_NOT_SLICED, short_name(symbol) + " " + describe_forbidden(*route.stats)});
}

}  // namespace

Outcome<std::shared_ptr<JobControl>> launch_job(runtime::Runtime& runtime,
                                                const longhaul_launch_config& config) {
  const driver::Driver& api = runtime.api();
  const auto given = check_config(config);
  if (!given) return tl::unexpected(given.error());
  const auto context = JobContext::current(runtime);
  if (!context) return tl::unexpected(context.error());
  const bool is_ordered = (config.flags & LONGHAUL_LAUNCH_UNORDERED) == 0;
  if (const auto possible = is_ordered ? check_ordering_is_possible() : Outcome<>(); !possible)
    return tl::unexpected(possible.error());
  const auto stream = runtime::Stream::describe(api, static_cast<CUstream>(config.stream), false);
  if (stream.capturing) return invalid("a job cannot be captured into a graph; launch it on another stream");
  CUcontext handle = (*context)->handle();
  if (stream.context != handle) {
    return check_cuda(api, runtime::fault_in(api, handle), "an earlier kernel")
        .and_then([]() -> Outcome<std::shared_ptr<JobControl>> {
          return invalid("the stream is not one of the current device's, or would break into a capture");
        });
  }
  // The scope keeps the driver calls below from invalidating another stream's capture.
  const driver::ContextScope scope(api, handle);

  const auto own_stream = (*context)->stream_for(stream);
  if (!own_stream) return tl::unexpected(own_stream.error());
  const runtime::Launch launch = {.function = static_cast<CUfunction>(config.function),
                                  .grid = std::to_array(config.grid),
                                  .block = std::to_array(config.block),
                                  .dynamic_shared_bytes = static_cast<std::uint32_t>(config.shared_bytes),
                                  .cooperative = (config.flags & LONGHAUL_LAUNCH_COOPERATIVE) != 0,
                                  .arguments = const_cast<void**>(config.arguments),
                                  .constant_set = (*own_stream)->constant_set};
  const auto found = (*context)->find_kernel(launch.function, config.host_function);
  if (!found) return tl::unexpected(found.error());
  const runtime::LaunchTerms terms = terms_of(runtime, config);
  auto route = route_of(runtime, *found, launch, terms);
  if (!route) return tl::unexpected(route.error());
  const auto* wanted =
      route->is_sliced() ? &route->parameters() : found->kernel->original.parameters_if_valid(launch);
  const std::vector<Parameter>& layout = wanted ? *wanted : *given;
  const std::string& symbol = route->stats->symbol();
  auto ready = check_arguments(*given, layout, symbol);
  if (ready) ready = check_cuda(api, runtime.scheduler().errors().lasting(handle), "an earlier kernel");
  if (!ready) return tl::unexpected(ready.error());
  if (const CUresult refused = runtime.launcher().admission().check(handle); refused != CUDA_SUCCESS) {
    return tl::unexpected(Failure{LONGHAUL_ERROR_INTERRUPTED,
                                  short_name(symbol) + " was refused, because of a cancel or a time limit",
                                  refused});
  }

  runtime.register_exit_handler();
  auto control = std::make_shared<JobControl>(runtime, *own_stream, symbol, config.flags);
  const PreparedJob job = {*context, *own_stream, control, found->kernel, stream, launch, terms, layout};
  ready = queue_job(runtime, job, std::move(*route), is_ordered);
  if (!ready) control->cancel();
  return ready.map([&] { return control; });
}

}  // namespace longhaul::api
