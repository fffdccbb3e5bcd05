#pragma once

#include <cuda.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <vector>

#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)
#define ASSERT_OK(call) ASSERT_EQ(call, CUDA_SUCCESS)

namespace longhaul::cpu_driver {

// kernels.ptx, in which every kernel takes an address and a 32-bit value.
const char* test_ptx();

using Words = std::vector<std::uint32_t>;

// A context of its own, on the virtual clock, with the test kernels loaded.
class Session {
 public:
  Session();
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  CUfunction function(const char* name) const;
  CUresult launch(const char* name, CUdeviceptr address, std::uint32_t value,
                  CUstream stream = nullptr) const;

  static CUdeviceptr upload(const Words& words);
  static Words download(CUdeviceptr address, std::size_t count = 1);
  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
  static CUevent new_event(unsigned flags = CU_EVENT_DEFAULT);

  // Keeps the stream busy, with a kernel that spins until open_gate().
  void hold(CUstream stream) const;
  void open_gate() const;

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUdeviceptr word = 0;  // Starts as zero.
  CUdeviceptr gate = 0;

 private:
  std::uint32_t* gate_on_host_ = nullptr;
};

class CpuDriver : public testing::Test, public Session {};

}  // namespace longhaul::cpu_driver
