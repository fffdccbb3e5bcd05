#include "cpu_driver/fixture.h"

namespace longhaul::cpu_driver {
namespace {

using testing::ElementsAre;

TEST_F(CpuDriver, CopiesAndFillsStayInsideTheirAllocation) {
  const CUdeviceptr memory = upload({1, 2, 3, 4});
  Words host(5);
  EXPECT_EQ(cuMemcpyDtoH(host.data(), memory, 17), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyHtoD(memory + 4, host.data(), 16), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyHtoD(reinterpret_cast<CUdeviceptr>(host.data()), host.data(), 4),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(memory, 0, 5), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(memory + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(memory, 0, (SIZE_MAX / 4) + 2), CUDA_ERROR_INVALID_VALUE) << "the size wraps to 4";
  EXPECT_OK(cuMemcpyHtoD(0, nullptr, 0));

  EXPECT_OK(cuMemsetD8(memory, 0xAB, 3));
  EXPECT_OK(cuMemsetD16(memory + 4, 0x1234, 2));
  EXPECT_OK(cuMemcpyDtoD(memory + 12, memory + 8, 4));
  EXPECT_THAT(download(memory, 4), ElementsAre(0xABABAB, 0x12341234, 3, 3));

  EXPECT_EQ(cuMemFree(memory + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemFree(memory));
  EXPECT_EQ(cuMemFree(memory), CUDA_ERROR_INVALID_VALUE);
  CUdeviceptr huge = 0;
  EXPECT_EQ(cuMemAlloc(&huge, SIZE_MAX), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(CpuDriver, CopiesABoxBetweenPitches) {
  CUdeviceptr memory = 0;
  std::size_t pitch = 0;
  ASSERT_OK(cuMemAllocPitch(&memory, &pitch, 12, 4, 4));
  EXPECT_EQ(pitch, 512U);
  EXPECT_OK(cuMemsetD2D32(memory, pitch, 9, 3, 4));
  const Words source = {1, 2, 3, 4};
  const CUDA_MEMCPY3D in = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                            .srcHost = source.data(),
                            .srcPitch = 8,
                            .srcHeight = 1,
                            .dstXInBytes = 4,
                            .dstY = 1,
                            .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                            .dstDevice = memory,
                            .dstPitch = pitch,
                            .dstHeight = 2,
                            .WidthInBytes = 8,
                            .Height = 1,
                            .Depth = 2};
  EXPECT_OK(cuMemcpy3DAsync(&in, nullptr));
  Words result(12);
  CUDA_MEMCPY2D out = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                       .srcDevice = memory,
                       .srcPitch = pitch,
                       .dstMemoryType = CU_MEMORYTYPE_HOST,
                       .dstHost = result.data(),
                       .dstPitch = 12,
                       .WidthInBytes = 12,
                       .Height = 4};
  EXPECT_OK(cuMemcpy2D(&out));
  EXPECT_THAT(result, ElementsAre(9, 9, 9, 9, 1, 2, 9, 9, 9, 9, 3, 4));
  out.srcY = 1;
  EXPECT_EQ(cuMemcpy2D(&out), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(CpuDriver, AnAsynchronousCopyReadsPageableMemoryAtOnceAndPinnedMemoryInTurn) {
  const CUdeviceptr memory = upload({0, 0});
  std::uint32_t pageable = 1;
  std::uint32_t* pinned = nullptr;
  ASSERT_OK(cuMemAllocHost(reinterpret_cast<void**>(&pinned), 4));
  *pinned = 1;
  hold(nullptr);
  EXPECT_OK(cuMemcpyHtoDAsync(memory, &pageable, 4, nullptr));
  EXPECT_OK(cuMemcpyHtoDAsync(memory + 4, pinned, 4, nullptr));
  pageable = *pinned = 2;
  open_gate();
  Words result(2);
  EXPECT_OK(cuMemcpyDtoHAsync(result.data(), memory, 8, nullptr));
  EXPECT_THAT(result, ElementsAre(1, 2));
}

TEST_F(CpuDriver, KernelsReachManagedAndRegisteredMemory) {
  CUdeviceptr managed = 0, mapped = 0;
  Words host = {1};
  ASSERT_OK(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
  ASSERT_OK(cuMemHostRegister(host.data(), 4, 0));
  EXPECT_EQ(cuMemHostRegister(host.data(), 4, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  ASSERT_OK(cuMemHostGetDevicePointer(&mapped, host.data(), 0));
  std::uint32_t* managed_on_host = nullptr;
  ASSERT_OK(cuPointerGetAttribute(static_cast<void*>(&managed_on_host), CU_POINTER_ATTRIBUTE_HOST_POINTER,
                                  managed));
  *managed_on_host = 3;
  EXPECT_OK(launch("append", managed, 4));
  EXPECT_OK(launch("append", mapped, 2));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(*managed_on_host, 34U);
  EXPECT_THAT(host, ElementsAre(12));

  unsigned type = 0;
  EXPECT_OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, mapped));
  EXPECT_EQ(type, CU_MEMORYTYPE_HOST);
  EXPECT_OK(cuMemHostUnregister(host.data()));
  EXPECT_EQ(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, mapped), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemHostUnregister(host.data()), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

TEST_F(CpuDriver, AnAsynchronousFreeWaitsItsTurn) {
  CUstream stream = new_stream();
  CUdeviceptr memory = 0;
  hold(stream);
  ASSERT_OK(cuMemAllocAsync(&memory, 4, stream));
  EXPECT_OK(launch("count", memory, 6, stream));
  EXPECT_OK(cuMemcpyDtoDAsync(word, memory, 4, stream));
  EXPECT_OK(cuMemFreeAsync(memory, stream));
  open_gate();
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_THAT(download(word), ElementsAre(6));
  EXPECT_EQ(cuMemGetAddressRange(nullptr, nullptr, memory), CUDA_ERROR_NOT_FOUND);
}

TEST_F(CpuDriver, ALargeAllocationFromAPoolWithAThresholdStartsOnAPage) {
  CUmemoryPool pool = nullptr;
  cuuint64_t threshold = 1 << 30;
  CUdeviceptr address = 0;
  ASSERT_OK(cuDeviceGetDefaultMemPool(&pool, 0));
  EXPECT_OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  EXPECT_OK(cuMemAllocFromPoolAsync(&address, 1 << 20, pool, nullptr));
  EXPECT_EQ(address % 4096, 0U);
}

TEST_F(CpuDriver, MappingsTakeDeviceMemoryAndACopyMaySpanThem) {
  constexpr std::size_t kPiece = 64 << 10;
  const CUmemAllocationProp properties = {};
  std::size_t before = 0, after = 0;
  CUdeviceptr start = 0;
  EXPECT_OK(cuMemGetInfo(&before, nullptr));
  ASSERT_OK(cuMemAddressReserve(&start, 3 * kPiece, 0, 0, 0));
  for (const CUdeviceptr piece : {start, start + kPiece}) {
    CUmemGenericAllocationHandle handle = 0;
    ASSERT_OK(cuMemCreate(&handle, kPiece, &properties, 0));
    ASSERT_OK(cuMemMap(piece, kPiece, 0, handle, 0));
    EXPECT_OK(cuMemRelease(handle));
  }
  EXPECT_OK(cuMemGetInfo(&after, nullptr));
  EXPECT_EQ(before - after, 2 * kPiece);
  EXPECT_OK(cuMemsetD32(start + kPiece - 4, 7, 2));
  EXPECT_EQ(download(start + kPiece - 4, 2), Words({7, 7}));
  EXPECT_EQ(cuMemsetD8(start, 0, 2 * kPiece + 1), CUDA_ERROR_INVALID_VALUE);
  for (const CUdeviceptr piece : {start, start + kPiece}) EXPECT_OK(cuMemUnmap(piece, kPiece));
  EXPECT_OK(cuMemGetInfo(&after, nullptr));
  EXPECT_EQ(after, before);
}

}  // namespace
}  // namespace longhaul::cpu_driver
