// The cases of copies. Each overwrites its arguments once the call has returned.
#pragma once

#include <algorithm>

#include "bench.h"

namespace calls {

inline void pageable_copy(Bench& bench) {
  const Words expected = numbered((2 << 20) / sizeof(Word));
  Words source = expected;
  bench.behind_kernel([&] {
    OK(cuMemsetD32Async(bench.memory, 0, source.size(), bench.stream));
    OK(cuMemcpyHtoDAsync(bench.memory, source.data(), source.size() * sizeof(Word), bench.stream));
    std::ranges::fill(source, 0);
  });
  REQUIRE(read(bench.memory, expected.size()) == expected);
}

inline void pageable_rows(Bench& bench) {
  Words source = numbered(16);
  bench.behind_kernel([&] {
    CUDA_MEMCPY2D copy = {.srcXInBytes = 4,
                          .srcY = 1,
                          .srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = source.data(),
                          .srcPitch = 16,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = bench.memory,
                          .dstPitch = 8,
                          .WidthInBytes = 8,
                          .Height = 2};
    OK(cuMemcpy2DAsync(&copy, bench.stream));
    copy.Height = 0;
    std::ranges::fill(source, 0);
  });
  REQUIRE(read(bench.memory, 4) == Words({6, 7, 10, 11}));
}

inline void pageable_layers(Bench& bench) {
  Words source = numbered(36);
  bench.behind_kernel([&] {
    const CUDA_MEMCPY3D copy = {.srcXInBytes = 8,
                                .srcY = 1,
                                .srcZ = 1,
                                .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .srcDevice = address_of(source.data()),
                                .srcPitch = 16,
                                .srcHeight = 3,
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice = bench.memory,
                                .dstPitch = 4,
                                .dstHeight = 2,
                                .WidthInBytes = 4,
                                .Height = 2,
                                .Depth = 2};
    OK(cuMemcpy3DAsync(&copy, bench.stream));
    std::ranges::fill(source, 0);
  });
  REQUIRE(read(bench.memory, 4) == Words({19, 23, 31, 35}));
}

// Earlier work changes the pinned source, which must therefore be read in the stream's order.
inline void batch_of_copies(Bench& bench) {
  Words source = {7, 8};
  bench.behind_kernel([&] {
    std::array<CUdeviceptr, 3> to = {bench.memory, bench.memory + 4, bench.memory + 8};
    std::array<CUdeviceptr, 3> from = {address_of(source.data()), address_of(&source[1]),
                                       address_of(bench.pinned)};
    std::array<std::size_t, 3> sizes = {4, 4, 4};
    std::array<CUmemcpyAttributes, 2> attributes = {
        {{CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL}, {CU_MEMCPY_SRC_ACCESS_ORDER_STREAM}}};
    std::array<std::size_t, 2> firsts = {0, 2};
    OK(cuMemsetD32Async(address_of(bench.pinned), 9, 1, bench.stream));
    OK(cuMemcpyBatchAsync(to.data(), from.data(), sizes.data(), 3, attributes.data(), firsts.data(), 2,
                          bench.stream));
    to = from = {};
    std::ranges::fill(source, 0);
  });
  REQUIRE(read(bench.memory, 3) == Words({7, 8, 9}));
}

inline void array_copies(Bench& bench) {
  const CUDA_ARRAY_DESCRIPTOR shape = {64, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1};
  CUarray first = nullptr;
  CUarray second = nullptr;
  OK(cuArrayCreate(&first, &shape));
  OK(cuArrayCreate(&second, &shape));
  Words source = numbered(4);
  bench.behind_kernel([&] {
    OK(cuMemcpyHtoAAsync(first, 8, source.data(), 16, bench.stream));
    std::ranges::fill(source, 0);
    OK(cuMemcpyAtoA(second, 0, first, 12, 12));
    OK(cuMemcpyAtoD(bench.memory, second, 4, 8));
    OK(cuMemcpyDtoA(first, 0, bench.memory, 8));
    OK(cuMemcpyAtoHAsync(bench.pinned, first, 4, 8, bench.stream));
  });
  REQUIRE(Words(bench.pinned, bench.pinned + 2) == Words({4, 1}));
}

inline void batch_of_boxes(Bench& bench) {
  bench.behind_kernel([&] {
    CUDA_MEMCPY3D_BATCH_OP copy = {.src = {CU_MEMCPY_OPERAND_TYPE_POINTER, {{bench.memory}}},
                                   .dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, {{bench.memory + 64}}},
                                   .extent = {4, 2, 1},
                                   .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    OK(cuMemsetD32Async(bench.memory, 11, 2, bench.stream));
    OK(cuMemcpy3DBatchAsync(1, &copy, 0, bench.stream));
    Words source = numbered(4);
    copy.src.op.ptr = {address_of(source.data()), 8};
    copy.dst.op.ptr.ptr += 8;
    copy.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
    OK(cuMemcpy3DBatchAsync(1, &copy, 0, bench.stream));
    std::ranges::fill(source, 0);
    copy.extent = {};
  });
  REQUIRE(read(bench.memory + 64, 4) == Words({11, 11, 1, 3}));
}

inline void batch_of_prefetches(Bench& bench) {
  CUdeviceptr managed = 0;
  std::size_t bytes = 2 << 20;
  OK(cuMemAllocManaged(&managed, bytes, CU_MEM_ATTACH_GLOBAL));
  bench.behind_kernel([&] {
    CUmemLocation place = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    std::size_t first = 0;
    OK(cuMemPrefetchBatchAsync(&managed, &bytes, 1, &place, &first, 1, 0, bench.stream));
    OK(cuMemDiscardBatchAsync(&managed, &bytes, 1, 0, bench.stream));
    OK(cuMemDiscardAndPrefetchBatchAsync(&managed, &bytes, 1, &place, &first, 1, 0, bench.stream));
    OK(cuMemsetD32Async(managed, 12, 1, bench.stream));
  });
  REQUIRE(read(managed, 1)[0] == 12);
}

}  // namespace calls
