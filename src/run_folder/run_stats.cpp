#include "run_folder/run_stats.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "base/demangle.h"
#include "base/log.h"
#include "platform/file.h"
#include "platform/mapped_file.h"
#include "platform/paths.h"
#include "run_folder/fields.h"

namespace longhaul::run_folder {
namespace {

constexpr const char* kFailureFile = "failed.mark";
constexpr const char* kIncidentList = "incidents.list";
constexpr std::uint64_t kMaxRowBytes = 256 << 20;

// A row's file holds this header, and then four fields: the symbol, and the refusal's code, reason and cure.
struct RowHeader {
  Counts counts;
  std::int64_t created_ns = 0;
};

void add_to(std::uint64_t& count, std::uint64_t amount) {
  std::atomic_ref(count).fetch_add(amount, std::memory_order_relaxed);
}

void raise_to(std::uint64_t& count, std::uint64_t value) {
  const std::atomic_ref shared(count);
  std::uint64_t seen = shared.load(std::memory_order_relaxed);
  while (seen < value && !shared.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

std::uint64_t in_ns(Duration time) { return static_cast<std::uint64_t>(time.count()); }

std::vector<Incident> parse_incidents(std::string_view bytes) {
  std::vector<Incident> incidents;
  const auto fields = split_fields(bytes);
  for (std::size_t i = 0; i + 5 <= fields.size(); i += 5) {
    const auto number = [&](std::size_t field) {
      return std::strtoull(fields[i + field].c_str(), nullptr, 10);
    };
    const auto time = fields[i + 3].empty() ? std::nullopt : std::optional(Duration(number(3)));
    incidents.push_back({fields[i], static_cast<int>(number(1)), !fields[i + 2].empty(), time, number(4)});
  }
  return incidents;
}

}  // namespace

void Counts::merge(const Counts& other) {
  for (const auto sum : {&Counts::launches, &Counts::slices, &Counts::suspensions, &Counts::total_ns,
                         &Counts::untimed, &Counts::overruns, &Counts::event_ns, &Counts::graph_ns})
    this->*sum += other.*sum;
  for (const auto most : {&Counts::longest_ns, &Counts::overrun_state_bytes, &Counts::longest_launch_ns})
    this->*most = std::max(this->*most, other.*most);
}

std::string KernelStats::explanation() const {
  return refusal_ ? fmt::format("{}. To fix: {}", refusal_->reason, refusal_->cure) : "";
}

void KernelStats::count_launch() { add_to(counts_->launches, 1); }

void KernelStats::count_whole_launch() {
  count_launch();
  add_to(counts_->slices, 1);
}

void KernelStats::count_time(std::optional<Duration> time) {
  if (!time) {
    add_to(counts_->untimed, 1);
    return;
  }
  count_slice_time(*time);
  add_to(counts_->event_ns, in_ns(*time));
  raise_to(counts_->longest_launch_ns, in_ns(*time));
}

void KernelStats::count_slice_time(Duration time) {
  add_to(counts_->total_ns, in_ns(time));
  raise_to(counts_->longest_ns, in_ns(time));
}

void KernelStats::count_chained_time(std::optional<Duration> time) {
  time ? add_to(counts_->event_ns, in_ns(*time)) : add_to(counts_->untimed, 1);
}

void KernelStats::count_graph_time(Duration time) { add_to(counts_->graph_ns, in_ns(time)); }

void KernelStats::on_slice(const slicing::SliceEnded& slice) {
  add_to(counts_->slices, 1);
  add_to(counts_->suspensions, slice.suspensions);
  count_slice_time(slice.time);
  if (!slice.chained) add_to(counts_->event_ns, in_ns(slice.time));
  raise_to(counts_->longest_launch_ns, in_ns(slice.job_time));
  if (slice.overran) {
    add_to(counts_->overruns, 1);
    raise_to(counts_->overrun_state_bytes, slice.state_bytes);
  }
  if (debug_log_enabled()) {
    log_debug("{}: slice {} of {} blocks took {}, {} suspensions, {} bytes of state{}", symbol_, slice.index,
              slice.blocks, format_duration(slice.time), slice.suspensions, slice.state_bytes,
              slice.last ? ", finished" : "");
  }
}

void KernelStats::on_abandoned(const Error& cause) {
  log_error("{} stopped halfway, so its results are incomplete: {}", demangle(symbol_), cause.message);
  run_stats_.mark_failed();
}

void KernelStats::on_cancelled() {
  run_stats_.record({.symbol = symbol_});
  run_stats_.mark_failed();
}

void KernelStats::on_fault(int error, std::optional<Duration> launch_time, std::uint64_t later_suspects) {
  if (!faulted_.exchange(true)) run_stats_.record({symbol_, error, !refusal_, launch_time, later_suspects});
}

KernelStats& RunStats::row(const std::string& symbol, const slicing::Reason* why) {
  const slicing::Reason reason = why ? *why : slicing::Reason{};
  const std::lock_guard lock(mutex_);
  std::pair key(symbol, std::string(reason.code));
  if (const auto known = rows_.find(key); known != rows_.end()) return known->second;
  std::optional<slicing::Refusal> refusal;
  if (why)
    refusal =
        slicing::Refusal{std::string(reason.code), std::string(reason.reason), std::string(reason.cure)};
  return rows_.try_emplace(std::move(key), *this, symbol, std::move(refusal), place_counts(symbol, reason))
      .first->second;
}

Counts* RunStats::place_counts(const std::string& symbol, const slicing::Reason& why) {
  if (!folder_.empty()) {
    const RowHeader header = {.created_ns =
                                  Duration(std::chrono::steady_clock::now().time_since_epoch()).count()};
    const std::string contents = std::string(reinterpret_cast<const char*>(&header), sizeof header) +
                                 join_fields({symbol, why.code, why.reason, why.cure});
    const auto mapping = platform::create_mapped_file(folder_, contents);
    if (mapping) return &static_cast<RowHeader*>(*mapping)->counts;
    // A process that the program left behind may outlive the run and its folder.
    if (unshared_.empty() && platform::file_info(folder_))
      log_warning("the report will lack kernels: {}", mapping.error().message);
  }
  return &unshared_.emplace_back();
}

void RunStats::mark_failed() const {
  if (!platform::file_info(folder_)) return;
  const auto written =
      platform::write_file_atomically(platform::join_path(folder_, kFailureFile), "", {.durable = false});
  if (!written) log_warning("{}", written.error().message);
}

void RunStats::record(const Incident& incident) const {
  if (!platform::file_info(folder_)) return;
  const std::string time = incident.launch_time ? std::to_string(incident.launch_time->count()) : "";
  const auto written = platform::append_to_file(
      platform::join_path(folder_, kIncidentList),
      join_fields({incident.symbol, std::to_string(incident.error), incident.sliced ? "sliced" : "", time,
                   std::to_string(incident.later_suspects)}));
  if (!written) log_warning("{}", written.error().message);
}

Result<StatsContents> read_stats(const std::string& folder) {
  const auto names = platform::list_folder(folder);
  if (!names) return tl::unexpected(names.error());
  StatsContents contents;
  std::multimap<std::int64_t, StatsRow> by_age;
  for (const std::string& name : *names) {
    contents.failed |= name == kFailureFile;
    // A process that was killed while it wrote a row had counted nothing in it.
    const auto bytes = platform::read_file(platform::join_path(folder, name), kMaxRowBytes);
    if (bytes && name == kIncidentList) contents.incidents = parse_incidents(*bytes);
    if (!bytes || name == kIncidentList || bytes->size() < sizeof(RowHeader)) continue;
    RowHeader header;
    std::memcpy(&header, bytes->data(), sizeof header);
    const auto fields = split_fields(std::string_view(*bytes).substr(sizeof header));
    if (fields.size() != 4) continue;
    StatsRow row = {.symbol = fields[0], .counts = header.counts};
    if (!fields[1].empty()) row.refusal = slicing::Refusal{fields[1], fields[2], fields[3]};
    by_age.emplace(header.created_ns, std::move(row));
  }
  for (auto& entry : by_age) contents.rows.push_back(std::move(entry.second));
  return contents;
}

}  // namespace longhaul::run_folder
