// Records what the host got from the device, so that a replay can answer the same calls without making them.
// It also keeps a running hash, the *digest*, of what the host sent. Most steps (see step.h) get no entry, so
// a loop of launches hardly grows the journal.
//
// An entry holds the number of steps since the last entry, 28 bits of the digest, the call's result, and its
// answer.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "checkpoint/journal/wire.h"

namespace longhaul::checkpoint {

class Journal {
 public:
  // A piece never changes, so another thread may write it out.
  using Pieces = std::vector<std::shared_ptr<const std::string>>;

  struct Recalled {
    bool matches = true;  // This is false if the digest differs. An earlier step may be the cause.
    int result = 0;
    std::string_view answer;
  };

  // Loads a checkpoint's journal. Call this before the first step. Then use recall() up to the checkpoint's
  // last step, and record() after it.
  void load(std::string bytes);

  // Begins a step. `sent` holds everything that distinguishes this call from another.
  void advance(std::string_view sent);
  // One of these two ends the step.
  void record(int result, std::string answer);
  Recalled recall();

  std::uint64_t steps() const { return steps_; }
  const ContentHash& digest() const { return digest_; }
  // Returns the last step that has an entry. In a replay, every step up to that one is known to match.
  std::uint64_t last_entry() const { return last_entry_; }

  // Returns true during the early steps, which all get an entry.
  bool is_young() const;
  std::uint64_t bytes() const { return sealed_bytes_ + tail_.size(); }
  // Returns the whole journal so far. Later entries go into new pieces.
  const Pieces& seal();

 private:
  void add_piece(std::string bytes);

  std::uint64_t steps_ = 0;
  ContentHash digest_;
  std::uint64_t last_entry_ = 0;

  Pieces pieces_;
  std::uint64_t sealed_bytes_ = 0;
  std::string tail_;

  WireReader loaded_;
  std::uint64_t next_entry_ = 0;  // This is the step of the next loaded entry, or zero if none is left.
};

}  // namespace longhaul::checkpoint
