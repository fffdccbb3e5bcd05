// On some devices, as under Windows, WSL2 and on a Jetson, the host may not touch managed memory while any
// kernel runs. There the slices of the library's jobs take turns with the host code that the library calls.
#pragma once

#include "runtime/runtime.h"

namespace longhaul::api {

// Returns whether the current context's device has that rule.
bool excludes_host(const driver::Driver& api);
bool excludes_host(const driver::Driver& api, CUdevice device);

// One job's right to have a slice on such a device. Only one thread at a time may use it.
class SliceTurn {
 public:
  // Make it on the thread that launches the job. Unless it `is_needed`, it is always granted.
  explicit SliceTurn(bool is_needed) : is_needed_(is_needed) {}
  SliceTurn(const SliceTurn&) = delete;
  SliceTurn& operator=(const SliceTurn&) = delete;
  ~SliceTurn() { give_back(); }

  bool is_needed() const { return is_needed_; }
  // Gives the turn back, and takes a new one. Returns false if the host has the turn, or waits for it.
  bool renew();
  void give_back();

 private:
  bool is_needed_;
  bool is_held_ = false;
  runtime::JobNumber callback_ = runtime::Passes::InCallback::pass().through;
};

// The constructor waits until no job has a SliceTurn. None gets one while this exists, except a job that was
// launched from the callback that the thread is in.
class HostTurn {
 public:
  // While this exists, the calling thread's HostTurns are given up, so that it can wait for a job.
  class Break {
   public:
    Break();
    Break(const Break&) = delete;
    Break& operator=(const Break&) = delete;
    ~Break();

   private:
    HostTurn* turn_;
  };

  explicit HostTurn(runtime::Scheduler& scheduler);
  HostTurn(const HostTurn&) = delete;
  HostTurn& operator=(const HostTurn&) = delete;
  ~HostTurn();

 private:
  void take() const;
  void give_back() const;

  runtime::Scheduler& scheduler_;
  runtime::JobNumber callback_;
  HostTurn* outer_;  // The thread had this one already.
};

}  // namespace longhaul::api
