// Runs gated copies of the probe in slices, and compares each with the original.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/device/owned.h"
#include "slicing/block_plan.h"

namespace longhaul::gate_test {

// A context must be current for every call.
class Trial {
 public:
  Trial(const driver::Driver& api, std::uint32_t sm) : api_(api), sm_(sm) {}

  // Loads and runs the original. A failure says nothing about the gate.
  Result<void> prepare(CUdevice device);
  // A failure means that the gate does not work here, unless was_out_of_memory().
  Result<void> try_copies();
  bool was_out_of_memory() const { return was_out_of_memory_; }

 private:
  using Words = std::vector<std::uint32_t>;

  struct Loaded {
    runtime::OwnedModule module;
    CUfunction function = nullptr;
  };

  Result<void> check(CUresult result, const char* call);
  Result<Loaded> load(const std::string& cubin);
  Result<Loaded> load_copy(slicing::CopyForm form);
  Result<void> try_copy(const slicing::GridShape& shape, Duration length, const Words& expected);
  Result<void> run_slice(const slicing::GridShape& shape, slicing::BlockPlan& plan, Duration length);
  Result<void> launch(CUfunction function, const slicing::GridShape& shape, const slicing::Dimensions& grid,
                      void* gate);
  Result<void> clear();
  Result<Words> read(CUdeviceptr address, std::size_t words);

  const driver::Driver& api_;
  std::uint32_t sm_;
  bool was_out_of_memory_ = false;
  std::string cubin_;
  Loaded original_;
  std::map<slicing::CopyForm, Loaded> copies_;
  CUdeviceptr counter_ = 0;
  runtime::DeviceMemory digests_;
  runtime::DeviceMemory status_;
  std::vector<slicing::GridShape> shapes_;
  std::vector<Words> expected_;  // It has the original's digests for each shape.
};

}  // namespace longhaul::gate_test
