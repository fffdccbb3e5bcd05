// The RunPage of the run that this process belongs to.
#pragma once

#include "run_folder/status_page.h"

namespace longhaul::run_folder {

// Returns the page that `longhaul run` shares with this process, which stays mapped for good. Outside a run,
// or if the run has ended, the page is this process's own.
RunPage& own_run_page();

// Returns whether a CUresult says that the device has failed, so that every later call in the context fails
// too. CUDA_ERROR_UNKNOWN is not among these, because it may or may not last.
bool is_lasting_error(int error);

// Keeps `longhaul run` from exiting 0, and lets it name the error.
void note_device_error(int error);

}  // namespace longhaul::run_folder
