// A range's checkpoint, written by a thread of its own so that no worker or rank waits for the disk.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "ranges/saved_range.h"
#include "store/checkpoint_store.h"

namespace longhaul::ranges {

class Saver {
 public:
  Saver(store::CheckpointStore store, Fingerprint fingerprint, Index saved);
  ~Saver() { close(); }

  // Returns at once. It replaces a request that has not been started, and is dropped if it has nothing new.
  void save(const Ledger& ledger, std::vector<Witness> witnesses);
  // Waits for the last request.
  void close();

  // How many indices are safely on the disk.
  Index saved();
  std::vector<std::string> take_warnings();

 private:
  struct Snapshot {
    SavedRange range;
    Index done;
  };

  void run();

  store::CheckpointStore store_;
  Fingerprint fingerprint_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Snapshot> next_;
  Index saved_;
  bool closing_ = false;
  std::vector<std::string> warnings_;
  std::thread thread_;
};

}  // namespace longhaul::ranges
