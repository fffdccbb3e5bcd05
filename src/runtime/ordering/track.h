// The device's side of a stream that has jobs or held work: where that work goes, and the lane that its jobs
// share.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/device/context.h"
#include "runtime/device/stream.h"

namespace longhaul::runtime {

// A stream of ours that stands in for one of the program's.
struct Proxy {
  CUcontext context = nullptr;
  bool blocking = true;
  int priority = 0;
  CUstream stream = nullptr;
  CUevent fence = nullptr;
};

// Any thread may use it.
class ProxyPool {
 public:
  // The context must be current.
  CUresult take(const driver::Driver& api, const Stream& like, Proxy& proxy);
  void give_back(const Proxy& proxy);
  void forget(CUcontext context);

 private:
  std::mutex mutex_;
  std::vector<Proxy> spare_;
};

// One thread uses it at a time, with the context current.
class Track {
 public:
  Track(const driver::Driver& api, ProxyPool& proxies, const Stream& stream)
      : api_(api), proxies_(proxies), program_(stream) {}
  Track(const Track&) = delete;
  Track& operator=(const Track&) = delete;
  ~Track();

  const Stream& program_stream() const { return program_; }
  CUstream stream() const { return proxy_ ? proxy_->stream : program_.handle; }

  // Sends later work to a proxy, behind all that is now in the program's stream. That is for a stream that
  // other threads cannot name, or that is about to be captured.
  CUresult divert();
  bool is_diverted() const { return proxy_.has_value(); }
  // The driver orders nothing behind a proxy, so the scheduler must learn when its work has ended.
  void set_fence();
  bool has_passed_fence() const;

  // For a job that is issued while none is in flight.
  Result<void> reserve(const std::shared_ptr<Context>& context, std::size_t arena_bytes);
  const Context& context() const { return *context_; }
  Lane& lane() const { return *lane_; }
  // Whether every launch in flight is chained, and one more could be.
  bool can_extend_chain(std::size_t arena_bytes) const;
  void set_chained(bool chained) { chained_ = open_ = chained; }
  void close_chain() { open_ = false; }

  // With `even_if_fetching` false, only if no status is on its way already.
  void fetch_statuses(bool even_if_fetching);
  // When no job is in flight.
  void release();

 private:
  const driver::Driver& api_;
  ProxyPool& proxies_;
  Stream program_;
  std::optional<Proxy> proxy_;
  std::shared_ptr<Context> context_;  // Before `lane_`, whose pool it owns.
  LanePool::Lease lane_ = {nullptr, {}};
  bool chained_ = false;
  bool open_ = false;
};

}  // namespace longhaul::runtime
