// A *method* is a way to cut one launch into slices, and Slicer is the interface that each method implements.
// Jobs, the scheduler, progress and checkpoints know a method only through it. Each has a folder in slicers/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/duration.h"
#include "base/result.h"
#include "runtime/device/device_stream.h"
#include "slicing/survey.h"

namespace longhaul::runtime {

// The code that a job runs, as a checkpoint stores it. Only the method interprets `text` and `manifest`.
struct SlicerCode {
  std::string kernel;
  std::string text;
  std::string manifest;
};

// One thread at a time may use it, with the job's context current.
class Slicer {
 public:
  // poll() gives this time for a chained slice whose time is not known.
  static constexpr Duration kUntimed{1};

  // Says how the first slice is launched. A chained slice that times itself takes a few microseconds longer.
  enum class FirstSlice : std::uint8_t { Alone, Chained, ChainedAndTimed };

  struct Progress {
    enum class Kind : std::uint8_t {
      Running,
      Ended,
      Faulted,  // The kernel would have faulted natively too. The driver tells the program.
      Failed,   // The job cannot go on, for a reason that the program would not have met natively.
    };

    Kind kind = Kind::Running;

    // These describe a slice that has ended.
    Duration time{};  // The device measured it. It is zero if unknown.
    std::uint64_t suspensions = 0;
    // This is the larger of the state that the slice restored and that it saved.
    std::uint64_t state_bytes = 0;
    bool is_last = false;
    std::uint32_t launches = 1;

    // These describe a fault or a failure.
    Error cause;
    int error = 0;                     // This is the driver's error.
    std::uint64_t later_suspects = 0;  // The fault may belong to one of this many later launches instead.
  };

  virtual ~Slicer() = default;

  // Returns how much device memory the job needs for its saved state.
  virtual std::size_t state_bytes() const = 0;
  // Makes the job run fewer blocks at once, so that it needs less. Call this before begin(), and only if no
  // block can wait for another. Returns false if that cannot be done.
  virtual bool shrink() { return false; }
  virtual Duration longest_slice() const = 0;
  // Returns whether a first slice of this length may join a chain.
  virtual bool can_chain(Duration length) const = 0;

  // Resets the job to its beginning, on a stream that has reserved a workspace. It is called again if the
  // first slice was chained and skipped itself. `expected_time` is how long a chained first slice should
  // take.
  virtual void begin(DeviceStream& stream, FirstSlice first, Duration expected_time) = 0;
  // Launches the next slice, and returns how many blocks it has. It fails only if nothing was launched.
  virtual Result<std::uint32_t> launch_slice(Duration length) = 0;
  // Says how the latest slice is doing, without waiting. It reports the end of a slice only once.
  virtual Progress poll() = 0;
  // Reads the job's progress from device memory. No slice may be running.
  virtual Result<slicing::Survey> survey() = 0;

  // Returns whether the running slice has lasted for seconds, as one of the `blocks` method does if it spins.
  virtual bool is_stuck() const { return false; }
  // Launches all that is left of the job with no time limit, so that it ends as an unsliced kernel would.
  // Call this between two slices, or while is_stuck(). The slicer may be destroyed at once, and its workspace
  // released.
  virtual Result<void> launch_rest() = 0;
};

// The slicer of a job that checkpoints can save. Between two slices, code(), save() and the job's state in
// device memory are all that another process needs to carry the job on.
class SavableSlicer : public Slicer {
 public:
  // Makes the job keep its state in the state_bytes() bytes at `address`, and not in the workspace. Call this
  // before the first slice, which must not be chained.
  virtual void keep_state_at(CUdeviceptr address) = 0;
  virtual SlicerCode code() const = 0;
  virtual std::vector<std::uint64_t> save() const = 0;
  // Takes up what save() returned. Call this before the first slice. It returns false if the saved job was
  // laid out differently, as when the device held another number of blocks.
  virtual bool restore(std::span<const std::uint64_t> words) = 0;
};

// Lets checkpoints act between the slices of one job, whose slicer is a SavableSlicer.
class SliceHooks {
 public:
  virtual ~SliceHooks() = default;

  // If this fails, the slice is not launched.
  virtual Result<void> before_slice(Slicer& slicer) = 0;
  virtual void after_slice(bool is_last) = 0;
};

}  // namespace longhaul::runtime
