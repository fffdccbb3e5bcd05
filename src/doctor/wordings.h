// The words in which programs, drivers and tools report a timeout, or show the watchdog's flag.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longhaul::doctor {

enum class Sense : std::uint8_t {
  JetsonTimeout,
  WindowsReset,
  LaunchTimeout,  // This is CUDA error 702.
  LaunchFailure,  // This is CUDA error 719.
  UnknownError,   // This is CUDA error 999.
  OtherApi,       // OpenCL, Vulkan or Direct3D has failed.
  WatchdogFlag,   // A yes or a no follows.
};

// Both texts are as squeezed() leaves them.
struct Wording {
  std::string_view text;
  Sense sense;
  std::string_view needs;  // This must stand elsewhere in the line.
};

// A line has the sense of the first of these that fits it.
constexpr Wording kWordings[] = {
    {"ctxswtimeouterror", Sense::JetsonTimeout},
    {"jobonchannel", Sense::JetsonTimeout, "timedout"},
    {"stoppedrespondingandhas", Sense::WindowsReset},
    {"videotdr", Sense::WindowsReset},
    {"tdroccurred", Sense::WindowsReset},
    {"launchtimedout", Sense::LaunchTimeout},
    {"launchexceededtimeout", Sense::LaunchTimeout},
    {"errorlaunchtimeout", Sense::LaunchTimeout},
    {"launchtimeout", Sense::LaunchTimeout, "cuda"},
    {"launchtimeout", Sense::LaunchTimeout, "synchronize"},
    {"unspecifiedlaunchfailure", Sense::LaunchFailure},
    {"errorlaunchfailure", Sense::LaunchFailure},
    {"errorlaunchfailed", Sense::LaunchFailure},
    {"cudaerrorunknown", Sense::UnknownError},
    {"unknownerror", Sense::UnknownError, "cuda"},
    {"unknownerror", Sense::UnknownError, "gpu"},
    {"unknownerror", Sense::UnknownError, ".cu"},
    {"cloutofresources", Sense::OtherApi},
    {"clinvalidcommandqueue", Sense::OtherApi},
    {"clfinish", Sense::OtherApi},
    {"clwaitforevents", Sense::OtherApi},
    {"errordevicelost", Sense::OtherApi},
    {"dxgierrordevice", Sense::OtherApi},
    {"runtimelimitonkernels", Sense::WatchdogFlag},
    {"kernelexectimeout", Sense::WatchdogFlag},
    {"kernelexecutiontimeout", Sense::WatchdogFlag},
    {"kernelexecitiontimeout", Sense::WatchdogFlag},  // A much-copied sample spells it so.
    {"\nexecutiontimeout:", Sense::WatchdogFlag},
    // Linux's own watchdogs write more than this on a line.
    {"\nwatchdog:", Sense::WatchdogFlag, ":enabled\n"},
    {"\nwatchdog:", Sense::WatchdogFlag, ":disabled\n"},
};

// Returns a line of lower-case text without spaces, underscores and hyphens, and with a newline at each end.
inline std::string squeezed(std::string_view lower) {
  std::string text = "\n";
  for (const char c : lower) {
    if (c != ' ' && c != '\t' && c != '_' && c != '-') text += c;
  }
  return text += '\n';
}

}  // namespace longhaul::doctor
