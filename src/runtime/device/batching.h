// Under WDDM, on Windows and WSL2, the driver may gather launches into one batch, which the watchdog times as
// a whole. Two measures keep short launches short there:
//
// - Each launch is flushed with cuStreamQuery, which never blocks.
// - No document promises that a query flushes, so a stream also has only a few launches in the driver at a
//   time. The rest are held in the scheduler, like work behind a job.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "run_folder/settings.h"
#include "runtime/device/stream.h"
#include "runtime/jobs/job.h"

namespace longhaul::runtime {

// "on", "off", or "auto" as when it is unset.
constexpr const char* kBatchingVariable = "LONGHAUL_BATCHING";

// The most launches that last up to a slice each, in one chain or in one piece of a graph.
constexpr std::uint64_t kMostSlicesTogether = 4;

// Whether launches in the current context need these measures.
bool batches_launches(const driver::Driver& api, const Settings& settings);

// For launches that pass through. A stream's are counted in windows, of which the driver gets two at a time,
// so that the device has work while the host learns that the older has ended. Any thread may use it.
class QueueBound {
 public:
  // A window holds this many launches that are expected to be brief, or two others.
  static constexpr int kWindow = 32;
  // A window that takes longer may be waiting for the very work that is held, so the bound lapses until it
  // has ended. Two launches that the default watchdog allows take less.
  static constexpr Duration kPatience = std::chrono::seconds(5);

  // Null where no device batches launches.
  static std::unique_ptr<QueueBound> if_needed(const driver::Driver& api, const Settings& settings,
                                               Clock clock);

  QueueBound(const driver::Driver& api, Settings settings, Clock clock)
      : api_(api), settings_(std::move(settings)), clock_(clock) {}

  // For these the caller has the stream's turn, and the stream is not capturing. Neither waits.
  bool has_room(const Stream& stream);
  void after_launch(const Stream& stream, bool is_brief);

  void forget(CUcontext context);

 private:
  struct Backlog {
    bool batches = false;
    int filled = 0;               // Of the open window.
    std::vector<CUevent> closed;  // The ends of full windows, oldest first.
    std::optional<TimePoint> full_since;
  };

  Backlog& backlog_of(const Stream& stream);
  void drop_ended(CUcontext context, Backlog& backlog);

  const driver::Driver& api_;
  Settings settings_;
  Clock clock_;

  std::mutex mutex_;
  std::map<std::tuple<CUcontext, CUstream, std::uint64_t>, Backlog> backlogs_;
  std::map<CUcontext, std::vector<CUevent>> spare_;
};

}  // namespace longhaul::runtime
