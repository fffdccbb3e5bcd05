#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cpu_driver/context.h"
#include "cpu_driver/scheduler.h"

namespace longhaul::cpu_driver {

constexpr int kGreatestPriority = -5;

struct Capture;

// A place in a stream capture: what comes next depends on `nodes`.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> nodes;
};

struct Stream {
  std::uint64_t id = 0;
  std::weak_ptr<Context> context;
  std::uint64_t context_id = 0;
  unsigned flags = 0;
  int priority = 0;
  TaskPtr last;
  std::size_t hardware_queue = 0;  // The stream keeps it while `last` is unfinished.
  CapturePoint captured;

  // Whether it takes turns with the legacy stream.
  bool blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }
  // Null unless the stream is capturing.
  Capture* capture() const;
};

struct Event {
  std::weak_ptr<Context> context;
  std::uint64_t context_id = 0;
  unsigned flags = 0;
  // At most one is set, by the latest record.
  TaskPtr record;
  CapturePoint captured;
};

std::shared_ptr<Stream> make_stream(const std::shared_ptr<Context>& context, unsigned flags, int priority);

// The stream that a call names, default streams included. Holds it and its context while the call waits.
class StreamRef {
 public:
  explicit StreamRef(CUstream handle);

  Stream* operator->() const { return stream_.get(); }
  Stream& operator*() const { return *stream_; }
  Context& context() const { return *context_; }
  Origin origin() const { return {context_->domain, stream_->id, stream_->priority}; }
  bool legacy() const { return stream_ == context_->legacy_stream; }

  // Queues the work behind the stream's and `also_after`. A capturing stream records it and returns null.
  TaskPtr enqueue(Work work, const Tasks& also_after = {}) const;

  // What work that is queued now must wait for. Not for a capturing stream.
  Tasks predecessors() const;

  // Waits for the stream, lets kernels' output out, and throws if the context has had a fault.
  void synchronize() const;

 private:
  std::shared_ptr<Context> context_;
  std::shared_ptr<Stream> stream_;
};

}  // namespace longhaul::cpu_driver
