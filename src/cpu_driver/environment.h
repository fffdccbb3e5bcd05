// How a launcher puts a program on the CPU device and sets the device up. Header-only.
#pragma once

#include <array>

#include "driver/library_names.h"

namespace longhaul::cpu_driver {

// This is how a program comes to use the CPU device's runtime. On Windows, the cudart.lib of CUDA 13 never
// imports cudart64_13.dll: it is a loader for a runtime that comes with NVIDIA's driver.
#ifdef _WIN32
constexpr const char* kRuntimeCure = "link it with nvcc -cudart none and longhaul's lib\\cudart64_13.lib";
#else
constexpr const char* kRuntimeCure = "rebuild it with nvcc -cudart shared";
#endif

constexpr const char* kDeviceName = "longhaul CPU device";

// The folder of the stand-in libraries, under lib/longhaul. It goes first on the library search path.
constexpr const char* kLibraryFolder = "cpu";

// These are also preloaded, after the interposer, so that they win over a program's RPATH. A preloaded
// library answers for its soname and does nothing until it is called.
constexpr std::array<const char*, 2> kPreloadedLibraries = {driver::kDriverLibrary, driver::kCudartLibrary};

// A duration as people type it, such as "2s". A longer launch is killed. Unset or "off": no watchdog.
// A list such as "2s,off" gives each GPU its own.
constexpr const char* kWatchdogVariable = "LONGHAUL_CPU_WATCHDOG";

// "on": the watchdog times the launches between two flushes together, as it may under WDDM. Unset or "off":
// each by itself.
constexpr const char* kBatchesVariable = "LONGHAUL_CPU_BATCHING";

// "real", the default, or "virtual": 1 ns for each instruction of a warp. `%globaltimer`, the watchdog and
// event times all follow this clock.
constexpr const char* kClockVariable = "LONGHAUL_CPU_CLOCK";

// A whole number. Chance then decides which threads run when. Unset: warps take turns.
constexpr const char* kSeedVariable = "LONGHAUL_CPU_SEED";

// "earliest", the default, "ptxas" or "lockstep". It says where the lanes of a warp join again, as
// interpreter::Convergence does.
constexpr const char* kConvergenceVariable = "LONGHAUL_CPU_CONVERGENCE";

// As cuDriverGetVersion gives it, such as 11040. Calls that are newer then fail, as if they were missing.
constexpr const char* kVersionVariable = "LONGHAUL_CPU_DRIVER_VERSION";

// From 1 to 1024; 4 when unset.
constexpr const char* kMultiprocessorsVariable = "LONGHAUL_CPU_MULTIPROCESSORS";

// "all", or a list of "loads", "queues", "occupancy" and "copies". It names the ways in which the device
// makes work wait as a GPU does, although the program's order does not ask for that.
constexpr const char* kStallsVariable = "LONGHAUL_CPU_STALLS";

// "concurrent", the default, or "exclusive", under which the host faults if it touches managed memory while a
// kernel may be using it.
constexpr const char* kManagedVariable = "LONGHAUL_CPU_MANAGED";

// The number of GPUs to pose as, from 1 to 8. CUDA_VISIBLE_DEVICES counts only if this is set.
constexpr const char* kGpusVariable = "LONGHAUL_CPU_GPUS";

// "7" makes the seventh driver call fail, and "cuMemAlloc:2" the second call of that name.
constexpr const char* kFailCallVariable = "LONGHAUL_CPU_FAIL_CALL";

// The error code that the call returns, which is 2 when unset. "fault" ends the context, as a trap does.
constexpr const char* kFailWithVariable = "LONGHAUL_CPU_FAIL_WITH";

// "on" makes the device say at exit how many calls it has counted, and what is still allocated.
constexpr const char* kReportVariable = "LONGHAUL_CPU_REPORT";

}  // namespace longhaul::cpu_driver
