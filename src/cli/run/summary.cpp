#include "cli/run/summary.h"

#include <algorithm>
#include <array>

#include "base/demangle.h"
#include "base/log.h"
#include "control/json.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "run_folder/report.h"
#include "run_folder/trace.h"

namespace longhaul::cli {
namespace {

// The launch timed out, it failed, and "unknown error": what a watchdog's reset looks like.
constexpr std::array kResetErrors = {702, 719, 999};

Result<void> write_output(std::string_view option, const std::string& path, std::string_view contents) {
  const auto written = platform::write_file_atomically(path, contents);
  if (!written) return fail("{}: {}", option, written.error().message);
  return {};
}

Result<void> start_output(std::string_view option, const std::string& path, std::string_view contents) {
  const auto existing = platform::file_info(path);
  const bool is_pipe = existing && existing->kind == platform::FileKind::kOther;
  return path.empty() || is_pipe ? Result<void>() : write_output(option, path, contents);
}

Result<void> write_trace(const control::Run& run, const std::string& path) {
  auto trace = runtime::read_trace(platform::join_path(run.folder, runtime::kTraceFolder));
  if (!trace) return fail("--trace: {}", trace.error().message);
  if (const std::uint64_t count = run.board().traced_slices; count > runtime::kMostTracedSlices)
    log_warning("the trace holds only the first {} of {} slices", runtime::kMostTracedSlices, count);
  return write_output("--trace", path, control::trace_json(std::move(*trace)));
}

void name_the_fault(std::vector<runtime::Incident> incidents, const RunDevice& device) {
  // A job that was queued behind a running kernel sees that one's fault too, and may see it first.
  std::ranges::stable_partition(incidents, [](const auto& one) { return !one.sliced && one.launch_time; });
  const auto fault = std::ranges::find_first_of(incidents, kResetErrors, {}, &runtime::Incident::error);
  if (fault == incidents.end()) return;
  std::string name = demangle(fault->symbol);
  if (fault->later_suspects > 0)
    name += fmt::format(", or one of {} launched after it,", fault->later_suspects);
  log_error("{} was in flight when the device failed with error {}. {}", name, fault->error,
            explain_failure(
                device, {.code = fault->error, .sliced = fault->sliced, .launch_time = fault->launch_time}));
}

void name_the_cancelled(std::vector<runtime::Incident> incidents) {
  std::erase_if(incidents, [](const runtime::Incident& incident) { return incident.error != 0; });
  if (incidents.empty()) return;
  log_error("the results are incomplete, because {} {} cancelled", demangle(incidents.front().symbol),
            incidents.size() == 1 ? "was" : fmt::format("and {} more were", incidents.size() - 1));
}

void name_the_killed(const std::vector<runtime::Notice>& unfinished) {
  if (unfinished.empty()) return;
  const runtime::Notice notice = std::ranges::max(unfinished, {}, &runtime::Notice::id);
  log_error("the results are incomplete, because the program was stopped during {}{}", notice.name.get(),
            notice.places[0].share > 0 ? ", " + notice.places[0].describe() : "");
}

}  // namespace

Result<void> start_outputs(const RunArguments& arguments) {
  if (!arguments.trace.empty() && arguments.trace == arguments.report)
    return fail("--trace and --report name the same file; give each its own");
  return start_output("--report", arguments.report, runtime::render_report({})).and_then([&] {
    return start_output("--trace", arguments.trace, control::trace_json({}));
  });
}

bool sum_up(const control::Run& run, const RunArguments& arguments, const RunDevice& device,
            platform::ExitStatus status) {
  bool succeeded = true;
  const auto check = [&](const auto& result) {
    if (!result) log_error("{}", result.error().message);
    succeeded &= result.has_value();
  };
  const auto ledger = runtime::read_ledger(platform::join_path(run.folder, runtime::kLedgerFolder));
  check(ledger);
  if (ledger && !arguments.report.empty())
    check(write_output("--report", arguments.report, runtime::render_report(ledger->rows)));
  if (!arguments.trace.empty()) check(write_trace(run, arguments.trace));
  if (!ledger) return false;

  name_the_fault(ledger->incidents, device);
  name_the_cancelled(ledger->incidents);
  if (status.signal != 0) name_the_killed(run.left_unfinished());
  if (ledger->rows.empty() && !arguments.quiet)
    log_note("the program made no CUDA launch, so nothing was sliced. OpenCL and OptiX are not covered");
  return succeeded && !ledger->failed;
}

}  // namespace longhaul::cli
