// A call on a stream that the driver cannot be given yet, because an unfinished job is before it.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/device/device_stream.h"
#include "runtime/jobs/job.h"

namespace longhaul::runtime {

// It owns its arguments. Any thread may call it, one at a time, with the stream's context current.
class Operation {
 public:
  virtual ~Operation() = default;

  // These four are called under the scheduler's lock, so they make no driver call.
  virtual void on_queued() {}
  // Returns false while it waits for something other than the entries before it.
  virtual bool is_ready() const { return true; }
  // Returns whether what it waited for was dropped.
  virtual bool follows_dropped_work() const { return false; }
  // Returns whether it may be issued while jobs before it are in flight. It is issued again if one of them
  // suspends.
  virtual bool can_join_chain(const DeviceStream& /*device stream*/) const { return false; }

  // Issues it as part of the chain. Returns false if no kernel was launched.
  virtual bool join_chain(DeviceStream& /*device stream*/) { return false; }
  // This is asked of one that joined a chain and has no job, once all before it has finished.
  virtual bool has_left_chain(DeviceStream& /*device stream*/) { return true; }
  // After CUDA_ERROR_NOT_READY it is issued again later.
  virtual CUresult issue(DeviceStream& device_stream) = 0;
  // Returns the job that issue() or join_chain() started, if any.
  virtual Job* job() { return nullptr; }
  // This is called in place of issue() when work before it was cancelled, and after issue() has failed.
  virtual void drop(CUstream /*stream*/, CUresult /*why*/) {}
};

using Operations = std::vector<std::unique_ptr<Operation>>;

// Any call whose arguments a closure can hold.
class Call : public Operation {
 public:
  using Issue = std::function<CUresult(CUstream)>;
  using Drop = std::function<void(CUstream, CUresult)>;

  explicit Call(Issue issue, Drop drop = {}) : issue_(std::move(issue)), drop_(std::move(drop)) {}

  CUresult issue(DeviceStream& device_stream) override { return issue_(device_stream.handle()); }
  void drop(CUstream stream, CUresult why) override {
    if (drop_) drop_(stream, why);
  }

 private:
  Issue issue_;
  Drop drop_;
};

}  // namespace longhaul::runtime
