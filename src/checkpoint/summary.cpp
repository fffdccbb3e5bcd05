#include "checkpoint/summary.h"

#include <chrono>

#include "base/demangle.h"
#include "base/text.h"
#include "checkpoint/journal/wire.h"
#include "run_folder/status_page.h"

namespace longhaul::checkpoint {
namespace {

constexpr std::uint64_t kSummaryVersion = 2;

template <class Self, class Visit>
void visit_fields(Self& all, std::uint64_t version, Visit visit) {
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  each(all.finished, all.command, all.saved_at, all.elapsed, all.device, all.steps, all.digest.high,
       all.digest.low, all.launches, all.work, all.journal_bytes, all.memory_bytes);
  auto& job = all.job;
  each(job.kernel, job.ptx, job.manifest, job.compiler, job.windows, job.plan, job.elapsed, job.done,
       job.output_bytes);
  if (version < 2) return;
  each(all.rules, all.journal_checksum.high, all.journal_checksum.low, all.variables, all.process_key,
       all.early_reads, all.late_reads, all.environment_bytes, all.is_known_to_repeat);
}

struct FieldWriter {
  void operator()(std::uint64_t number) const { put_number(bytes, number); }
  void operator()(Rules rules) const { put_number(bytes, static_cast<std::uint64_t>(rules)); }
  void operator()(Duration time) const { put_number(bytes, static_cast<std::uint64_t>(time.count())); }
  void operator()(const std::string& text) const { put_text(bytes, text); }
  void operator()(const std::vector<std::uint64_t>& numbers) const {
    put_number(bytes, numbers.size());
    for (const std::uint64_t number : numbers) put_number(bytes, number);
  }

  std::string& bytes;
};

struct FieldReader {
  void operator()(bool& flag) const { flag = wire.number() != 0; }
  void operator()(std::uint64_t& number) const { number = wire.number(); }
  void operator()(Rules& rules) const { rules = static_cast<Rules>(wire.number()); }
  void operator()(Duration& time) const { time = Duration(wire.number()); }
  void operator()(std::string& text) const { text = wire.text(); }
  void operator()(std::vector<std::uint64_t>& numbers) const {
    for (std::uint64_t left = wire.number(); left > 0 && !wire.failed(); --left)
      numbers.push_back(wire.number());
  }

  WireReader& wire;
};

}  // namespace

std::string Summary::encode() const {
  std::string bytes;
  put_number(bytes, kSummaryVersion);
  visit_fields(*this, kSummaryVersion, FieldWriter{bytes});
  return bytes;
}

Result<Summary> Summary::read(store::CheckpointReader& reader) {
  std::string record;
  if (const auto found = reader.next(record); !found) return fail("{}", found.error().message);
  WireReader wire(record);
  const std::uint64_t version = wire.number();
  if (version > kSummaryVersion)
    return fail("{} has format version {}, and needs a later longhaul", quote(reader.path()), version);
  Summary summary = {.rules = Rules::SameProgram, .holds_journal = version < 2};
  visit_fields(summary, version, FieldReader{wire});
  if (wire.failed()) return fail("{} is damaged: its summary is cut short", quote(reader.path()));
  return summary;
}

std::string Summary::describe_progress() const {
  std::string place = fmt::format("past launch {}", launches);
  if (!job.kernel.empty()) {
    const double fraction = static_cast<double>(job.done) / SavedJob::kWhole;
    place = fmt::format("{} {}, launch {}",
                        job.done ? run_folder::format_percentage(fraction) + " through" : "in",
                        short_name(job.kernel), launches);
  }
  return fmt::format("{}, after {}", place, format_duration(elapsed));
}

std::uint64_t seconds_since_1970() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(std::chrono::duration_cast<std::chrono::seconds>(now).count());
}

}  // namespace longhaul::checkpoint
