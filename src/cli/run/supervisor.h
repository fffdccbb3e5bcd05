// Watches a program under --checkpoint from outside, and turns signals into requests to save.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "base/clock.h"
#include "checkpoint/channel.h"
#include "control/runs.h"
#include "platform/process.h"

namespace longhaul::cli {

class Supervisor : public platform::ChildMonitor {
 public:
  // `deadline` is that of --stop-after. From here on, no signal of the channel but SIGINT ends this process.
  Supervisor(checkpoint::CheckpointChannel& channel, std::optional<TimePoint> deadline,
             const control::Run& run, platform::ChildMonitor& monitor);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() override;

  Duration update_progress() override;
  bool takes(int signal) override;
  bool ends_program() override;
  void on_interrupt(const std::function<bool(int)>& reached) override { monitor_.on_interrupt(reached); }
  void on_stop() override { monitor_.on_stop(); }

  // Call this when the command has ended. If that was a script, the program in it may still be running, and
  // is given the time to save and stop.
  void wait_for_save();

 private:
  bool may_save() const;

  checkpoint::CheckpointChannel& channel_;
  std::optional<TimePoint> deadline_;
  const control::Run& run_;
  platform::ChildMonitor& monitor_;
  TimePoint next_update_;
  std::optional<TimePoint> first_signal_;
  bool had_signal_ = false;
  bool is_impatient_ = false;
};

}  // namespace longhaul::cli
