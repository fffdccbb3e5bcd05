// Limits how many of a stream's unsliced launches are in a driver that batches them (device/batching.h).
//
// Launches are counted in *windows*, and an event marks the end of each. The driver gets two windows at a
// time, so that the device has work while the host learns that the older one has ended.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "run_folder/settings.h"
#include "runtime/device/event_pool.h"
#include "runtime/device/stream.h"

namespace longhaul::runtime {

// Any thread may use it.
class QueueBound {
 public:
  // A window holds this many launches that are expected to be brief, or two others.
  static constexpr int kWindow = 32;
  // A window that takes longer than this may be waiting for the very work that is held, so the limit is
  // lifted until it ends. Two launches that the default watchdog allows take less time.
  static constexpr Duration kPatience = std::chrono::seconds(5);

  // Returns null on a system where no device batches launches.
  static std::unique_ptr<QueueBound> if_needed(const driver::Driver& api,
                                               const run_folder::Settings& settings, Clock clock);

  QueueBound(const driver::Driver& api, run_folder::Settings settings, Clock clock)
      : api_(api), settings_(std::move(settings)), clock_(clock), events_(api) {}

  // For these two, no other thread may be adding work to the stream, and the stream must not be capturing.
  // Neither waits.
  bool has_room(const Stream& stream);
  void after_launch(const Stream& stream, bool is_brief);

  void forget(CUcontext context);

 private:
  // The windows of one stream.
  struct Backlog {
    bool batches = false;
    int filled = 0;                  // This says how full the open window is, in brief launches.
    std::vector<OwnedEvent> closed;  // These events end the full windows, oldest first.
    std::optional<TimePoint> full_since;
  };

  Backlog& backlog_of(const Stream& stream);
  void drop_ended(CUcontext context, Backlog& backlog);
  CUevent close_window(CUcontext context, Backlog& backlog);

  const driver::Driver& api_;
  run_folder::Settings settings_;
  Clock clock_;
  EventPool events_;

  std::mutex mutex_;
  std::map<std::tuple<CUcontext, CUstream, std::uint64_t>, Backlog> backlogs_;
};

}  // namespace longhaul::runtime
