#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "driver/driver.h"

namespace longhaul::runtime {

// The errors that longhaul owes the program in each context, and that the driver knows nothing of. Any thread
// may use it. Until there is an error, no call takes a lock.
class ContextErrors {
 public:
  // A half-done job spoils its context as a fault does. Every later call there must return the error.
  void set_lasting(CUcontext context, CUresult error);
  // A cancellation, or the failure of a held call, is returned by the next synchronising call only.
  void set_once(CUcontext context, CUresult error);

  // Returns whether any context has ever had an error.
  bool any() const { return any_; }
  CUresult lasting(CUcontext context);
  // A synchronising call returns this. It is the lasting error, or else the other, which is then cleared.
  CUresult take(CUcontext context);

  void forget(CUcontext context);

 private:
  struct Errors {
    CUresult lasting = CUDA_SUCCESS;
    CUresult once = CUDA_SUCCESS;
  };

  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::map<CUcontext, Errors> errors_;
};

}  // namespace longhaul::runtime
