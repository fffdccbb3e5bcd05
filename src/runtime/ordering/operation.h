// A call on a stream that the driver cannot be given yet, because an unfinished job is before it.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/jobs/job.h"
#include "runtime/ordering/track.h"

namespace longhaul::runtime {

// It owns its arguments. Any thread may call it, one at a time, with the stream's context current.
class Operation {
 public:
  virtual ~Operation() = default;

  // These four are called under the scheduler's lock, so they make no driver call.
  virtual void on_queued() {}
  // False while it waits for something other than its turn in the stream.
  virtual bool is_ready() const { return true; }
  // Whether what it waited for was dropped.
  virtual bool follows_dropped_work() const { return false; }
  // Whether it may be issued while jobs before it are in flight. It is issued again if one of them suspends.
  virtual bool can_join_chain(const Track& /*track*/) const { return false; }

  // If so. False if it launched nothing after all.
  virtual bool join_chain(Track& /*track*/) { return false; }
  // For one that joined and has no job, once all before it has finished.
  virtual bool has_left_chain(Track& /*track*/) { return true; }
  // After CUDA_ERROR_NOT_READY it is issued again later.
  virtual CUresult issue(Track& track) = 0;
  // After either: the job that it started, if any.
  virtual Job* job() { return nullptr; }
  // In place of issue(), when work before it was cancelled, or after issue() has failed.
  virtual void drop(CUstream /*stream*/, CUresult /*why*/) {}
};

using Operations = std::vector<std::unique_ptr<Operation>>;

// Any call whose arguments a closure can hold.
class Call : public Operation {
 public:
  using Issue = std::function<CUresult(CUstream)>;
  using Drop = std::function<void(CUstream, CUresult)>;

  explicit Call(Issue issue, Drop drop = {}) : issue_(std::move(issue)), drop_(std::move(drop)) {}

  CUresult issue(Track& track) override { return issue_(track.stream()); }
  void drop(CUstream stream, CUresult why) override {
    if (drop_) drop_(stream, why);
  }

 private:
  Issue issue_;
  Drop drop_;
};

}  // namespace longhaul::runtime
