// Under WDDM, on Windows and WSL2, the driver may gather launches into one batch, which the watchdog times as
// a whole. Two measures keep short launches short there:
//
// - Each launch is flushed with cuStreamQuery, which never blocks.
// - No document promises that a query flushes, so a stream also has only a few launches in the driver at a
//   time (timing/queue_bound.h). The rest are held in the scheduler, like work behind a job.
#pragma once

#include <cstdint>

#include "driver/driver.h"
#include "run_folder/settings.h"

namespace longhaul::runtime {

// Where launches are batched, one chain, or one piece of a graph, holds at most this many launches that may
// each last a slice.
constexpr std::uint64_t kMostSlicesTogether = 4;

// Returns whether launches on any device may need these measures.
bool may_batch_launches(const run_folder::Settings& settings);

// Returns whether launches in the current context need them.
bool batches_launches(const driver::Driver& api, const run_folder::Settings& settings);

}  // namespace longhaul::runtime
