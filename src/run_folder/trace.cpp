#include "run_folder/trace.h"

#include <cstdlib>
#include <cstring>

#include "base/log.h"
#include "platform/file.h"
#include "platform/mapped_file.h"
#include "platform/paths.h"
#include "platform/process.h"
#include "run_folder/fields.h"

namespace longhaul::run_folder {
namespace {

constexpr const char* kTraceNames = "names.list";
constexpr std::size_t kSlicesInTraceFile = 2048;
constexpr std::uint64_t kMaxTraceFileBytes = 256 << 20;

}  // namespace

TraceWriter::TraceWriter(std::string folder, RunPage& run)
    : folder_(std::move(folder)), run_(run), process_(platform::own_process_id()) {}

void TraceWriter::add(const std::string& symbol, TracedSlice slice) {
  if (run_.traced_slices++ >= kMostTracedSlices) return;
  const std::lock_guard lock(mutex_);
  if (failed_) return;
  const auto appended = append(symbol, slice);
  failed_ = !appended;
  if (failed_) log_warning("the trace ends here: {}", appended.error().message);
}

TimePoint TraceWriter::place_in_chain(TimePoint queued, TimePoint latest, Duration time) {
  const std::lock_guard lock(mutex_);
  const TimePoint start = std::min(std::max(queued, chain_end_), latest);
  chain_end_ = start + time;
  return start;
}

Result<void> TraceWriter::append(const std::string& symbol, TracedSlice& slice) {
  std::uint64_t& name = names_[&symbol];
  if (name == 0) {
    name = ++run_.last_id;
    auto named = platform::append_to_file(platform::join_path(folder_, kTraceNames),
                                          join_fields({std::to_string(name), symbol}));
    if (!named) return named;
  }
  if (room_.empty()) {
    const auto mapping =
        platform::create_mapped_file(folder_, std::string(kSlicesInTraceFile * sizeof slice, '\0'));
    if (!mapping) return tl::unexpected(mapping.error());
    room_ = {static_cast<TracedSlice*>(*mapping), kSlicesInTraceFile};
  }
  slice.name = name;
  slice.process = process_;
  room_.front() = slice;
  room_ = room_.subspan(1);
  return {};
}

Result<TraceContents> read_trace(const std::string& folder) {
  const auto files = platform::list_folder(folder);
  if (!files) return tl::unexpected(files.error());
  TraceContents contents;
  for (const std::string& file : *files) {
    const auto bytes = platform::read_file(platform::join_path(folder, file), kMaxTraceFileBytes);
    if (!bytes) return tl::unexpected(bytes.error());
    if (file == kTraceNames) {
      const auto fields = split_fields(*bytes);
      for (std::size_t i = 0; i + 1 < fields.size(); i += 2)
        contents.symbols[std::strtoull(fields[i].c_str(), nullptr, 10)] = fields[i + 1];
      continue;
    }
    TracedSlice slice;
    for (std::size_t at = 0; at + sizeof slice <= bytes->size(); at += sizeof slice) {
      std::memcpy(&slice, bytes->data() + at, sizeof slice);
      if (slice.outcome != TracedSlice::Outcome::None) contents.slices.push_back(slice);
    }
  }
  return contents;
}

}  // namespace longhaul::run_folder
