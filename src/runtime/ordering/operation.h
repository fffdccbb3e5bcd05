// An Operation is a call on a stream that waits in the scheduler's queue until the driver can be given it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/device/device_stream.h"
#include "runtime/jobs/job.h"
#include "runtime/ordering/passes.h"
#include "runtime/waiters/waiters.h"

namespace longhaul::runtime {

class OriginalKernel;

// An Operation owns a copy of its arguments. Any thread may call it, but only one at a time, and with the
// stream's context current.
class Operation {
 public:
  // Says whether a kernel that is not sliced could take the room that a job's next slice needs.
  enum class Filling : std::uint8_t { LeavesRoom, Fills, FillsAndMaySpin };

  virtual ~Operation() = default;

  // These three are called under the scheduler's lock, and the last two even while another thread is using
  // the operation.
  virtual Work work() const { return Work::Finite; }
  // Returns the kernel, if the operation is a sliced launch.
  virtual std::shared_ptr<OriginalKernel> sliced_kernel() const { return nullptr; }
  // Returns whether the operation needs the context's waiters to end, so that no younger one should be
  // issued.
  virtual bool holds_back_waiters() const { return false; }

  // These six are called under the scheduler's lock, so they make no driver call.
  virtual void on_queued() {}
  // Returns false while the operation waits for something other than the entries before it.
  virtual bool is_ready() const { return true; }
  // Returns whether `earlier` is what the operation waits for while it is not ready.
  virtual bool waits_for(const Operation& /*earlier*/) const { return false; }
  // If the operation is a job of the library or its place, this returns the job's number. See passes.h.
  virtual JobNumber job_in_place() const { return 0; }
  // Returns whether the work that the operation waited for was dropped, so that it must be dropped too.
  virtual bool follows_dropped_work() const { return false; }
  // Returns whether the operation may be issued while jobs before it are in flight. It is then issued again
  // if one of them suspends.
  virtual bool can_join_chain(const DeviceStream& /*device_stream*/) const { return false; }

  // Issues the operation as part of the chain. Returns false if no kernel was launched.
  virtual bool join_chain(DeviceStream& /*device_stream*/) { return false; }
  // Returns whether an operation that joined a chain, and has no job, has ended. All before it have finished.
  virtual bool has_left_chain(DeviceStream& /*device_stream*/) { return true; }
  // Returns whether issue() may leave a group of launches open, for Scheduler::Listener::end_group to end.
  virtual bool may_join_group() const { return false; }
  // Gives the call to the driver. If this returns CUDA_ERROR_NOT_READY, it is called again later.
  virtual CUresult issue(DeviceStream& device_stream) = 0;
  // Returns the job that issue() or join_chain() started, if any.
  virtual Job* job() { return nullptr; }
  // This is called in place of issue() when work before it was cancelled, and after issue() has failed.
  virtual void drop(CUstream /*stream*/, CUresult /*why*/) {}

  // These three let a sliced launch give way to a stalled call (scheduler.h). The first returns whether the
  // launch may run unsliced at all.
  virtual bool can_run_unsliced() { return false; }
  // Returns whether it should, because it may be waiting for the program. This is called while its job is in
  // flight, or while it is held behind a waiter.
  virtual bool yields_to_stall() { return false; }
  // Does as issue(), but starts no job. If a job was withdrawn, this launches the rest of it.
  virtual CUresult issue_unsliced(DeviceStream& device_stream) { return issue(device_stream); }

  // The rest is called only for an operation that is guarded (scheduler.h).
  virtual Filling filling() { return Filling::LeavesRoom; }
  // Returns whether the operation would block its hardware queue if it were issued now.
  virtual bool waits_on_host(DeviceStream& /*device_stream*/) { return false; }
  // Does as issue() for a waiter, but puts nothing of longhaul's behind it. follow_up() does that later.
  virtual CUresult issue_bare(DeviceStream& device_stream) { return issue(device_stream); }
  virtual void follow_up(DeviceStream& /*device_stream*/) {}
};

using Operations = std::vector<std::unique_ptr<Operation>>;

// An operation that is made of closures, which must hold the call's arguments by value.
class Call : public Operation {
 public:
  using Issue = std::function<CUresult(CUstream)>;
  using Drop = std::function<void(CUstream, CUresult)>;

  explicit Call(Issue issue, Drop drop = {}, Work work = Work::Finite)
      : issue_(std::move(issue)), drop_(std::move(drop)), work_(work) {}

  Work work() const override { return work_; }
  CUresult issue(DeviceStream& device_stream) override { return issue_(device_stream.handle()); }
  void drop(CUstream stream, CUresult why) override {
    if (drop_) drop_(stream, why);
  }

 private:
  Issue issue_;
  Drop drop_;
  Work work_;
};

}  // namespace longhaul::runtime
