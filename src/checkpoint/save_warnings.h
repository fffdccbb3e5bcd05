// Warns, once each, of two problems that show only over several checkpoints: a journal that is growing
// towards its cap, and a disk that is too slow for the interval.
#pragma once

#include <cstdint>

#include "base/duration.h"
#include "checkpoint/channel.h"
#include "checkpoint/journal/journal.h"

namespace longhaul::checkpoint {

class SaveWarnings {
 public:
  explicit SaveWarnings(const CheckpointChannel& channel) : channel_(channel) {}

  // Call these two at each checkpoint.
  void check_journal_growth(const Journal& journal, Duration since_last_save);
  void check_write_time(Duration write_time);

  // Call this after a restore, so that the loaded journal does not count as growth.
  void on_restore(const Journal& journal) { last_journal_bytes_ = journal.bytes(); }

 private:
  const CheckpointChannel& channel_;
  std::uint64_t last_journal_bytes_ = 0;
  int saves_with_growth_ = 0;
  bool warned_of_journal_ = false;
  bool warned_of_disk_ = false;
};

}  // namespace longhaul::checkpoint
