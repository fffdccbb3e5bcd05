#include "control/json.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "base/demangle.h"
#include "control/wording.h"

namespace longhaul::control {
namespace {

using Json = nlohmann::ordered_json;
using run_folder::TracedSlice;

std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json number_or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }
Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// A status page is another process's memory, and may hold anything.
template <class Enum>
std::string name_of(Enum value, std::initializer_list<const char*> names) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names.begin()[index] : "";
}

Json kernel_json(const LongKernel& kernel) {
  const run_folder::JobStatus& status = kernel.status;
  Json places = Json::array();
  for (const run_folder::JobStatus::Place& place : status.places) {
    if (place.share <= 0) continue;
    places.push_back({{"function", place.function.get()},
                      {"file", text_or_null(place.file.get())},
                      {"line", place.file.get().empty() ? Json() : Json(place.line)},
                      {"ptx_line", place.ptx_line},
                      {"share", place.share}});
  }
  return {{"name", status.name.get()},
          {"pid", kernel.process},
          {"job", status.id},
          {"sliced", status.method.has_value()},
          {"method", status.method ? Json(run_folder::method_name(*status.method)) : Json()},
          {"reason", text_or_null(status.explanation.get())},
          {"state", name_of(status.state, {"starting", "running", "paused"})},
          {"trend", text_or_null(name_of(status.trend, {"", "advancing", "unchanged", "changing"}))},
          {"elapsed_s", in_seconds(kernel.elapsed)},
          {"fraction", number_or_null(status.fraction)},
          {"left_s", number_or_null(seconds_left(kernel))},
          {"may_end_sooner", status.may_end_sooner},
          {"slices", status.slices},
          {"places", std::move(places)}};
}

Json run_object(const RunStatus& run) {
  const RunProgress& progress = run.progress;
  Json kernels = Json::array();
  for (const LongKernel& kernel : run.kernels) kernels.push_back(kernel_json(kernel));
  return {{"pid", run.id},
          {"command", run.command},
          {"paused", progress.is_paused},
          {"kernels", std::move(kernels)},
          {"elapsed_s", in_seconds(progress.elapsed)},
          {"launches", progress.launches},
          {"launches_per_s", progress.launches_per_second},
          {"busy", progress.busy_share},
          {"top_kernel", text_or_null(demangle(progress.top_kernel))},
          {"since_save_s", progress.since_save ? Json(in_seconds(*progress.since_save)) : Json()},
          {"held_launches", run.held_launches}};
}

// Writes events as text, since a million of them as Json values would take gigabytes.
class Timeline {
 public:
  Timeline(const std::map<std::uint64_t, std::string>& symbols, std::chrono::steady_clock::time_point origin)
      : origin_(origin) {
    for (const auto& [id, symbol] : symbols) names_[id] = dump(demangle(symbol));
  }

  // In order of their starts.
  void add_job(std::span<const TracedSlice> slices) {
    const TracedSlice& first = slices.front();
    const TracedSlice& last = slices.back();
    const std::size_t track = free_track(first, last);
    const auto count = std::ranges::count_if(slices, is_slice);
    add(names_.try_emplace(first.name, "\"?\"").first->second, "job", first, last, track,
        fmt::format(
            R"("outcome":"{}","slices":{})",
            name_of(last.outcome, {"", "unfinished", "finished", "cancelled", "faulted", "not sliced"}),
            count));
    for (const TracedSlice& slice : slices) {
      if (!is_slice(slice)) continue;
      add("\"slice\"", "slice", slice, slice, track,
          fmt::format(R"("blocks":{},"suspensions":{})", slice.blocks, slice.suspensions));
    }
  }

  std::string finish() && { return std::move(text_ += "\n]}\n"); }

 private:
  static bool is_slice(const TracedSlice& slice) {
    return slice.outcome != TracedSlice::Outcome::Cancelled &&
           slice.outcome != TracedSlice::Outcome::NotSliced;
  }

  // Events on one track must nest, so jobs that overlap get different ones.
  std::size_t free_track(const TracedSlice& first, const TracedSlice& last) {
    auto& ends = track_ends_[first.process];
    auto track = std::ranges::find_if(ends, [&](auto end) { return end <= first.start; });
    if (track == ends.end()) {
      track = ends.emplace(track);
      fmt::format_to(next_event(),
                     R"({{"name":"thread_name","ph":"M","pid":{},"tid":{},"args":{{"name":"jobs"}}}})",
                     first.process, ends.size());
    }
    *track = last.start + last.time;
    return static_cast<std::size_t>(track - ends.begin()) + 1;
  }

  void add(std::string_view name, std::string_view category, const TracedSlice& first,
           const TracedSlice& last, std::size_t track, std::string_view arguments) {
    const auto microseconds = [](Duration time) { return static_cast<double>(time.count()) / 1e3; };
    fmt::format_to(
        next_event(),
        R"({{"name":{},"cat":"{}","ph":"X","ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{},"args":{{{}}}}})", name,
        category, microseconds(first.start - origin_), microseconds(last.start + last.time - first.start),
        first.process, track, arguments);
  }

  std::back_insert_iterator<std::string> next_event() {
    return std::back_inserter(text_ += text_.ends_with('[') ? "\n" : ",\n");
  }

  std::chrono::steady_clock::time_point origin_;
  std::map<std::uint64_t, std::string> names_;  // As JSON.
  std::map<int, std::vector<std::chrono::steady_clock::time_point>> track_ends_;
  std::string text_ = R"({"displayTimeUnit":"ms","traceEvents":[)";
};

}  // namespace

std::string status_json(const std::vector<Run>& runs) {
  Json list = Json::array();
  for (const Run& run : runs) list.push_back(run_object(run.status()));
  return dump({{"runs", std::move(list)}}, 2) + "\n";
}

std::string run_json(const RunStatus& run) { return dump(run_object(run)); }

std::string progress_json(const LongKernel& kernel) { return dump(kernel_json(kernel)) + "\n"; }

std::string trace_json(run_folder::TraceContents trace) {
  std::vector<TracedSlice>& slices = trace.slices;
  std::ranges::sort(slices, {}, [](const TracedSlice& slice) { return std::pair(slice.job, slice.start); });
  std::vector<std::span<const TracedSlice>> jobs;
  for (auto first = slices.begin(); first != slices.end();) {
    const auto end = std::ranges::upper_bound(first, slices.end(), first->job, {}, &TracedSlice::job);
    jobs.emplace_back(std::exchange(first, end), end);
  }
  std::ranges::sort(jobs, {}, [](std::span<const TracedSlice> job) { return job.front().start; });
  Timeline timeline(trace.symbols, jobs.empty() ? TracedSlice().start : jobs.front().front().start);
  for (const auto& job : jobs) timeline.add_job(job);
  return std::move(timeline).finish();
}

}  // namespace longhaul::control
