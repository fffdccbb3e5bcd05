// Work on streams that the host has not yet waited for. It follows the program's own calls and never asks the
// driver, so what it says does not depend on how fast the device is.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <set>
#include <vector>

#include "runtime/device/stream.h"

namespace longhaul::check {

// A call by which the host learned that some work has ended.
struct Wait {
  enum class For : std::uint8_t {
    Context,     // That of `stream`.
    Stream,      // The work in `stream` alone.
    Everything,  // All that is ordered before new work in `stream`.
    Event,
  };

  For what = For::Context;
  runtime::Stream stream;
  CUevent event = nullptr;
  // Work is numbered. What has this number or a higher one came after the call began, from another thread.
  std::uint64_t began = 0;
};

template <class Work>
class Outstanding {
 public:
  // It takes the place of equal work that is ordered before it.
  void add(const runtime::Stream& stream, Work work, std::uint64_t number) {
    entries_.remove_if([&](const Entry& entry) { return entry.work == work && entry.is_before(stream); });
    entries_.push_back({std::move(work), number, {stream}});
  }

  // `before` says what the event is recorded after.
  void on_record(CUevent event, const Wait& before) {
    for (Entry& entry : entries_) {
      entry.events.erase(event);
      if (entry.is_ended_by(before)) entry.events.insert(event);
    }
  }

  void on_wait(const runtime::Stream& stream, CUevent event) {
    for (Entry& entry : entries_) {
      if (entry.events.contains(event) && !entry.is_in(stream)) entry.streams.push_back(stream);
    }
  }

  // A new stream may get the same handle, so the old one passes for another thread's.
  void on_destroy(CUstream handle) {
    for (Entry& entry : entries_) {
      for (runtime::Stream& stream : entry.streams) {
        if (stream.handle == handle) stream.thread = ~std::uint64_t{0};
      }
    }
  }

  // Removes and returns the work that has ended, oldest first.
  std::vector<Work> take(const Wait& wait) {
    std::vector<Work> ended;
    entries_.remove_if([&](Entry& entry) {
      if (!entry.is_ended_by(wait)) return false;
      ended.push_back(std::move(entry.work));
      return true;
    });
    return ended;
  }

  template <class Predicate>
  bool has(const Predicate& wanted) const {
    return std::ranges::any_of(entries_, wanted, &Entry::work);
  }

  // Returns whether it removed any.
  template <class Predicate>
  bool drop(const Predicate& unwanted) {
    return entries_.remove_if([&](const Entry& entry) { return unwanted(entry.work); }) > 0;
  }

  bool is_empty() const { return entries_.empty(); }

 private:
  struct Entry {
    bool is_in(const runtime::Stream& other) const {
      return std::ranges::any_of(streams, [&](const runtime::Stream& own) {
        return own.context == other.context && own.handle == other.handle && own.thread == other.thread;
      });
    }

    bool is_before(const runtime::Stream& other) const {
      return std::ranges::any_of(streams, [&](const auto& own) { return runtime::are_ordered(own, other); });
    }

    bool is_ended_by(const Wait& wait) const {
      if (number >= wait.began) return false;
      if (wait.what == Wait::For::Event) return events.contains(wait.event);
      if (wait.what == Wait::For::Stream) return is_in(wait.stream);
      if (wait.what == Wait::For::Everything) return is_before(wait.stream);
      return std::ranges::find(streams, wait.stream.context, &runtime::Stream::context) != streams.end();
    }

    Work work;
    std::uint64_t number = 0;
    std::vector<runtime::Stream> streams;  // Its own, and those that wait for it.
    std::set<CUevent> events;              // Those that were last recorded after it.
  };

  std::list<Entry> entries_;
};

}  // namespace longhaul::check
