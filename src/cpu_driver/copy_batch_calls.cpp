// A batch of copies runs as single copies, one after another.
#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/memory.h"
#include "cpu_driver/stream.h"

namespace longhaul::cpu_driver {

CUresult api::cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                                    CUmemcpyAttributes* attributes, size_t* firsts, size_t runs,
                                    CUstream handle) {
  const StreamRef stream(handle);
  require(to != nullptr && from != nullptr && sizes != nullptr && attributes != nullptr && firsts != nullptr);
  require(runs > 0 && runs <= count && firsts[0] == 0 && !stream.legacy());
  if (stream->capture() != nullptr) unsupported("a batch of copies in a graph");
  for (std::size_t i = 0, run = 0; i < count; ++i) {
    if (run + 1 < runs && firsts[run + 1] == i) ++run;
    api::cuMemcpyAsync(to[i], from[i], sizes[i], handle);
    // A single copy reads only a pageable source during the call.
    if (attributes[run].srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL &&
        residence_of(from[i]) != Residence::Pageable)
      stream.synchronize();
  }
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
