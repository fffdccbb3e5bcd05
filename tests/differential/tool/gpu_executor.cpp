#include "differential/tool/gpu_executor.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "driver/driver.h"
#include "slicing/slice_plan.h"

namespace longhaul::differential {
namespace {

// A hung kernel takes GPU time from every other worker, so it is cut short.
constexpr std::chrono::seconds kLongestWait{4};
constexpr std::size_t kStagingBytes = 1 << 20;
constexpr std::size_t kPoolBytes = 16 << 20;
constexpr std::size_t kStackBytes = 4096;

// Calls the driver, and returns its error if there is one.
#define DIFFERENTIAL_CALL(name, ...) DIFFERENTIAL_TRY(api_.check(api_.name(__VA_ARGS__), #name))

class GpuExecutor final : public Executor {
 public:
  explicit GpuExecutor(const driver::Driver& api) : api_(api) {}

  // What this makes goes with the process.
  Result<void> open() {
    CUcontext context = nullptr;
    DIFFERENTIAL_CALL(cuInit, 0);
    DIFFERENTIAL_CALL(cuDeviceGet, &device_, 0);
    DIFFERENTIAL_CALL(cuDevicePrimaryCtxRetain, &context, device_);
    DIFFERENTIAL_CALL(cuCtxSetCurrent, context);
    DIFFERENTIAL_CALL(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, kStackBytes);
    DIFFERENTIAL_CALL(cuStreamCreate, &stream_, CU_STREAM_DEFAULT);
    DIFFERENTIAL_CALL(cuEventCreate, &began_, CU_EVENT_DEFAULT);
    DIFFERENTIAL_CALL(cuEventCreate, &ended_, CU_EVENT_DEFAULT);
    DIFFERENTIAL_CALL(cuMemHostAlloc, &staging_, kStagingBytes, 0);
    DIFFERENTIAL_CALL(cuMemAlloc_v2, &pool_, kPoolBytes);
    return {};
  }

  Result<ModuleId> load(const std::string& ptx) override {
    std::string log(1024, '\0');
    CUjit_option names[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes numbers in place of pointers
    void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
    CUmodule module = nullptr;
    const CUresult result = api_.cuModuleLoadDataEx(&module, ptx.c_str(), 2, names, values);
    if (result != CUDA_SUCCESS) return fail("{}: {}", api_.describe(result), log.c_str());
    modules_.push_back(module);
    return modules_.size() - 1;
  }

  Result<DeviceRange> allocate(std::size_t bytes) override {
    CUdeviceptr address = pool_ + pool_used_;
    if (const std::size_t padded = (bytes + 511) / 512 * 512; padded <= kPoolBytes - pool_used_) {
      pool_used_ += padded;
    } else {
      DIFFERENTIAL_CALL(cuMemAlloc_v2, &address, bytes);
      allocations_.push_back(address);
    }
    return DeviceRange{address, bytes};
  }

  void release() override {
    // Freeing waits for the device, which a hung kernel never gives up.
    if (!lost_ && wait()) {
      for (CUmodule module : modules_) api_.cuModuleUnload(module);
      for (const CUdeviceptr address : allocations_) api_.cuMemFree_v2(address);
    }
    modules_.clear();
    allocations_.clear();
    pool_used_ = 0;
  }

  std::optional<DeviceRange> variable(ModuleId module, const std::string& name) override {
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
    if (api_.cuModuleGetGlobal_v2(&address, &bytes, modules_[module], name.c_str()) != CUDA_SUCCESS) {
      return std::nullopt;
    }
    return DeviceRange{address, bytes};
  }

  Result<KernelFit> fit(ModuleId module, const KernelLaunch& launch) override {
    const auto kernel = prepare(module, launch);
    DIFFERENTIAL_TRY(kernel);
    const auto threads = static_cast<int>(launch.block[0] * launch.block[1] * launch.block[2]);
    int blocks = 0;
    int lingering = 0;
    int registers = 0;
    DIFFERENTIAL_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, *kernel, threads,
                      launch.shared_bytes);
    DIFFERENTIAL_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, &lingering, *kernel, 32,
                      launch.shared_bytes);
    const std::uint32_t multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    DIFFERENTIAL_CALL(cuFuncGetAttribute, &registers, CU_FUNC_ATTRIBUTE_NUM_REGS, *kernel);
    return KernelFit{
        .resident_blocks = static_cast<std::uint32_t>(blocks) * multiprocessors,
        .lingering_blocks = static_cast<std::uint32_t>(lingering) * multiprocessors,
        .multiprocessors = multiprocessors,
        .register_cap = slicing::register_cap(static_cast<std::uint32_t>(registers),
                                              attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
                                              attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR))};
  }

  bool assembles() const override { return true; }

  Result<std::string> machine_code(const std::string& ptx) override {
    CUlinkState state = nullptr;
    DIFFERENTIAL_CALL(cuLinkCreate_v2, 0, nullptr, nullptr, &state);
    Result<std::string> code = link(state, ptx);
    api_.cuLinkDestroy(state);
    return code;
  }

