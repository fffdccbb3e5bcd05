// A *waiter* is work that may wait on the device for the host or for another stream, and so may never end by
// itself: a wait for a value or a semaphore, a host function, or a kernel or graph that is not sliced.
//
// Waiters matter in two ways. Loading code waits for all the work of a context, and blocks every launch
// meanwhile, so longhaul must not load while one is unfinished. And streams share hardware queues, so work
// that is stuck behind a waiter can block a slice of any stream.
//
// This class knows which streams may have an unfinished waiter in the driver. Issuing one only marks its
// stream. The driver is asked about a marked stream when the answer is needed.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

#include "base/duration.h"
#include "runtime/device/owned.h"
#include "runtime/device/stream.h"

namespace longhaul::runtime {

// Work is Finite if it is sure to end once the work before it has.
enum class Work : std::uint8_t { Finite, Waiter };

// longhaul holds work back for at most this long if it cannot rule out that the program needs that work to
// get on. A kernel that the default watchdog allows takes less time.
constexpr Duration kWaiterPatience = std::chrono::milliseconds(2200);

// Any thread may use it. No call waits for the device.
class Waiters {
  struct Mark;

 public:
  // While this exists, a waiter may be given to the driver. The constructor waits for loads that are under
  // way in the context. `destination` is the stream's own handle, or that of its stand-in.
  class Issuing {
   public:
    Issuing(Waiters& waiters, const Stream& stream, CUstream destination);
    Issuing(const Issuing&) = delete;
    Issuing& operator=(const Issuing&) = delete;
    ~Issuing();

   private:
    Waiters& waiters_;
    Mark* mark_ = nullptr;
  };

  // While this exists and is true, the context has no unfinished waiter, so code may be loaded into it.
  class Loading {
   public:
    Loading(Waiters& waiters, CUcontext context);
    Loading(const Loading&) = delete;
    Loading& operator=(const Loading&) = delete;
    ~Loading();

    explicit operator bool() const { return granted_; }

   private:
    Waiters& waiters_;
    CUcontext context_;
    bool granted_ = false;
  };

  explicit Waiters(const driver::Driver& api) : api_(api) {}

  // Returns true only if there is no unfinished waiter in any context. It takes no lock.
  bool is_empty() const { return count_ == 0; }
  // These ask the driver whether there is an unfinished waiter: in a context, or in a stream that is ordered
  // with `stream`.
  bool any_in(CUcontext context);
  bool any_before(const Stream& stream);

  // Notes that the context's unfinished waiters have outlasted kWaiterPatience.
  void give_up_on(CUcontext context);
  // Returns whether one of those is still unfinished.
  bool any_given_up_in(CUcontext context);

  // Call this when a slice has ended, which shows that all the work before it has ended too.
  void have_ended_before(const Stream& stream, CUstream destination);
  // Call these before the stream is captured or destroyed, after which the driver cannot be asked about it.
  void before_capture(const Stream& stream);
  void before_destroying(const Stream& stream);
  // Drops the marks of a context that is gone.
  void forget(CUcontext context);

 private:
  struct Mark {
    Stream stream;
    CUstream destination = nullptr;
    OwnedEvent end;  // If it is set, it was recorded after the last waiter, and is queried for the stream.
    int issuing = 0;
    bool is_given_up = false;
  };

  template <class Predicate>
  bool any_unfinished(const Predicate& matters);
  bool has_ended(const Mark& mark) const;
  void keep_apart_from(const Stream& stream, CUstream destination);
  void record_end(Mark& mark) const;

  const driver::Driver& api_;
  std::atomic<std::size_t> count_ = 0;
  std::mutex mutex_;  // It is held across queries, so that no stream is destroyed or captured meanwhile.
  std::condition_variable loaded_;
  std::list<Mark> marks_;
  std::vector<CUcontext> loading_;  // This has an entry for each Loading that is true.
};

}  // namespace longhaul::runtime
