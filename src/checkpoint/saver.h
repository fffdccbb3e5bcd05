// Moves a checkpoint between the device and the store. Memory is first copied within the device, as far as
// there is room, so that the program goes on while another thread writes it out.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "checkpoint/heap.h"
#include "checkpoint/journal.h"
#include "checkpoint/summary.h"
#include "store/checkpoint_store.h"

namespace longhaul::checkpoint {

struct Snapshot {
  Summary summary;
  Journal::Pieces texts;  // The journal, then the job's output.
  std::vector<Span> memory;
};

std::uint64_t total_bytes(const std::vector<Span>& spans);

// One thread at a time may use it.
class Saver {
 public:
  Saver(const driver::Driver& api, store::CheckpointStore store) : api_(api), store_(std::move(store)) {}
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  ~Saver() { (void)wait(); }

  // The device must be idle, and may go on once this returns. A failure earns a warning.
  void begin(CUcontext context, Snapshot snapshot);
  bool is_busy() const { return busy_; }
  // Whether the latest was saved. True if none was begun.
  bool wait();
  // Waits, and frees what it keeps in the context, which may be about to go.
  void leave_context();
  // While it is not busy.
  std::optional<Duration> last_write_time() const { return last_write_time_; }
  // Device memory that it holds while it is busy.
  std::uint64_t borrowed_bytes() const { return busy_ ? spare_.bytes : 0; }

 private:
  Result<void> enter_context(CUcontext context);
  // Moves the end of `memory` to a spare allocation, and returns how many bytes are left before it.
  Result<std::uint64_t> copy_aside(std::vector<Span>& memory);
  Result<void> write(store::CheckpointWriter& writer, const Snapshot& snapshot, std::uint64_t bytes_in_place);
  Result<void> write_memory(store::CheckpointWriter& writer, const std::vector<Span>& memory,
                            std::uint64_t bytes_in_place);
  void let_device_go_on();
  void conclude(const Result<void>& saved, const Summary& summary);

  const driver::Driver& api_;
  store::CheckpointStore store_;
  std::thread writer_;
  CUcontext context_ = nullptr;
  char* buffer_ = nullptr;  // Pinned, for one record.
  CUstream stream_ = nullptr;
  Span spare_;
  std::optional<Duration> last_write_time_;
  std::atomic<bool> busy_ = false;
  bool failing_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool needs_idle_device_ = false;
};

// These read the parts that follow the summary, in order. The context must be current for the second.
Result<std::string> read_text(store::CheckpointReader& reader, std::uint64_t bytes);
Result<void> read_memory(const driver::Driver& api, store::CheckpointReader& reader,
                         const std::vector<Span>& memory);

}  // namespace longhaul::checkpoint
