// Finds out early whether a restart would work. Once the program has saved its first checkpoint, a confined
// copy of it (platform/confined_process.h) replays that checkpoint in the background, and ends where a
// restart would restore. The copy launches no kernel, and what it writes goes nowhere.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/clock.h"
#include "checkpoint/channel.h"
#include "platform/confined_process.h"
#include "platform/process.h"
#include "platform/shared_file.h"
#include "platform/temporary_folder.h"

namespace longhaul::cli {

// Makes the file of a channel with these contents, at `path` if it can, and tells the command of it. This
// pads the command's environment, so nothing may be added to that afterwards.
Result<platform::SharedFile> share_channel(const checkpoint::CheckpointChannel& contents,
                                           const std::string& path, platform::Command& command);

// Passes every call on to `monitor`, and meanwhile holds the rehearsal when the program asks for it. It sets
// the channel's `repetition`, and tells the user.
class Rehearsal : public platform::ChildMonitor {
 public:
  // The rehearsal's files go into `folder`.
  Rehearsal(checkpoint::CheckpointChannel& channel, platform::Command command, std::string folder,
            platform::ChildMonitor& monitor);
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal() override { end(); }

  Duration update_progress() override;
  void on_interrupt(const std::function<bool(int)>& reached) override { monitor_.on_interrupt(reached); }
  void on_stop() override { monitor_.on_stop(); }
  bool ends_program() override { return monitor_.ends_program(); }

 private:
  void advance();
  Result<void> start();
  void judge();
  void note_no_answer(std::string_view cause) const;
  void end();

  checkpoint::CheckpointChannel& channel_;
  platform::Command command_;
  std::string folder_;
  platform::ChildMonitor& monitor_;
  TimePoint began_ = steady_now();
  bool has_begun_ = false;

  // These are set while the copy runs.
  std::optional<platform::TemporaryFolder> scratch_;
  std::optional<platform::SharedFile> file_;
  checkpoint::CheckpointChannel* of_copy_ = nullptr;
  std::optional<platform::ConfinedProcess> copy_;
  TimePoint deadline_;
};

}  // namespace longhaul::cli
