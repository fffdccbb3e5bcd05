// Writes a checkpoint from the device to the store, and reads one back. To save, it first copies as much
// memory as fits to a spare allocation on the device, so that the program can go on while another thread
// writes the copy.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "checkpoint/device/driver_variables.h"
#include "checkpoint/device/heap.h"
#include "checkpoint/summary.h"
#include "runtime/device/owned.h"
#include "store/checkpoint_store.h"

namespace longhaul::checkpoint {

struct Snapshot {
  Summary summary;
  // This is the journal's file if it must be flushed, or else what has kept the snapshot from being whole.
  Result<std::shared_ptr<const platform::GrowingFile>> journal;
  std::string output;  // The suspended job has printed this.
  std::vector<Span> memory;
  DriverVariables variables;  // No memory may point to one of these.
};

std::uint64_t total_bytes(const std::vector<Span>& spans);

// Only one thread at a time may call a Saver.
class Saver {
 public:
  Saver(const driver::Driver& api, store::CheckpointStore store) : api_(api), store_(std::move(store)) {}
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  ~Saver() { (void)wait(); }

  // Starts to save. The device must be idle, and may be used again once this returns. A failure prints a
  // warning.
  void begin(CUcontext context, Snapshot snapshot);
  bool is_busy() const { return busy_; }
  // Waits for the write to end. Returns false if the latest checkpoint could not be saved.
  bool wait();
  // These two wait for nothing. The second names what the saved memory held that is not covered, if anything.
  bool has_saved() const { return has_saved_; }
  std::string_view uncovered() const { return busy_ ? std::string_view() : uncovered_; }
  // Waits for the write, and frees the saver's stream and buffer. Call this before their context is
  // destroyed.
  void leave_context();
  // Returns how long the latest write took. Returns nothing during a write, whose thread sets the value.
  std::optional<Duration> last_write_time() const { return busy_ ? std::nullopt : last_write_time_; }
  // Returns the size of the spare allocation, which exists only while the saver is busy.
  std::uint64_t borrowed_bytes() const { return busy_ ? spare_bytes_ : 0; }

 private:
  Result<void> enter_context(CUcontext context);
  // Copies as much of the end of `memory` as fits to the spare allocation, and makes `memory` refer to the
  // copy. Returns how many bytes did not fit, and must be read in place.
  Result<std::uint64_t> copy_aside(std::vector<Span>& memory);
  Result<void> write(store::CheckpointWriter& writer, const Snapshot& snapshot, std::uint64_t bytes_in_place);
  Result<void> write_memory(store::CheckpointWriter& writer, const Snapshot& snapshot,
                            std::uint64_t bytes_in_place);
  Result<void> check_pointers(const DriverVariables& variables, std::string_view record, std::uint64_t offset,
                              std::string& seam);
  void let_device_go_on();
  void conclude(const Result<void>& saved, const Summary& summary);

  const driver::Driver& api_;
  store::CheckpointStore store_;
  std::thread writer_;
  CUcontext context_ = nullptr;
  runtime::PinnedMemory buffer_;  // It has room for one record.
  runtime::OwnedStream stream_;
  runtime::DeviceMemory spare_;
  std::uint64_t spare_bytes_ = 0;
  std::vector<Span> origins_;  // The memory that is being saved lay here before it was copied aside.
  std::optional<Duration> last_write_time_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> has_saved_ = false;
  bool failing_ = false;
  std::string uncovered_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool needs_idle_device_ = false;
};

// These read the parts that follow the summary, in the order of summary.h. read_memory() needs a current
// context.
Result<std::string> read_text(store::CheckpointReader& reader, std::uint64_t bytes);
Result<void> read_memory(const driver::Driver& api, store::CheckpointReader& reader,
                         const std::vector<Span>& memory);

}  // namespace longhaul::checkpoint
