// Decides before each of a job's slices whether it may run, and keeps the job's notice up to date.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/duration.h"
#include "base/result.h"
#include "slicing/survey.h"

namespace longhaul::runtime {

class JobOwner;
class Supervision;
class Tally;
struct SliceEnded;

using TimePoint = std::chrono::steady_clock::time_point;

class Surveyor {
 public:
  virtual ~Surveyor() = default;
  virtual Result<slicing::Survey> survey() = 0;
};

// A job that ends in its first slice, within 10 ms, costs a few atomic operations. One thread at a time.
class JobWatch {
 public:
  enum class Verdict : std::uint8_t { Go, Wait, Cancel };

  // Make it when the program launches the kernel: earlier requests and interrupts do not concern the job.
  JobWatch(Supervision& supervision, Tally& tally, JobOwner* owner = nullptr);
  JobWatch(const JobWatch&) = delete;
  JobWatch& operator=(const JobWatch&) = delete;
  ~JobWatch();

  // Whether nothing would hold its first slice back, so that it may be launched without asking.
  bool may_chain() const;

  // Before its first slice ends, for a job that ran this long in another process.
  void carry(Duration earlier) { earlier_ = earlier; }

  // After Wait, ask again in a millisecond or less. After Cancel, which it has reported, the job is over.
  Verdict before_slice(TimePoint now, Surveyor& surveyor);
  // Call it every millisecond or so.
  void during_slice(TimePoint now);
  // `launched` is when the slice was queued.
  void after_slice(const SliceEnded& slice, TimePoint launched, TimePoint now);
  void after_fault(const SliceEnded& slice, TimePoint launched, int error, std::uint64_t later_suspects);

 private:
  struct Long;

  Verdict decide(TimePoint now, Surveyor& surveyor);
  void attend(TimePoint now);
  void unlist();
  void trace(const SliceEnded& slice, TimePoint start, TimePoint end, bool faulted);
  std::optional<std::string_view> canceller(TimePoint now) const;
  void cancel(std::string_view canceller, TimePoint now);
  void look(TimePoint now, Surveyor& surveyor);
  bool obey_pause(TimePoint now, Surveyor& surveyor);
  void set_busy(bool busy);
  std::uint64_t id();

  Supervision& supervision_;
  Tally& tally_;
  JobOwner* owner_;
  std::uint32_t cancel_requests_;
  std::uint32_t interrupts_;
  std::uint64_t id_ = 0;
  std::uint64_t slices_ = 0;
  std::optional<TimePoint> since_;
  Duration earlier_{};
  bool busy_ = false;
  bool chained_ = true;
  std::unique_ptr<Long> long_;
};

}  // namespace longhaul::runtime
