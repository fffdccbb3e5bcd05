// Records what the host got from the device, so that a replay can answer the same calls without making them.
// It also keeps a running hash, the *digest*, of what the host sent. Most steps (see step.h) get no entry, so
// a loop of launches hardly grows the journal.
//
// An entry holds the number of steps since the last entry, some bits of the digest, the call's result, and
// its answer. A step may have an earlier entry too, with the result kHostReads. Its answer is what the
// program read from the clock and the system's entropy on its way to that step.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/hash.h"
#include "checkpoint/journal/journal_file.h"
#include "checkpoint/journal/wire.h"

namespace longhaul::checkpoint {

// Says what the digest covers. A run keeps the rules that it started with, over all of its restarts.
enum class Rules : std::uint8_t {
  // A launch adds its whole module's PTX, and an entry has 28 bits of the digest. Some of what reaches the
  // device is left out, so such a run carries on only with the same program and arguments.
  SameProgram = 1,
  // The digest covers all that reaches the device, and an entry has 64 bits of it.
  SameCalls = 2,
};

class Journal {
 public:
  struct Recalled {
    bool matches = true;  // This is false if the digest differs. An earlier step may be the cause.
    int result = 0;
    std::string_view answer;  // It is valid until the next call.
  };

  explicit Journal(std::string path) : file_(std::move(path)) {}

  JournalFile& file() { return file_; }
  const JournalFile& file() const { return file_; }
  Rules rules() const { return rules_; }

  // Call this before the first step, once file() is ready to be read. Then use recall() up to the
  // checkpoint's last step, and record() after it.
  void begin_replay(Rules rules);

  // Adds to the digest something that changes the device and is no step.
  void add_to_digest(std::string_view sent);
  // Begins a step. `sent` holds everything that distinguishes this call from another.
  void advance(std::string_view sent);
  void record_host_reads(std::string_view reads);
  // One of these two ends the step.
  void record(int result, std::string_view answer);
  Recalled recall();
  // Returns the host's reads between the step that was just recalled and the next.
  std::string_view next_host_reads() const;

  std::uint64_t steps() const { return steps_; }
  const ContentHash& digest() const { return digest_; }
  // Returns the last step that has an entry. In a replay, every step up to that one is known to match.
  std::uint64_t last_entry() const { return last_entry_; }

  // Returns true during the early steps, which all get an entry.
  bool is_young() const;
  std::uint64_t bytes() const { return file_.bytes(); }

 private:
  static constexpr std::uint32_t kHostReads = 0xFFFF'FFFF;

  struct Entry {
    std::uint64_t step = 0;  // This is zero if there is no entry.
    std::uint64_t check = 0;
    std::uint32_t result = 0;
    std::string answer;
  };

  std::uint64_t check() const;
  void add_entry(std::uint32_t result, std::string_view answer);
  std::uint64_t read_number();
  void read_entry();

  JournalFile file_;
  Rules rules_ = Rules::SameCalls;
  std::uint64_t steps_ = 0;
  ContentHash digest_;
  std::uint64_t last_entry_ = 0;

  Entry recalled_;
  Entry next_;
};

}  // namespace longhaul::checkpoint
