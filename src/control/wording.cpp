#include "control/wording.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/demangle.h"
#include "base/text.h"

namespace longhaul::control {
namespace {

using run_folder::JobStatus;

std::string format_years(double years) {
  if (years < 99.5) return fmt::format("{:.2g} years", years);
  if (years < 999'500) return fmt::format("{:.0f} years", years);
  for (const char* word : {"million", "billion", "trillion"}) {
    years /= *word == 'm' ? 1e6 : 1e3;
    if (years < 999.5) return fmt::format("{:.3g} {} years", years, word);
  }
  return fmt::format("{:.1e} years", years * 1e12);
}

// Other characters have widths that only the terminal knows.
std::string in_ascii(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c > '~'; }, '?');
  return text;
}

std::string format_count(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t at = text.size(); at > 3;) text.insert(at -= 3, ",");
  return text;
}

std::string outlook(const LongKernel& kernel) {
  const JobStatus& status = kernel.status;
  if (!status.method) return "not sliced, so its progress is unknown";
  std::string text = status.fraction ? run_folder::format_percentage(*status.fraction) + " done, " : "";
  if (const auto left = seconds_left(kernel))
    return fmt::format("{}{}{} left", text, status.may_end_sooner ? "up to " : "",
                       format_span(std::ceil(*left)));
  if (!status.fraction) text = "progress unknown, ";
  if (status.trend == JobStatus::Trend::Unchanged) return text + "unchanged";
  return text + (status.trend == JobStatus::Trend::Changing ? "no known end" : "starting");
}

const char* describe_trend(const JobStatus& status) {
  switch (status.trend) {
    case JobStatus::Trend::Advancing:
      return "advancing";
    case JobStatus::Trend::Unchanged:
      if (status.method == run_folder::SlicingMethod::Blocks)
        return "unchanged: no more of its blocks have ended";
      return "unchanged: its threads are as they were, so it may be waiting or stuck";
    case JobStatus::Trend::Changing:
      return "changing, with no known end";
    case JobStatus::Trend::Unknown:
      break;
  }
  return "too new to tell whether it is advancing";
}

std::string describe_kernel(const LongKernel& kernel) {
  const JobStatus& status = kernel.status;
  std::string text = fmt::format("  {} in process {}\n    {}\n", printable(status.name.get()), kernel.process,
                                 describe_progress(kernel));
  if (!status.method)
    return text +
           fmt::format("    it cannot be paused or cancelled: {}\n", printable(status.explanation.get()));
  text +=
      fmt::format("    sliced by {}, {}\n", run_folder::method_name(*status.method), describe_trend(status));
  for (const JobStatus::Place& place : status.places) {
    if (place.share > 0)
      text += fmt::format("    {:.3g}% of its threads {}\n", place.share * 100, printable(place.describe()));
  }
  return text;
}

}  // namespace

std::string format_span(double seconds) {
  constexpr double kDay = 86'400;
  constexpr double kYear = 365.25 * kDay;
  if (seconds >= 2 * kYear) return format_years(seconds / kYear);
  if (seconds >= 2 * kDay) return fmt::format("{:.0f} days", seconds / kDay);
  const auto whole = static_cast<int>(std::max(seconds, 0.0));
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return whole >= 60 ? fmt::format("{}m{:02}s", whole / 60, whole % 60) : fmt::format("{}s", whole);
}

std::string shorten(const std::string& text, std::size_t most_bytes) {
  if (text.size() <= most_bytes) return text;
  return most_bytes <= 3 ? text.substr(0, most_bytes) : text.substr(0, most_bytes - 3) + "...";
}

std::optional<double> seconds_left(const LongKernel& kernel) {
  if (!kernel.status.total_seconds) return std::nullopt;
  return std::max(0.0, *kernel.status.total_seconds - in_seconds(kernel.elapsed));
}

std::string describe_progress(const LongKernel& kernel) {
  return fmt::format("{}{} elapsed, {}", kernel.status.state == JobStatus::State::Paused ? "paused, " : "",
                     format_span(in_seconds(kernel.elapsed)), outlook(kernel));
}

std::string progress_line(const std::vector<LongKernel>& kernels, std::size_t columns) {
  constexpr std::size_t kLeastName = 12;
  std::string rest = ": " + describe_progress(kernels.front());
  if (kernels.size() > 1) rest += fmt::format(" (+{} more)", kernels.size() - 1);
  std::string name = in_ascii(printable(kernels.front().status.name.get()));
  if (name.size() + rest.size() > columns) name = name.substr(0, name.rfind('('));
  return shorten(shorten(name, std::max(columns, rest.size() + kLeastName) - rest.size()) + rest, columns);
}

std::string describe_run(const RunProgress& progress) {
  const double rate = progress.launches_per_second;
  std::string text =
      fmt::format("{}{} elapsed, {} {} at {}/s, GPU {:.0f}% busy", progress.is_paused ? "paused, " : "",
                  format_span(in_seconds(progress.elapsed)), format_count(progress.launches),
                  progress.launches == 1 ? "launch" : "launches",
                  rate < 9.95 ? fmt::format("{:.1f}", rate)
                              : format_count(static_cast<std::uint64_t>(std::llround(rate))),
                  progress.busy_share * 100);
  if (progress.since_save)
    text += fmt::format(", saved {} ago", format_span(in_seconds(*progress.since_save)));
  if (!progress.top_kernel.empty()) text += ", top kernel " + printable(short_name(progress.top_kernel));
  return text;
}

std::string progress_line(const RunProgress& progress, std::size_t columns) {
  return shorten(in_ascii(describe_run(progress)), columns);
}

std::vector<std::string> summary_table(std::vector<run_folder::StatsRow> kernels) {
  constexpr std::size_t kMostRows = 10;
  std::ranges::stable_sort(kernels, std::greater(), [](const auto& row) { return row.counts.total_ns; });
  std::vector<std::string> lines;
  const auto add = [&](const auto&... cells) {
    lines.push_back(fmt::format("{:<8} {:>11} {:>9} {:>9}  {}", cells...));
  };
  const auto add_counts = [&](std::string_view method, const run_folder::Counts& counts,
                              const std::string& name) {
    const auto time = [&](std::uint64_t ns) {
      return counts.timed > 0 ? format_duration(Duration(ns)) : "-";
    };
    add(method, format_count(counts.launches), time(counts.longest_ns), time(counts.total_ns), name);
  };
  add("method", "launches", "longest", "time", "kernel");
  run_folder::Counts others;
  for (const run_folder::StatsRow& row : kernels) {
    if (lines.size() > kMostRows) {
      others.merge(row.counts);
    } else {
      add_counts(row.refusal ? "unsliced" : row.method(), row.counts, printable(short_name(row.symbol)));
    }
  }
  if (kernels.size() > kMostRows)
    add_counts("", others, fmt::format("and {} more", kernels.size() - kMostRows));
  return lines;
}

std::string status_text(const std::vector<Run>& runs) {
  if (runs.empty()) return "none of your programs is running under `longhaul run`\n";
  std::string text;
  for (const Run& run : runs) {
    const RunStatus status = run.status();
    text += fmt::format("run {}{}: {}\n  {}\n", run.id, status.progress.is_paused ? " (paused)" : "",
                        printable(status.command), describe_run(status.progress));
    if (status.kernels.empty()) text += "  no long kernel is running\n";
    for (const LongKernel& kernel : status.kernels) text += describe_kernel(kernel);
  }
  return text;
}

}  // namespace longhaul::control
