// What the host got from the device, and a running digest of what it sent. A *step* is a call that changes
// the device or reads from it. Most steps get no entry, so a loop of launches hardly grows the journal.
//
// An entry is: the steps since the last one, 28 bits of the digest, the call's result, and its answer.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "checkpoint/wire.h"

namespace longhaul::checkpoint {

class Journal {
 public:
  // They never change, so another thread may write them out.
  using Pieces = std::vector<std::shared_ptr<const std::string>>;

  struct Recalled {
    bool matches = true;  // False if the digest differs, which an earlier step may have caused.
    int result = 0;
    std::string_view answer;
  };

  // Before the first step. The steps that follow are recalled, up to the checkpoint's last, and then
  // recorded.
  void load(std::string bytes);

  // Begins a step. `sent` is all that tells it from any other.
  void advance(std::string_view sent);
  // Either of these ends it.
  void record(int result, std::string answer);
  Recalled recall();

  std::uint64_t steps() const { return steps_; }
  const ContentHash& digest() const { return digest_; }
  // The last step with an entry. All up to it are known to match.
  std::uint64_t last_entry() const { return last_entry_; }

  // Whether every step still gets an entry.
  bool is_young() const;
  std::uint64_t bytes() const { return sealed_bytes_ + tail_.size(); }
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
  std::uint64_t next_entry_ = 0;  // Among those loaded. Zero after the last.
};

}  // namespace longhaul::checkpoint
