// The errors that longhaul must return to the program, and that the driver knows nothing of.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "driver/driver.h"

namespace longhaul::runtime {

// Keeps those errors for each context. Any thread may use it. Until there is an error, reading takes no lock.
class ContextErrors {
 public:
  // Sets an error that every later call in the context returns, like the sticky error after a fault. A job
  // that had to stop halfway leaves such an error.
  void set_lasting(CUcontext context, CUresult error);
  // Sets an error that only the next synchronising call returns. A cancel, or the failure of a held call,
  // leaves such an error.
  void set_once(CUcontext context, CUresult error);

  // Returns whether any context has ever had an error.
  bool any() const { return any_; }
  CUresult lasting(CUcontext context);
  // Returns the error for a synchronising call: the lasting error if there is one, or else the one from
  // set_once(), which is then cleared.
  CUresult take(CUcontext context);

  // Clears this error in every context for which set_once() has set it.
  void withdraw(CUresult error);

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
