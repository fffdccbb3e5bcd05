#include "cli/run/summary.h"

#include <algorithm>

#include "base/demangle.h"
#include "base/log.h"
#include "control/json.h"
#include "control/wording.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "run_folder/report.h"
#include "run_folder/trace.h"

namespace longhaul::cli {
namespace {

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
  auto trace = run_folder::read_trace(platform::join_path(run.folder, run_folder::kTraceFolder));
  if (!trace) {
    log_warning("the trace is empty, because the run's folder has gone: {}", trace.error().message);
    return {};
  }
  if (const std::uint64_t count = run.page().traced_slices; count > run_folder::kMostTracedSlices)
    log_warning("the trace holds only the first {} of {} slices", run_folder::kMostTracedSlices, count);
  return write_output("--trace", path, control::trace_json(std::move(*trace)));
}

Result<void> write_report(const control::Run& run, const run_folder::StatsContents& stats,
                          const std::string& path) {
  if (stats.rows.size() < run.page().stats_rows)
    log_warning("the report lacks kernels, because the run's folder was full or has gone");
  return write_output("--report", path, run_folder::render_report(stats.rows));
}

bool was_cut_by_blocks(const std::string& symbol, const std::vector<run_folder::StatsRow>& rows) {
  return std::ranges::any_of(rows, [&](const run_folder::StatsRow& row) {
    return row.symbol == symbol && row.counts.block_jobs > 0;
  });
}

void name_the_fault(int error, const run_folder::StatsContents& stats, const RunDevice& device) {
  std::vector<run_folder::Incident> incidents = stats.incidents;
  // A job that was queued behind a running kernel sees that one's fault too, and may see it first.
  std::ranges::stable_partition(incidents, [](const auto& one) { return !one.sliced && one.launch_time; });
  const auto fault = std::ranges::find(incidents, error, &run_folder::Incident::error);
  if (fault == incidents.end())
    return log_error("the device failed with error {}, so the results may be wrong", error);
  std::string name = short_name(fault->symbol);
  if (fault->later_suspects > 0)
    name += fmt::format(", or one of {} launched after it,", fault->later_suspects);
  const std::string cause =
      explain_failure(device, {.code = error,
                               .sliced = fault->sliced,
                               .by_blocks = fault->sliced && was_cut_by_blocks(fault->symbol, stats.rows),
                               .launch_time = fault->launch_time});
  log_error("{} was in flight when the device failed with error {}{}", name, error,
            cause.empty() ? ", so the results may be wrong" : ". " + cause);
}

void name_the_cancelled(std::vector<run_folder::Incident> incidents) {
  std::erase_if(incidents, [](const run_folder::Incident& incident) { return incident.error != 0; });
  if (incidents.empty()) return;
  log_error("the results are incomplete, because {} {} cancelled", short_name(incidents.front().symbol),
            incidents.size() == 1 ? "was" : fmt::format("and {} more were", incidents.size() - 1));
}

void name_the_stop(const run_folder::RunPage& page, const RunArguments& arguments) {
  using Stop = run_folder::RunPage::Stop;
  if (page.stop == Stop::TimeLimit)
    log_error("the run reached its --time-limit of {}, so the results may be incomplete",
              arguments.time_limit);
  if (page.stop == Stop::Cancel && page.failed)
    log_error("the results are incomplete, because the run was cancelled");
}

void name_the_killed(const std::vector<run_folder::JobStatus>& unfinished) {
  if (unfinished.empty()) return;
  const run_folder::JobStatus status = std::ranges::max(unfinished, {}, &run_folder::JobStatus::id);
  log_error("the results are incomplete, because the program was stopped during {}{}", status.name.get(),
            status.places[0].share > 0 ? ", " + status.places[0].describe() : "");
}

}  // namespace

Result<void> start_outputs(const RunArguments& arguments) {
  if (!arguments.trace.empty() && arguments.trace == arguments.report)
    return fail("--trace and --report name the same file; give each its own");
  return start_output("--report", arguments.report, run_folder::render_report({})).and_then([&] {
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
  // A logout may have removed the folder. That costs only details, since the page tells whether the run
  // failed.
  const run_folder::StatsContents stats =
      run_folder::read_stats(platform::join_path(run.folder, run_folder::kStatsFolder))
          .value_or(run_folder::StatsContents());
  if (!arguments.report.empty()) check(write_report(run, stats, arguments.report));
  if (!arguments.trace.empty()) check(write_trace(run, arguments.trace));

  const run_folder::RunPage& page = run.page();
  if (arguments.summary && !stats.rows.empty()) {
    for (const std::string& line : control::summary_table(run_folder::merge_by_kernel(stats.rows)))
      log_line("", line);
  }
  if (page.device_error != 0) name_the_fault(page.device_error, stats, device);
  name_the_cancelled(stats.incidents);
  name_the_stop(page, arguments);
  if (status.signal != 0) name_the_killed(run.left_unfinished());
  if (page.stats_rows == 0 && !arguments.quiet)
    log_note("the program made no CUDA launch, so nothing was sliced. OpenCL and OptiX are not covered");
  return succeeded && !page.failed && page.device_error == 0;
}

}  // namespace longhaul::cli
