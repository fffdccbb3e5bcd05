// What `longhaul run` does while the program runs: it shows progress on stderr, and enforces a stop.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "control/footer.h"
#include "control/runs.h"
#include "platform/process.h"

namespace longhaul::control {

struct ProgressOptions {
  // Auto is a line that is redrawn on a terminal, and Plain elsewhere.
  enum class Style : std::uint8_t { Auto, Plain, Json, None };

  Style style = Style::Auto;
  std::optional<Duration> heartbeat;  // Between plain or JSON lines.
  std::optional<Duration> timeout;    // To warn of a kernel that it cannot cancel.
  std::optional<Duration> time_limit;
};

class Monitor : public platform::ChildMonitor {
 public:
  Monitor(const Run& run, ProgressOptions options);

  Duration update_progress() override;
  void on_interrupt(const std::function<bool(int)>& reached) override;
  void on_stop() override { footer_.hide(); }
  bool ends_program() override;

 private:
  void follow_progress(TimePoint now);
  bool shows_whole_run(TimePoint now) const;
  void draw(const std::vector<LongKernel>& kernels);
  void beat(const std::vector<LongKernel>& kernels);
  void warn_of_timeouts(const std::vector<LongKernel>& kernels);

  const Run& run_;
  ProgressOptions options_;
  bool on_terminal_;
  Duration heartbeat_;
  Footer footer_;
  std::optional<std::chrono::steady_clock::time_point> next_beat_;
  std::set<std::string> warned_;
  RunProgress progress_;
  TimePoint next_reading_;
  TimePoint last_launch_;             // The count of launches was last seen to grow at this time.
  std::optional<TimePoint> stopped_;  // RunPage::stop was first seen at this time.
  bool has_ended_program_ = false;
};

}  // namespace longhaul::control
