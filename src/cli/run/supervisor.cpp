#include "cli/run/supervisor.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "platform/restart.h"

namespace longhaul::cli {
namespace {

using checkpoint::Phase;

constexpr Duration kSupervisionPeriod = std::chrono::milliseconds(20);
// `timeout` sends its signal twice.
constexpr Duration kSecondInterrupt = std::chrono::seconds(1);

// A signal to stop came while no command was running.
std::atomic<bool> was_signalled_between_commands;

bool is_under_way(Phase phase) { return phase == Phase::Replaying || phase == Phase::Recording; }

}  // namespace

Supervisor::Supervisor(checkpoint::CheckpointChannel& channel, std::optional<TimePoint> deadline,
                       const control::Run& run, platform::ChildMonitor& monitor)
    : channel_(channel), deadline_(deadline), run_(run), monitor_(monitor) {
  channel_.owner_lives.prepare();
  channel_.another_lives.prepare();
  channel_.supervisor_lives.prepare();
  channel_.supervisor_lives.lock();
  // A logout sends several signals, and the program cannot finish its save once this process has died.
  for (const int signal : channel_.signals) {
    if (signal != 0 && !platform::is_interrupt(signal))
      platform::catch_stop_signal(signal, was_signalled_between_commands);
  }
}

Supervisor::~Supervisor() { channel_.supervisor_lives.unlock(); }

Duration Supervisor::update_progress() {
  const TimePoint now = std::chrono::steady_clock::now();
  if (deadline_ && now >= *deadline_) channel_.time_is_up = true;
  if (was_signalled_between_commands) channel_.signalled = true;
  // A paused job comes to no gap between slices.
  if (channel_.signalled || (channel_.time_is_up && is_under_way(channel_.phase))) run_.page().paused = false;
  if (now >= next_update_ || std::exchange(had_signal_, false))
    next_update_ = now + monitor_.update_progress();
  return std::min<Duration>(next_update_ - now, kSupervisionPeriod);
}

bool Supervisor::takes(int signal) {
  had_signal_ = true;
  if (std::ranges::count(channel_.signals, signal) == 0) return false;
  const Phase phase = channel_.phase;
  if (signal == channel_.save_on) channel_.signalled = true;
  if (phase == Phase::Uncovered || phase == Phase::Ended) return signal == channel_.save_on;
  // Until the program uses the device, it is not known whether it ignores SIGHUP, and there is nothing to
  // save.
  if (platform::is_hangup(signal) && signal != channel_.save_on &&
      (phase == Phase::Unclaimed || channel_.ignores_hangup)) {
    return false;
  }
  const TimePoint now = std::chrono::steady_clock::now();
  if (!first_signal_) first_signal_ = now;
  is_impatient_ |= platform::is_interrupt(signal) && now - *first_signal_ > kSecondInterrupt;
  channel_.signalled = true;
  return true;
}

// A script around the program must not go on to its next command.
bool Supervisor::ends_program() {
  // The program sets its last phase before it dies, so the phase must be read second.
  const bool is_saving = may_save();
  const Phase phase = channel_.phase;
  if (channel_.is_asked_to_stop() && channel_.is_uncovered()) channel_.is_killed_uncovered = true;
  return is_impatient_ || monitor_.ends_program() || phase == Phase::Stopped || phase == Phase::Failed ||
         channel_.is_killed_uncovered || (channel_.signalled && phase != Phase::Ended && !is_saving);
}

void Supervisor::wait_for_save() {
  while (!is_impatient_ && may_save()) {
    channel_.signalled = true;
    run_.page().paused = false;
    std::this_thread::sleep_for(kSupervisionPeriod);
  }
}

bool Supervisor::may_save() const { return is_under_way(channel_.phase) && channel_.owner_lives.is_held(); }

}  // namespace longhaul::cli