  Result<void> fill(DeviceRange range, std::uint8_t value) override {
    DIFFERENTIAL_CALL(cuMemsetD8Async, range.address, value, range.bytes, stream_);
    return {};
  }

  // The driver has copied pageable memory by the time it returns.
  Result<void> write(std::uint64_t address, std::span<const std::byte> bytes) override {
    DIFFERENTIAL_CALL(cuMemcpyHtoDAsync_v2, address, bytes.data(), bytes.size(), stream_);
    return {};
  }

  // Through pinned memory, since a copy to any other would block behind a hung kernel.
  Result<std::vector<std::byte>> read(DeviceRange range) override {
    std::vector<std::byte> bytes(range.bytes);
    for (std::size_t done = 0; done < range.bytes; done += kStagingBytes) {
      const std::size_t length = std::min(kStagingBytes, range.bytes - done);
      DIFFERENTIAL_CALL(cuMemcpyDtoHAsync_v2, staging_, range.address + done, length, stream_);
      DIFFERENTIAL_TRY(wait());
      std::memcpy(&bytes[done], staging_, length);
    }
    return bytes;
  }

  Result<void> launch(ModuleId module, const KernelLaunch& launch) override {
    const auto kernel = prepare(module, launch);
    DIFFERENTIAL_TRY(kernel);
    std::vector<std::byte> buffer = launch.parameters;
    std::vector<void*> arguments;
    arguments.reserve(launch.parameter_offsets.size());
    for (const std::uint32_t offset : launch.parameter_offsets) arguments.push_back(&buffer[offset]);

    const auto [gx, gy, gz] = launch.grid;
    const auto [bx, by, bz] = launch.block;
    DIFFERENTIAL_CALL(cuEventRecord, began_, stream_);
    if (launch.cooperative) {
      DIFFERENTIAL_CALL(cuLaunchCooperativeKernel, *kernel, gx, gy, gz, bx, by, bz, launch.shared_bytes,
                        stream_, arguments.data());
    } else {
      DIFFERENTIAL_CALL(cuLaunchKernel, *kernel, gx, gy, gz, bx, by, bz, launch.shared_bytes, stream_,
                        arguments.data(), nullptr);
    }
    DIFFERENTIAL_CALL(cuEventRecord, ended_, stream_);
    return {};
  }

  std::chrono::nanoseconds last_duration() override {
    float milliseconds = 0;
    api_.cuEventElapsedTime(&milliseconds, began_, ended_);
    return std::chrono::nanoseconds(static_cast<std::int64_t>(milliseconds * 1e6));
  }

  std::uint64_t affordable_threads() const override { return std::uint64_t{1} << 26; }
  bool lost() const override { return lost_; }

 private:
  std::uint32_t attribute(CUdevice_attribute which) const {
    int value = 0;
    api_.cuDeviceGetAttribute(&value, which, device_);
    return static_cast<std::uint32_t>(value);
  }

  Result<std::string> link(CUlinkState state, std::string ptx) const {
    void* cubin = nullptr;
    std::size_t bytes = 0;
    DIFFERENTIAL_CALL(cuLinkAddData_v2, state, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "kernel", 0,
                      nullptr, nullptr);
    DIFFERENTIAL_CALL(cuLinkComplete, state, &cubin, &bytes);
    return std::string(static_cast<const char*>(cubin), bytes);
  }

  Result<CUfunction> prepare(ModuleId module, const KernelLaunch& launch) const {
    CUfunction kernel = nullptr;
    int allowed = 0;
    DIFFERENTIAL_CALL(cuModuleGetFunction, &kernel, modules_[module], launch.kernel.c_str());
    DIFFERENTIAL_CALL(cuFuncGetAttribute, &allowed, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel);
    if (const auto needed = static_cast<int>(launch.shared_bytes); needed > allowed) {
      DIFFERENTIAL_CALL(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, needed);
    }
    return kernel;
  }

  Result<void> wait() {
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    CUresult state = CUDA_SUCCESS;
    while ((state = api_.cuStreamQuery(stream_)) == CUDA_ERROR_NOT_READY &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    if (state == CUDA_SUCCESS) return {};
    lost_ = true;
    if (state == CUDA_ERROR_NOT_READY) return fail("a launch still ran after {} s", kLongestWait.count());
    return fail("{}", api_.describe(state));
  }

  const driver::Driver& api_;
  CUdevice device_ = 0;
  CUstream stream_ = nullptr;
  CUevent began_ = nullptr;
  CUevent ended_ = nullptr;
  void* staging_ = nullptr;
  CUdeviceptr pool_ = 0;  // Allocating and freeing would take longer than most cases run.
  std::size_t pool_used_ = 0;
  std::vector<CUmodule> modules_;
  std::vector<CUdeviceptr> allocations_;
  bool lost_ = false;
};

}  // namespace

Result<std::unique_ptr<Executor>> make_gpu() {
  const auto api = driver::Driver::load();
  DIFFERENTIAL_TRY(api);
  auto gpu = std::make_unique<GpuExecutor>(**api);
  DIFFERENTIAL_TRY(gpu->open());
  return gpu;
}

}  // namespace longhaul::differential
