// Notices that the device has failed, from the result of any call that the program makes.
#pragma once

#include "driver/driver.h"

namespace longhaul::runtime {

// Keeps `longhaul run` from exiting 0 if `error` is a lasting one.
void note_if_lasting(const driver::Driver& api, CUresult error);

// Does the same for the result of a call in the current context, and returns it.
inline CUresult watch_for_fault(const driver::Driver& api, CUresult result) {
  if (result != CUDA_SUCCESS) note_if_lasting(api, result);
  return result;
}

}  // namespace longhaul::runtime
