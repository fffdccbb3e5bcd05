// How long a cached fact is valid.
//
// A fact is stored in the object that it describes, and is destroyed with that object. If the fact can change
// sooner, it has one source, which has a version that changes whenever the fact may have. The fact is then
// held in a Cached, with the version that its source had before the fact was read, and is valid for as long
// as the source still has that version. docs/runtime.md lists each fact with its source.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

namespace longhaul::runtime {

using Version = std::uint64_t;

// Holds the version of a source that is part of longhaul. Any thread may use it.
class VersionCounter {
 public:
  Version current() const { return version_; }
  void advance() { ++version_; }

 private:
  std::atomic<Version> version_ = 0;
};

// Holds one fact and the version at which it was read. It has no lock, so its owner's lock must guard it.
template <class Fact>
class Cached {
 public:
  // Returns null unless the fact was read at the version that its source has now.
  Fact* at(Version now) { return fact_ && version_ == now ? &*fact_ : nullptr; }
  // Returns the fact that was stored last, even if it is out of date, or null if none was.
  Fact* last() { return fact_ ? &*fact_ : nullptr; }
  const Fact* last() const { return fact_ ? &*fact_ : nullptr; }

  // Returns the fact, after replacing it with an empty one if it is out of date. This suits a table of facts.
  Fact& at_or_empty(Version now) { return at(now) ? *fact_ : store(now, {}); }

  Fact& store(Version read_at, Fact fact) {
    version_ = read_at;
    return fact_.emplace(std::move(fact));
  }

 private:
  std::optional<Fact> fact_;
  Version version_ = 0;
};

}  // namespace longhaul::runtime
