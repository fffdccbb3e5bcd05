#include "checkpoint/saver.h"

#include <algorithm>
#include <new>

#include "base/log.h"
#include "base/text.h"
#include "platform/threads.h"
#include "run_folder/own_page.h"

namespace longhaul::checkpoint {
namespace {

constexpr std::uint64_t kRecordBytes = 4 << 20;

// Walks through a list of spans as if they were one contiguous range.
class SpanCursor {
 public:
  explicit SpanCursor(const std::vector<Span>& spans) : next_(spans.begin()), end_(spans.end()) {}

  // Calls `move(piece, offset)` for each contiguous piece of the next `bytes`, and stops if a call fails.
  template <class Move>
  CUresult advance(std::uint64_t bytes, const Move& move) {
    for (std::uint64_t done = 0; done < bytes;) {
      if (next_ == end_) return CUDA_ERROR_INVALID_VALUE;
      const Span piece = {next_->start + used_, std::min(next_->bytes - used_, bytes - done)};
      if (const CUresult result = move(piece, done); result != CUDA_SUCCESS) return result;
      done += piece.bytes;
      used_ += piece.bytes;
      if (used_ < next_->bytes) continue;
      ++next_;
      used_ = 0;
    }
    return CUDA_SUCCESS;
  }

 private:
  std::vector<Span>::const_iterator next_;
  std::vector<Span>::const_iterator end_;
  std::uint64_t used_ = 0;
};

Result<void> read_record(store::CheckpointReader& reader, std::string& record, std::uint64_t most_bytes) {
  const auto found = reader.next(record);
  if (!found) return fail("{}", found.error().message);
  if (*found && record.size() <= most_bytes) return {};
  return fail("{} is damaged: its records do not match its summary", quote(reader.path()));
}

}  // namespace

std::uint64_t total_bytes(const std::vector<Span>& spans) {
  std::uint64_t total = 0;
  for (const Span& span : spans) total += span.bytes;
  return total;
}

void Saver::begin(CUcontext context, Snapshot snapshot) {
  (void)wait();
  const driver::ContextScope scope(api_, context);
  const auto began = std::chrono::steady_clock::now();
  if (!snapshot.journal) return conclude(tl::unexpected(snapshot.journal.error()), snapshot.summary);
  const Result<std::uint64_t> in_place =
      enter_context(context).and_then([&] { return copy_aside(snapshot.memory); });
  if (!in_place) return conclude(tl::unexpected(in_place.error()), snapshot.summary);

  std::unique_lock lock(mutex_);
  needs_idle_device_ = *in_place > 0;
  busy_ = true;
  writer_ = platform::start_quiet_thread("longhaul-save", [=, this, snapshot = std::move(snapshot)] {
    const driver::ContextScope own_scope(api_, context);
    Result<void> saved;
    try {
      saved =
          store_.save([&](store::CheckpointWriter& writer) { return write(writer, snapshot, *in_place); });
    } catch (const std::bad_alloc&) {
      saved = fail("out of memory");
    }
    let_device_go_on();
    last_write_time_ = std::chrono::steady_clock::now() - began;
    conclude(saved, snapshot.summary);
  });
  changed_.wait(lock, [&] { return !needs_idle_device_; });
}

bool Saver::wait() {
  if (writer_.joinable()) writer_.join();
  return !failing_;
}

// The stream and the buffer are made before the writer starts, because on its thread these calls would wait
// for running slices.
Result<void> Saver::enter_context(CUcontext context) {
  context_ = context;
  CUresult result = stream_ ? CUDA_SUCCESS : runtime::create_nonblocking_stream(api_, stream_);
  if (result == CUDA_SUCCESS && !buffer_)
    result = buffer_.create(api_, api_.cuMemHostAlloc, kRecordBytes, 0U);
  return api_.check(result, "preparing to read device memory");
}

void Saver::leave_context() {
  (void)wait();
  if (!context_) return;
  const driver::ContextScope scope(api_, std::exchange(context_, nullptr));
  stream_.reset();
  buffer_.reset();
}

Result<std::uint64_t> Saver::copy_aside(std::vector<Span>& memory) {
  origins_ = memory;
  const std::uint64_t total = total_bytes(memory);
  std::size_t free = 0;
  std::size_t capacity = 0;
  api_.cuMemGetInfo_v2(&free, &capacity);
  // Half of the free memory is left, because the driver still needs room for local memory and code.
  spare_bytes_ = std::min<std::uint64_t>(total, free / 2);
  if (spare_bytes_ == 0 || spare_.create(api_, api_.cuMemAlloc_v2, spare_bytes_) != CUDA_SUCCESS) {
    spare_bytes_ = 0;
    return total;
  }
  std::vector<Span> moved;
  SpanCursor cursor(memory);
  cursor.advance(total - spare_bytes_, [&](Span piece, std::uint64_t /*offset*/) {
    moved.push_back(piece);
    return CUDA_SUCCESS;
  });
  moved.push_back({spare_.get(), spare_bytes_});
  CUresult result = cursor.advance(spare_bytes_, [&](Span piece, std::uint64_t offset) {
    return api_.cuMemcpyDtoDAsync_v2(spare_.get() + offset, piece.start, piece.bytes, nullptr);
  });
  if (result == CUDA_SUCCESS) result = api_.cuCtxSynchronize();
  memory = std::move(moved);
  return api_.check(result, "copying device memory").map([&] { return total - spare_bytes_; });
}

Result<void> Saver::write(store::CheckpointWriter& writer, const Snapshot& snapshot,
                          std::uint64_t bytes_in_place) {
  Result<void> done = writer.add(snapshot.summary.encode());
  for (std::size_t at = 0; done && at < snapshot.output.size(); at += kRecordBytes)
    done = writer.add(std::string_view(snapshot.output).substr(at, kRecordBytes));
  if (done) done = write_memory(writer, snapshot, bytes_in_place);
  return done && *snapshot.journal ? (*snapshot.journal)->flush() : done;
}

Result<void> Saver::write_memory(store::CheckpointWriter& writer, const Snapshot& snapshot,
                                 std::uint64_t bytes_in_place) {
  SpanCursor cursor(snapshot.memory);
  const std::uint64_t total = total_bytes(snapshot.memory);
  std::string seam;
  auto* const buffer = static_cast<char*>(buffer_.get());
  Result<void> done;
  for (std::uint64_t at = 0; done && at < total; at += kRecordBytes) {
    const std::uint64_t bytes = std::min(kRecordBytes, total - at);
    CUresult result = cursor.advance(bytes, [&](Span piece, std::uint64_t offset) {
      return api_.cuMemcpyDtoHAsync_v2(buffer + offset, piece.start, piece.bytes, stream_.get());
    });
    if (result == CUDA_SUCCESS) result = api_.cuStreamSynchronize(stream_.get());
    if (at + bytes >= bytes_in_place) let_device_go_on();
    done = api_.check(result, "reading device memory");
    if (done) done = check_pointers(snapshot.variables, {buffer, bytes}, at, seam);
    if (done) done = writer.add({buffer, bytes});
  }
  return done;
}

// A pointer may lie across two records, so `seam` carries the end of one to the next.
Result<void> Saver::check_pointers(const DriverVariables& variables, std::string_view record,
                                   std::uint64_t offset, std::string& seam) {
  constexpr std::size_t kOverlap = sizeof(CUdeviceptr) - 1;
  const auto addresses_from = [this](std::uint64_t start) {
    return [this, start](std::uint64_t at) -> CUdeviceptr {
      at += start;
      for (const Span& origin : origins_) {
        if (at < origin.bytes) return origin.start + at;
        at -= origin.bytes;
      }
      return 0;
    };
  };
  const std::uint64_t seam_start = offset - seam.size();
  const auto* target =
      variables.find_pointer_in(seam.append(record.substr(0, kOverlap)), addresses_from(seam_start));
  if (!target) target = variables.find_pointer_in(record, addresses_from(offset));
  seam = record.substr(record.size() - std::min(record.size(), kOverlap));
  if (!target) return {};
  uncovered_ = describe_pointer_to(*target);
  return fail("{}", uncovered_);
}

void Saver::let_device_go_on() {
  const std::lock_guard lock(mutex_);
  needs_idle_device_ = false;
  changed_.notify_all();
}

void Saver::conclude(const Result<void>& saved, const Summary& summary) {
  if (saved) log_debug("checkpoint: saved work {}", summary.work);
  if (saved) run_folder::own_run_page().last_save = std::chrono::steady_clock::now();
  if (!saved && !failing_ && uncovered_.empty())
    log_warning("no checkpoint was saved: {}. longhaul will try again", saved.error().message);
  if (saved && failing_) log_note("checkpoints are being saved again");
  failing_ = !saved;
  if (saved) has_saved_ = true;
  spare_.reset();
  busy_ = false;
}

Result<std::string> read_text(store::CheckpointReader& reader, std::uint64_t bytes) {
  std::string text;
  for (std::string record; text.size() < bytes; text += record) {
    if (auto read = read_record(reader, record, bytes - text.size()); !read)
      return tl::unexpected(read.error());
  }
  return text;
}

Result<void> read_memory(const driver::Driver& api, store::CheckpointReader& reader,
                         const std::vector<Span>& memory) {
  SpanCursor cursor(memory);
  std::string record;
  for (std::uint64_t left = total_bytes(memory); left > 0; left -= record.size()) {
    if (auto read = read_record(reader, record, left); !read) return read;
    const CUresult result = cursor.advance(record.size(), [&](Span piece, std::uint64_t offset) {
      return api.cuMemcpyHtoD_v2(piece.start, record.data() + offset, piece.bytes);
    });
    if (result != CUDA_SUCCESS) return api.check(result, "writing device memory");
  }
  return api.check(api.cuCtxSynchronize(), "writing device memory");
}

}  // namespace longhaul::checkpoint
