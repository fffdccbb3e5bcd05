// The device's side of a stream that has jobs or held work. It knows which stream that work is really issued
// to, and holds the workspace that the stream's jobs share.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/device/attached_memory.h"
#include "runtime/device/context.h"
#include "runtime/device/owned.h"
#include "runtime/device/stream.h"

namespace longhaul::runtime {

// A stream that longhaul creates to run the work of one of the program's streams.
struct StandInStream {
  CUcontext context = nullptr;
  bool blocking = true;
  int priority = 0;
  OwnedStream stream;
  OwnedEvent fence;
};

// Keeps stand-in streams for reuse, and knows which managed memory they hold. Any thread may use it.
class StandInPool {
 public:
  explicit StandInPool(const driver::Driver& api) : attached_(api) {}

  AttachedMemory& attached_memory() { return attached_; }
  // Fills `stand_in` with one that has the flags and the priority of `like`. The context must be current.
  CUresult take(const driver::Driver& api, const Stream& like, StandInStream& stand_in);
  void give_back(StandInStream stand_in);
  // Drops the spare streams of a context that is gone.
  void forget(CUcontext context);

 private:
  AttachedMemory attached_;
  std::mutex mutex_;
  std::vector<StandInStream> spare_;
};

// Only one thread at a time may use a DeviceStream, and the context must be current.
class DeviceStream {
 public:
  DeviceStream(const driver::Driver& api, StandInPool& stand_ins, const Stream& stream)
      : api_(api), stand_ins_(stand_ins), program_(stream) {}
  DeviceStream(const DeviceStream&) = delete;
  DeviceStream& operator=(const DeviceStream&) = delete;
  ~DeviceStream();

  const Stream& program_stream() const { return program_; }
  // Returns the stream that work must be issued to.
  CUstream handle() const { return stand_in_ ? stand_in_->stream.get() : program_.handle; }

  // Describes the stream that handle() returns.
  Stream destination() const {
    return stand_in_ ? Stream{.context = program_.context, .handle = handle()} : program_;
  }

  // Sends later work to a stand-in stream, where it waits for all that the program's stream holds so far.
  // This is needed for a per-thread default stream, which other threads cannot name, and for a stream that is
  // about to be captured.
  CUresult use_stand_in();
  // Call this before work is issued, so that it may use the managed memory of the program's stream.
  void gather_memory() const { stand_ins_.attached_memory().follow(program_, handle()); }
  bool has_stand_in() const { return stand_in_.has_value(); }
  // The driver does not make the program's other streams wait for a stand-in stream. So the scheduler records
  // an event there, the fence, to learn when the work before it has ended.
  void set_fence();
  bool has_passed_fence() const;
  // Makes the program's stream wait for all that the stand-in stream holds so far. Only a thread that can
  // name the program's stream may call this.
  CUresult order_program_behind_stand_in();

  // Takes a workspace for a job that is issued while no other is in flight.
  Result<void> reserve(const std::shared_ptr<Context>& context, std::size_t state_bytes);
  const Context& context() const { return *context_; }
  Workspace& workspace() const { return *workspace_; }
  // Returns whether every launch in flight is chained, and the chain has room for one more.
  bool can_extend_chain(std::size_t state_bytes) const;
  // Says whether the launches in flight form a chain.
  void set_chained(bool chained) { chained_ = open_ = chained; }
  // Keeps further launches from joining the chain.
  void close_chain() { open_ = false; }

  // Starts to copy the chain's statuses to the host. If a fetch is already under way, it starts another only
  // if `even_if_fetching`.
  void fetch_statuses(bool even_if_fetching);
  // Returns the workspace to its pool. No job may be in flight.
  void release();

 private:
  CUresult order_behind_program(const StandInStream& stand_in) const;

  const driver::Driver& api_;
  StandInPool& stand_ins_;
  Stream program_;
  std::optional<StandInStream> stand_in_;
  std::shared_ptr<Context> context_;  // It owns the pool of `workspace_`, so it must be destroyed later.
  WorkspacePool::Lease workspace_ = {nullptr, {}};
  bool chained_ = false;
  bool open_ = false;
};

}  // namespace longhaul::runtime
