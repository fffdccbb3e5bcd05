// Hashes what one process gets from the device, at the calls by which the program itself waits for it. It
// adds no work to the program's streams but the clearing of new memory, so it adds no way to hang.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>

#include "check/hooks/kernel_log.h"
#include "check/hooks/shared_memory.h"
#include "runtime/kernels/original_kernel.h"

namespace longhaul::check::hooks {

// Where a copy puts its bytes.
struct Destination {
  CUdeviceptr start = 0;
  std::size_t width = 0;  // In bytes.
  std::size_t rows = 1;
  std::size_t layers = 1;
  std::size_t pitch = 0;
  std::size_t layer_pitch = 0;

  std::size_t bytes() const { return width * rows * layers; }
  bool operator==(const Destination&) const = default;
};

struct HostCopy {
  Destination to;
  bool is_pinned = false;
  KernelList kernels;

  // A later copy to the same place hides an earlier one from the host.
  bool operator==(const HostCopy& other) const { return to == other.to; }
};

// Any thread may use it. Each `on_` call reports something that the driver has accepted.
class Recorder {
 public:
  // Never destroyed, and made anew in the child of a fork.
  static Recorder& instance();

  Journal& journal() { return journal_; }
  // The number that the next work gets, for Wait::began.
  std::uint64_t next_number() const { return next_number_; }
  // Whether a kernel has been launched since the host last waited for a whole context.
  bool may_be_busy() const { return last_launch_ >= last_idle_; }

  // Counts the launch of a kernel or a graph. Returns false if it must be refused, to keep it from the
  // watchdog.
  bool admits_launch();
  void on_launch(const runtime::Launch& launch, const runtime::Stream& stream);
  void on_error(CUresult error);

  void on_allocation(CUdeviceptr start, std::size_t bytes, std::optional<SharedMemory::Use> use);
  void on_mapping(CUdeviceptr address);
  // Whether releasing the allocation may lose results that the host has not been seen to wait for.
  bool holds_unread(CUdeviceptr start);
  void before_release(CUdeviceptr start);
  // Call this before a context or the process ends.
  void read_overdue();

  // The copy has ended.
  void on_copied(const Destination& to, const runtime::Stream& stream);
  void on_copy_queued(const Destination& to, bool is_pinned, const runtime::Stream& stream);
  void on_copy_to_managed(CUdeviceptr to, const runtime::Stream& stream);

  void on_waited(const Wait& wait);
  void on_record(CUevent event, const Wait& before);
  void on_stream_wait(const runtime::Stream& stream, CUevent event);
  void on_stream_destroyed(CUstream handle);
  // Returns what a callback in the stream must call first, to hash the copies that have ended by then.
  std::function<void()> hand_to_callback(const Wait& before);

  // Hashes the device's printf, and passes it on to stdout.
  void collect_printed();

 private:
  class Change;

  Recorder();
  void note_activity(const runtime::Stream& stream);
  void introduce(const runtime::OriginalKernel& kernel);
  void add_managed_variables(const runtime::OriginalKernel& kernel);
  void hash(const HostCopy& copy);

  Journal journal_;
  Allocations allocations_;
  const std::optional<std::uint64_t> launch_limit_;
  const bool is_sliced_;
  const bool sees_printf_;
  std::atomic<std::uint64_t> next_number_ = 1;
  std::atomic<std::uint64_t> last_launch_ = 0;
  std::atomic<std::uint64_t> last_idle_ = 1;
  std::once_flag exit_handler_;
  std::mutex printing_;

  // This is held while a result is hashed, so that no other thread returns from its own wait and changes the
  // bytes. A callback never takes it, since its holder may be in a driver call that waits for callbacks.
  std::mutex mutex_;
  KernelLog kernels_;
  SharedMemory shared_;
  Outstanding<HostCopy> copies_;
  std::set<CUresult> errors_;
  std::optional<std::tuple<std::uint64_t, CUcontext, CUstream>> first_activity_;
  bool has_lost_results_ = false;
};

}  // namespace longhaul::check::hooks
