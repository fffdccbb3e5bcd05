#pragma once

#include <chrono>

namespace longhaul {

using TimePoint = std::chrono::steady_clock::time_point;

// Code that depends on the time takes a Clock, so that a test can script it.
using Clock = TimePoint (*)();

inline TimePoint steady_now() { return std::chrono::steady_clock::now(); }

}  // namespace longhaul
