// Aids for testing a program's error handling: a call that fails on request, and a list of what is left.
#pragma once

#include <string_view>

namespace longhaul::cpu_driver {

struct Driver;

// Counts a call, which has the name that cuGetProcAddress takes. If it is the one that is planned to fail,
// this throws Failure, or gives the context a fault.
void count_call(std::string_view name);

// Says on stderr how many calls were counted, and what is still allocated.
void report_leftovers(const Driver& driver);

}  // namespace longhaul::cpu_driver
