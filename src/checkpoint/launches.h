// Makes each kernel launch a step, checks that a checkpoint can hold what the kernel does, and saves and
// restores the launch's job between two slices.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/step.h"
#include "runtime/device/cached.h"
#include "runtime/jobs/trend.h"
#include "runtime/kernels/original_kernel.h"

namespace longhaul::checkpoint {

inline constexpr std::string_view kMovedVariables =
    "which would not find its module's variables where --checkpoint keeps them; run without --checkpoint";

// Any thread may call this class. Its public functions implement those of runtime::CheckpointHooks and
// runtime::CallInterceptor.
class Launches {
 public:
  explicit Launches(Session& session) : session_(session) {}

  CUresult launch(const runtime::Launch& launch, const Pass& proceed);
  void on_kernel();
  const runtime::SlicerCode* saved_code();
  void on_unreadable_code(const Error& cause);
  void on_unsliced(const runtime::OriginalKernel& kernel, const slicing::Reason& why);
  bool wants_job();
  std::unique_ptr<runtime::SliceHooks> hooks_for_job(runtime::JobWatch& watch);

 private:
  class CheckpointRunner;

  // Says which addresses that differ from run to run are among a launch's arguments.
  struct MovingAddresses {
    bool has_any = false;
    bool has_shared = false;
  };

  struct UnderWay {
    Step* step = nullptr;
    std::string kernel;  // This is the short name, for messages.
    bool may_spin = false;
    bool is_machine_code = false;
    MovingAddresses moving;  // Threads that hold such an address cannot be saved.
    bool uses_windows = false;
    ContentHash watched;  // This is the digest of watched host memory before the launch.
    std::optional<runtime::SlicerCode> saved;
    bool has_job = false;
    bool finished = false;
  };

  // Returns what the kernel does that is not covered, if anything, as a clause to follow the kernel's name.
  std::optional<std::string> obstacle(const Modules::KnownKernel& kernel,
                                      std::span<const std::byte> arguments);
  void add_attributes(Step& step, const runtime::Launch& launch, const std::string& kernel);
  CUresult run(const Pass& proceed, std::string& output);
  // Gives up and returns false if the kernel has changed watched host memory.
  bool has_left_host_memory_alone();
  // Returns the addresses of the generic windows, or an empty list if the kernel does not use them. Gives up
  // and returns nullopt if a restart could not reproduce them.
  std::optional<std::vector<std::uint64_t>> windows();
  // Returns whether the job's threads can be saved now, and warns if they never can.
  bool can_save_threads(Duration elapsed);
  void note_streams(CUstream stream);
  // Gives up or warns if the kernel, which has run for `elapsed`, may be waiting for a later call.
  void check_for_spinning(runtime::Spinning evidence, Duration elapsed);

  // These are in launches_shared.cpp. An error names what is not covered.
  // Replaces each address that differs from run to run with its stable address.
  Result<MovingAddresses> stabilise(std::span<std::byte> arguments);
  Result<void> add_shared_memory(Step& step);
  Result<void> check_shared_pointers();
  void put_shared_changes(std::string& answer);
  // Has the effects on the host that a launch had in the saved run.
  void repeat(std::string_view answer);

  Session& session_;
  std::optional<UnderWay> under_way_;
  runtime::Cached<std::vector<std::uint64_t>> windows_;  // The context's id serves as the version.
  CUstream first_stream_ = nullptr;
  bool noted_streams_ = false;
  bool warned_of_spinning_ = false;
  bool warned_of_moving_ = false;
};

// Replaces the driver's address for the variable `name`, in `address`, with the variable's place in the heap.
CUresult find_variable(Session& session, const void* module_handle, const char* name, CUdeviceptr* address);

}  // namespace longhaul::checkpoint
