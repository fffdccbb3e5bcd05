// Kernel launches as steps, and the job of the one that is under way.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/step.h"
#include "runtime/kernels/tap.h"

namespace longhaul::checkpoint {

inline constexpr std::string_view kMovedVariables =
    "which would not find its module's variables where --checkpoint keeps them; run without --checkpoint";

// Any thread may use it. Its calls are those of runtime::Tap.
class Launches {
 public:
  explicit Launches(Session& session) : session_(session) {}

  CUresult launch(const runtime::Launch& launch, const Pass& proceed);
  void on_kernel();
  const runtime::RewrittenPtx* saved_rewrite();
  void on_unsliced(const runtime::Kernel& kernel, const slicing::Reason& why);
  bool wants_job();
  std::unique_ptr<runtime::SliceRunner> follow(std::unique_ptr<runtime::SliceRunner> runner,
                                               const runtime::Companion& companion, runtime::Lane& lane,
                                               runtime::JobWatch& watch);

 private:
  class Follower;

  struct UnderWay {
    Step* step = nullptr;
    std::string kernel;  // For messages.
    bool uses_windows = false;
    ContentHash watched;
    std::optional<runtime::RewrittenPtx> saved;
    bool has_job = false;
    bool finished = false;
  };

  // What the kernel does that is not covered, if anything.
  std::optional<std::string> obstacle(const rewrite::Footprint& footprint,
                                      std::span<const std::byte> arguments);
  CUresult run(const Pass& proceed, std::string& output);
  bool has_left_host_memory_alone();
  // Empty, after a report, if they cannot be reproduced.
  std::optional<std::vector<std::uint64_t>> windows();
  void note_streams(CUstream stream);

  Session& session_;
  std::optional<UnderWay> under_way_;
  std::vector<std::uint64_t> windows_;
  unsigned long long context_of_windows_ = 0;
  CUstream first_stream_ = nullptr;
  bool noted_streams_ = false;
};

// The address of the variable `name` as the program must see it, given the driver's answer in `address`.
CUresult find_variable(Session& session, const void* module_handle, const char* name, CUdeviceptr* address);

}  // namespace longhaul::checkpoint
