// The cases of calls that release a resource. Those whose kernel uses the resource afterwards would fail
// natively, and stand for a kernel that natively would have ended by then.
#pragma once

#include "bench.h"

namespace calls {

inline CUtexObject texture_of(Bench& bench, Word value) {
  OK(cuMemsetD32(bench.memory, value, 1));
  const CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_LINEAR,
                                       {.linear = {bench.memory, CU_AD_FORMAT_UNSIGNED_INT32, 1, 64}}};
  const CUDA_TEXTURE_DESC sampling = {.flags = CU_TRSF_READ_AS_INTEGER};
  CUtexObject texture = 0;
  OK(cuTexObjectCreate(&texture, &resource, &sampling, nullptr));
  return texture;
}

inline void free_nothing(Bench& bench) {
  bench.behind_kernel([] {
    OK(cuMemFree(0));
    OK(cuMemFreeHost(nullptr));
  });
}

inline void texture_in_use(Bench& bench) {
  const CUtexObject texture = texture_of(bench, 21);
  REQUIRE(bench.behind_kernel([&] { OK(cuTexObjectDestroy(texture)); }, {.texture = texture}) == 21);
  CUDA_RESOURCE_DESC resource;
  REQUIRE(cuTexObjectGetResourceDesc(&resource, texture) != CUDA_SUCCESS);
}

inline void texture_destroyed_twice(Bench& bench) {
  const auto destroy_twice = [](CUtexObject texture) {
    OK(cuTexObjectDestroy(texture));
    return cuTexObjectDestroy(texture);
  };
  const CUresult when_idle = destroy_twice(texture_of(bench, 0));
  const CUtexObject texture = texture_of(bench, 0);
  bench.behind_kernel([&] { REQUIRE(destroy_twice(texture) == when_idle); });
}

struct Mapping {
  static constexpr CUmemAllocationProp kProperties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};

  explicit Mapping(std::size_t size = 2 << 20) : bytes(size) {
    OK(cuMemAddressReserve(&start, bytes, 0, 0, 0));
    map();
  }

  void map() const {
    CUmemGenericAllocationHandle handle = 0;
    const CUmemAccessDesc access = {kProperties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemCreate(&handle, bytes, &kProperties, 0));
    OK(cuMemMap(start, bytes, 0, handle, 0));
    OK(cuMemSetAccess(start, bytes, &access, 1));
    OK(cuMemRelease(handle));
  }

  void release() const {
    OK(cuMemUnmap(start, bytes));
    OK(cuMemAddressFree(start, bytes));
  }

  std::size_t bytes;
  CUdeviceptr start = 0;
};

inline bool is_known(CUdeviceptr address) {
  unsigned type = 0;
  return cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == CUDA_SUCCESS;
}

// No synchronising call follows, so the release must come by itself.
inline void mapping_in_use(Bench& bench) {
  const Mapping mapping;
  OK(cuMemsetD32(mapping.start, 22, 1));
  bench.start({.address = mapping.start});
  mapping.release();
  bench.signals->released = 1;
  REQUIRE(eventually([&] { return !is_known(mapping.start); }));
  REQUIRE(bench.signals->was_released == 1 && bench.signals->value == 22);
}

inline void mapped_again(Bench& bench) {
  const Mapping mapping;
  bench.behind_kernel([&] {
    OK(cuMemUnmap(mapping.start, mapping.bytes));
    mapping.map();
    OK(cuMemsetD32Async(mapping.start, 23, 1, bench.stream));
  });
  REQUIRE(read(mapping.start, 1)[0] == 23);
  mapping.release();
}

inline void reserved_again(Bench& bench) {
  const Mapping mapping;
  bench.behind_kernel([&] {
    mapping.release();
    CUdeviceptr start = 0;
    OK(cuMemAddressReserve(&start, mapping.bytes, 0, mapping.start, 0));
    REQUIRE(start == mapping.start);
    mapping.map();
  });
  mapping.release();
}

// Returns a size of which the device has room for one allocation, but not for two.
inline std::size_t most_of_memory() {
  constexpr std::size_t kGranularity = 2 << 20;
  std::size_t free = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&free, &total));
  return free / 5 * 3 / kGranularity * kGranularity;
}

inline void freed_pool_memory_is_allocated_again(Bench& bench) {
  const std::size_t bytes = most_of_memory();
  CUdeviceptr address = 0;
  OK(cuMemAllocAsync(&address, bytes, bench.stream));
  bench.behind_kernel([&] {
    OK(cuMemFree(address));
    OK(cuMemAlloc(&address, bytes));
  });
  OK(cuMemFree(address));
}

inline void pool_memory_in_use(Bench& bench) {
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  OK(cuDeviceGetDefaultMemPool(&pool, 0));
  OK(cuMemAllocFromPoolAsync(&address, 64, pool, bench.stream));
  OK(cuMemsetD32Async(address, 24, 1, bench.stream));
  const auto release = [&] {
    OK(cuMemFree(address));
    OK(cuMemPoolTrimTo(pool, 0));
  };
  REQUIRE(bench.behind_kernel(release, {.address = address}) == 24);
  REQUIRE(!is_known(address));
}

inline void held_frees_are_reused(Bench& bench) {
  const std::size_t bytes = most_of_memory();
  bench.behind_kernel([&] {
    for (std::size_t round = 0; round < 4; ++round) {
      CUdeviceptr address = 0;
      OK(cuMemAllocAsync(&address, bytes - round, bench.stream));
      OK(cuMemsetD32Async(address, static_cast<Word>(round), 1, bench.stream));
      OK(cuMemcpyDtoDAsync(bench.memory + (round * sizeof(Word)), address, sizeof(Word), bench.stream));
      OK(cuMemFreeAsync(address, bench.stream));
    }
  });
  REQUIRE(read(bench.memory, 4) == Words({0, 1, 2, 3}));
}

inline void held_frees_stay_in_their_stream(Bench& bench) {
  CUstream other = nullptr;
  CUdeviceptr used = 0;
  OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
  OK(cuMemAllocAsync(&used, 64, bench.stream));
  OK(cuMemsetD32Async(used, 25, 1, bench.stream));
  const auto overwrite = [&] {
    CUdeviceptr address = 0;
    OK(cuMemFreeAsync(used, bench.stream));
    OK(cuMemAllocAsync(&address, 64, other));
    OK(cuMemsetD32Async(address, 0, 1, other));
    OK(cuStreamSynchronize(other));
  };
  REQUIRE(bench.behind_kernel(overwrite, {.address = used}) == 25);
}

inline void surface_object(Bench& bench) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = {
      64, 64, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, CUDA_ARRAY3D_SURFACE_LDST};
  CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY};
  CUsurfObject surface = 0;
  OK(cuArray3DCreate(&resource.res.array.hArray, &shape));
  OK(cuSurfObjectCreate(&surface, &resource));
  bench.behind_kernel([&] { OK(cuSurfObjectDestroy(surface)); });
  OK(cuArrayDestroy(resource.res.array.hArray));
}

}  // namespace calls
