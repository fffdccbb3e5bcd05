#include "run_folder/run_stats.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <new>

#include "base/demangle.h"
#include "base/log.h"
#include "platform/file.h"
#include "platform/mapped_file.h"
#include "platform/paths.h"
#include "run_folder/fields.h"

namespace longhaul::run_folder {
namespace {

constexpr const char* kIncidentList = "incidents.list";
constexpr std::uint64_t kMaxRowBytes = 256 << 20;
// A process's files double in size between these two, so that many kernels need few mappings.
constexpr std::size_t kFirstFileBytes = 4 << 10;
constexpr std::size_t kLargestFileBytes = 16 << 20;
constexpr int kUnknownError = 999;
// A chained slice that was not timed reports this time.
constexpr Duration kUnknownTime{1};

// A file holds rows, and then zeros. A row is this header, and then four fields: the symbol, and the
// refusal's code, reason and cure.
struct RowHeader {
  Counts counts;
  std::int64_t created_ns = 0;
  std::uint64_t field_bytes = 0;  // This is written last, so it is zero until the row is whole.
};

// Rows begin on cache lines of their own, because different threads count in them.
std::size_t row_bytes(std::size_t field_bytes) {
  constexpr std::size_t kLine = 64;
  return (sizeof(RowHeader) + field_bytes + kLine - 1) / kLine * kLine;
}

void parse_rows(std::string_view bytes, std::multimap<std::int64_t, StatsRow>& by_age) {
  for (RowHeader header; bytes.size() >= sizeof header;) {
    std::memcpy(&header, bytes.data(), sizeof header);
    const auto fields = split_fields(bytes.substr(sizeof header, header.field_bytes));
    if (fields.size() != 4) return;
    StatsRow row = {.symbol = fields[0], .counts = header.counts};
    if (!fields[1].empty()) row.refusal = slicing::Refusal{fields[1], fields[2], fields[3]};
    by_age.emplace(header.created_ns, std::move(row));
    bytes.remove_prefix(std::min(bytes.size(), row_bytes(header.field_bytes)));
  }
}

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
  for (const auto sum : {&Counts::launches, &Counts::thread_jobs, &Counts::block_jobs, &Counts::slices,
                         &Counts::suspensions, &Counts::total_ns, &Counts::untimed, &Counts::timed,
                         &Counts::overruns, &Counts::long_blocks, &Counts::event_ns, &Counts::graph_ns})
    this->*sum += other.*sum;
  for (const auto most : {&Counts::longest_ns, &Counts::overrun_state_bytes, &Counts::longest_launch_ns})
    this->*most = std::max(this->*most, other.*most);
}

std::string KernelStats::explanation() const {
  return refusal_ ? fmt::format("{}. To fix: {}", refusal_->reason, refusal_->cure) : "";
}

void KernelStats::count_launch(SlicingMethod method) {
  add_to(counts_->launches, 1);
  add_to(method == SlicingMethod::Threads ? counts_->thread_jobs : counts_->block_jobs, 1);
}

void KernelStats::count_long_block() { add_to(counts_->long_blocks, 1); }

void KernelStats::count_whole_launch() {
  add_to(counts_->launches, 1);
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
  if (time > kUnknownTime) add_to(counts_->timed, 1);
  raise_to(counts_->longest_ns, in_ns(time));
}

void KernelStats::count_chained_time(std::optional<Duration> time) {
  time ? add_to(counts_->event_ns, in_ns(*time)) : add_to(counts_->untimed, 1);
}

void KernelStats::count_graph_time(Duration time) { add_to(counts_->graph_ns, in_ns(time)); }

void KernelStats::on_slice(const slicing::SliceEnded& slice) {
  add_to(counts_->slices, slice.launches);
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
  log_error("{} stopped halfway, so its results are incomplete: {}", short_name(symbol_), cause.message);
  run_stats_.mark_failed();
}

void KernelStats::on_cancelled() {
  run_stats_.record({.symbol = symbol_});
  run_stats_.mark_failed();
}

void KernelStats::on_fault(int error, std::optional<Duration> launch_time, std::uint64_t later_suspects) {
  // A reset of the GPU may show as an unknown error.
  if (is_lasting_error(error) || error == kUnknownError) note_device_error(error);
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
  const std::string fields = join_fields({symbol, why.code, why.reason, why.cure});
  const std::size_t bytes = row_bytes(fields.size());
  if (!make_room(bytes)) {
    ++run_.stats_rows;
    return &unshared_.emplace_back();
  }
  auto* const header = new (room_.data())
      RowHeader{.created_ns = Duration(std::chrono::steady_clock::now().time_since_epoch()).count()};
  fields.copy(room_.data() + sizeof(RowHeader), fields.size());
  std::atomic_ref(header->field_bytes).store(fields.size());
  room_ = room_.subspan(bytes);
  ++run_.stats_rows;
  return &header->counts;
}

// Returns false if the folder is full or has gone. `longhaul run` then finds too few rows, and says so.
bool RunStats::make_room(std::size_t bytes) {
  if (room_.size() >= bytes) return true;
  if (folder_.empty() || !unshared_.empty()) return false;
  file_bytes_ = std::max(bytes, std::clamp(2 * file_bytes_, kFirstFileBytes, kLargestFileBytes));
  const auto mapping = platform::create_mapped_file(folder_, std::string(file_bytes_, '\0'));
  if (mapping) room_ = {static_cast<char*>(*mapping), file_bytes_};
  return mapping.has_value();
}

void RunStats::mark_failed() const { run_.failed = true; }

void RunStats::record(const Incident& incident) const {
  if (!platform::file_info(folder_)) return;
  const std::string time = incident.launch_time ? std::to_string(incident.launch_time->count()) : "";
  const auto written = platform::append_to_file(
      platform::join_path(folder_, kIncidentList),
      join_fields({incident.symbol, std::to_string(incident.error), incident.sliced ? "sliced" : "", time,
                   std::to_string(incident.later_suspects)}));
  if (!written) log_debug("{}", written.error().message);
}

std::string_view StatsRow::method() const {
  if (counts.thread_jobs > 0) return method_name(SlicingMethod::Threads);
  if (counts.block_jobs > 0) return method_name(SlicingMethod::Blocks);
  return refusal ? "" : "whole";
}

Result<StatsContents> read_stats(const std::string& folder) {
  const auto names = platform::list_folder(folder);
  if (!names) return tl::unexpected(names.error());
  StatsContents contents;
  std::multimap<std::int64_t, StatsRow> by_age;
  for (const std::string& name : *names) {
    const auto bytes = platform::read_file(platform::join_path(folder, name), kMaxRowBytes);
    if (!bytes) continue;
    if (name == kIncidentList) {
      contents.incidents = parse_incidents(*bytes);
    } else {
      parse_rows(*bytes, by_age);
    }
  }
  for (auto& entry : by_age) contents.rows.push_back(std::move(entry.second));
  return contents;
}

}  // namespace longhaul::run_folder
