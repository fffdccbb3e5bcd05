// What was read from a machine, or from files that someone sent. Readers fill these in and judge nothing;
// diagnosis.h judges them and reads nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace longhaul::doctor {

// `Linux` is for a log that does not show the desktop.
enum class Platform : std::uint8_t { Unknown, Linux, Headless, X11, Wayland, Jetson, Wsl2, Windows };

template <class T>
struct Fact {
  std::optional<T> value;  // Empty when not known.
  std::string source;
};

struct Gpu {
  Fact<std::string> name;
  Fact<std::string> uuid;
  Fact<int> cuda_index;  // Not known for a GPU that is hidden from CUDA.
  Fact<int> smi_index;
  Fact<bool> display_connected;
  Fact<bool> display_active;
  Fact<std::string> driver_model;
  Fact<bool> compute_preemption;
  Fact<bool> watchdog;
  double speed = 0;         // In no unit.
  bool prohibited = false;  // By its compute mode.

  // NVML reports a monitor on data-centre GPUs that have no connector.
  std::optional<bool> drives_display() const {
    return display_active.value ? display_active.value : display_connected.value;
  }
  bool is_mig() const { return uuid.value && uuid.value->starts_with("MIG-"); }
};

struct RegistryValue {
  std::string key;  // Empty in a snippet that names none.
  std::string name;
  std::string type;  // "REG_DWORD" and so on; empty for a deletion.
  std::optional<std::uint64_t> number;
  std::string source;
};

struct XorgOption {
  std::string name;
  std::optional<std::string> value;
  std::string source;
};

// The names are as xorg_name() gives them.
struct XorgSection {
  std::string kind;  // Empty for lines outside any section.
  std::string identifier;
  std::string driver;
  std::string match_driver;
  std::string bus_id;
  std::string device;
  std::string monitor;
  std::vector<XorgOption> interactive;  // Each Option "Interactive" or "NoInteractive".
  std::string source;
};

struct JetsonSwitch {
  Fact<bool> enabled;
  Fact<double> limit_s;
};

// All of a log's lines of one kind.
struct LogEvent {
  enum class Kind : std::uint8_t { Xid, JetsonTimeout, WindowsReset, WindowsDriverError, CudaError };

  Kind kind = Kind::Xid;
  int number = 0;  // The Xid or the CUDA error.
  std::uint64_t count = 0;
  std::string last_line;
  std::string source;
};

struct Facts {
  bool live = false;  // Whether they are this machine's.
  Fact<Platform> platform;
  std::optional<int> cuda_version;  // As 13000. Empty with no driver.
  std::string driver_version;
  std::string cuda_problem;  // Why CUDA has no GPU.
  std::vector<Gpu> gpus;     // In CUDA's order, then the hidden ones.
  std::optional<std::vector<RegistryValue>> registry;
  std::optional<std::vector<XorgSection>> xorg;  // In the order in which X reads them.
  std::optional<JetsonSwitch> jetson;
  Fact<int> jetson_release;  // Of Jetson Linux: 32 for JetPack 4, 35 for JetPack 5.
  std::string log_source;    // Empty when no log was read.
  std::vector<LogEvent> events;
  Fact<std::string> other_api_failure;  // The log's last line with an error of OpenCL, Vulkan or Direct3D.
  std::vector<std::string> unread;      // What could not be read, and why.
};

}  // namespace longhaul::doctor
