// Loaded by the CUDA driver through CUDA_INJECTION64_PATH. Appends a line for each launch to $LAUNCH_TRACE:
// "<start ns> <end ns> <registers> <local bytes> <blocks> <threads> <shared bytes> <name>". A launch that
// CUPTI lost has times of 0.
#include <cupti.h>

#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr std::size_t kBufferBytes = 32 << 20;

// Never closed: CUPTI may deliver records after static destructors have run.
std::FILE* trace = nullptr;

void CUPTIAPI give_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
  *buffer = static_cast<std::uint8_t*>(std::aligned_alloc(8, kBufferBytes));
  *size = *buffer ? kBufferBytes : 0;
  *max_records = 0;
}

void CUPTIAPI take_buffer(CUcontext context, std::uint32_t stream, std::uint8_t* buffer, std::size_t,
                          std::size_t used) {
  std::size_t dropped = 0;
  cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
  for (; dropped > 0; --dropped) std::fputs("0 0 0 0 0 0 0 dropped\n", trace);
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    const auto* kernel = reinterpret_cast<const CUpti_ActivityKernel10*>(record);
    std::fprintf(trace, "%" PRIu64 " %" PRIu64 " %u %u %" PRId64 " %d %d %s\n", kernel->start, kernel->end,
                 unsigned{kernel->registersPerThread}, kernel->localMemoryPerThread,
                 std::int64_t{kernel->gridX} * kernel->gridY * kernel->gridZ,
                 kernel->blockX * kernel->blockY * kernel->blockZ,
                 kernel->staticSharedMemory + kernel->dynamicSharedMemory,
                 kernel->name ? kernel->name : "unnamed");
  }
  std::fflush(trace);
  std::free(buffer);
}

}  // namespace

extern "C" int InitializeInjection() {
  const char* path = std::getenv("LAUNCH_TRACE");
  trace = path ? std::fopen(path, "a") : nullptr;
  if (!trace || cuptiActivityRegisterCallbacks(give_buffer, take_buffer) != CUPTI_SUCCESS ||
      cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) != CUPTI_SUCCESS) {
    std::fputs("launch_trace: cannot write $LAUNCH_TRACE, or CUPTI refused to trace kernels\n", stderr);
    return 0;
  }
  std::atexit([] { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); });
  return 1;
}
