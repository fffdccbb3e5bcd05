// Allocation, and questions about pointers.
#include "cpu_driver/memory.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "cpu_driver/api.h"
#include "cpu_driver/capture.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/stream.h"

namespace longhaul::cpu_driver {
namespace {

using interpreter::address_of;
using interpreter::host_pointer;
using interpreter::RegionKind;
using Kind = Allocation::Kind;

constexpr std::size_t kPitchAlignment = 512;

interpreter::Memory& device_memory() { return the_driver().device().memory(); }

struct Located {
  Address base = 0;
  std::uint64_t bytes = 0;
  Allocation allocation;  // A module's variable has the default one.

  bool on_host() const { return allocation.kind == Kind::Pinned || allocation.kind == Kind::Registered; }
};

std::optional<Located> locate(Address address) {
  const std::optional<interpreter::Region> region = device_memory().find(address);
  if (!region) return std::nullopt;
  const auto found = the_driver().allocations.find(region->base);
  return Located{region->base, region->bytes,
                 found != the_driver().allocations.end() ? found->second : Allocation{}};
}

Located located(Address address, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  const std::optional<Located> found = locate(address);
  if (!found) throw Failure{otherwise};
  return *found;
}

void note_allocation(Address base, std::size_t bytes, Context& context, Kind kind, unsigned flags) {
  Driver& driver = the_driver();
  driver.allocations[base] = {kind,  driver.new_id(), context.id, driver.contexts.of(context),
                              flags, context.device,  bytes};
}

// Programs rely on a GPU's large allocations starting on a page.
std::uint64_t alignment_for(std::size_t bytes) {
  constexpr std::uint64_t kPageBytes = 4096;
  return bytes >= (1 << 20) ? kPageBytes : interpreter::Memory::kAlignment;
}

Address allocate_in(Context& context, std::size_t bytes, Kind kind, unsigned flags = 0) {
  context.check();
  the_driver().scheduler.wait_for_loads(context.domain);
  require(bytes <= free_bytes(context.device), CUDA_ERROR_OUT_OF_MEMORY);
  const Result<Address> address =
      kind == Kind::Managed ? the_driver().managed.allocate(device_memory(), bytes, flags)
                            : device_memory().allocate(bytes, RegionKind::Allocation, alignment_for(bytes));
  require(address.has_value(), CUDA_ERROR_OUT_OF_MEMORY);
  note_allocation(*address, bytes, context, kind, flags);
  return *address;
}

Address allocate_now(std::size_t bytes, Kind kind, unsigned flags = 0) {
  const std::shared_ptr<Context> context = usable_context();
  refuse_unsafe_call_during_capture();
  return allocate_in(*context, bytes, kind, flags);
}

void free_region(Address base, Kind kind) {
  the_driver().managed.forget(base);
  (void)device_memory().free(base, kind == Kind::Registered ? RegionKind::Host : RegionKind::Allocation);
}

// Takes the allocation off the books. Managed memory is freed as device memory is.
void forget_allocation(Address base, Kind kind, CUresult otherwise) {
  auto& allocations = the_driver().allocations;
  const auto found = allocations.find(base);
  require(found != allocations.end(), otherwise);
  require(kind == (found->second.kind == Kind::Managed ? Kind::Device : found->second.kind), otherwise);
  allocations.erase(found);
}

// Waits for the device first, as a GPU's driver does. Programs rely on that, and can deadlock on it.
// It does not wait for memory from a pool.
CUresult free_when_idle(Address base, Kind kind, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  const std::shared_ptr<Context> context = usable_context();
  if (base == 0 && kind != Kind::Registered) return CUDA_SUCCESS;
  refuse_unsafe_call_during_capture();
  const std::optional<Located> place = locate(base);
  if (!place || !place->allocation.is_of_pool) synchronize(*context);
  forget_allocation(base, kind, otherwise);
  free_region(base, kind);
  return CUDA_SUCCESS;
}

template <class T>
void store_attribute(void* data, T value) {
  require(data != nullptr);
  std::memcpy(data, &value, sizeof value);  // NOLINT(bugprone-sizeof-expression): T may be a handle
}

// Memory that the driver does not know gets zeros.
void answer_pointer_attribute(void* data, CUpointer_attribute attribute, Address address) {
  const std::optional<Located> found = locate(address);
  const Located place = found.value_or(Located{});
  const bool managed = place.allocation.kind == Kind::Managed;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return store_attribute(data, place.allocation.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: {
      const unsigned type = place.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
      return store_attribute(data, found ? type : 0U);
    }
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return store_attribute<Address>(data, found ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return store_attribute<Address>(data, place.on_host() || managed ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return store_attribute(data, place.allocation.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store_attribute<unsigned>(data, managed ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return store_attribute<unsigned>(data, 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store_attribute<int>(data, found ? place.allocation.device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return store_attribute(data, place.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return store_attribute(data, place.bytes);
    default:
      unsupported(fmt::format("pointer attribute {}", static_cast<int>(attribute)));
  }
}

// All memory is equally near, so advice about managed memory is only checked.
CUresult accept_advice(Address address, std::size_t bytes) {
  usable_context();
  require(device_memory().find(address, bytes).has_value());
  return CUDA_SUCCESS;
}

CUresult accept_prefetch(Address address, std::size_t bytes) {
  require(!the_driver().settings.exclusive_managed, CUDA_ERROR_INVALID_DEVICE);
  return accept_advice(address, bytes);
}

}  // namespace

std::uint64_t gpu_capacity() { return device_memory().capacity() / the_driver().gpus.size(); }

// Variables, and host memory from the driver, count against every GPU.
std::uint64_t free_bytes(CUdevice device) {
  const Driver& driver = the_driver();
  std::uint64_t used = device_memory().used();
  for (const Address base : driver.foreign_memory(device)) used -= driver.allocations.at(base).bytes;
  return gpu_capacity() - std::min(used, gpu_capacity());
}

Residence residence_of(Address address) {
  const std::optional<Located> place = locate(address);
  if (!place) return Residence::Pageable;
  return place->allocation.kind == Kind::Device ? Residence::Device : Residence::Pinned;
}

bool is_host_memory(Address address) {
  const std::optional<Located> place = locate(address);
  return !place || place->on_host();
}

void free_allocations_of(std::uint64_t context_id) {
  std::erase_if(the_driver().allocations, [&](const auto& entry) {
    if (entry.second.context_id != context_id) return false;
    free_region(entry.first, entry.second.kind);
    return true;
  });
}

CUresult api::cuMemGetInfo_v2(size_t* free, size_t* total) {
  const CUdevice device = usable_context()->device;
  answer_if_asked(free, free_bytes(device));
  answer_if_asked(total, gpu_capacity());
  return CUDA_SUCCESS;
}

CUresult api::cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  require(address != nullptr && bytes != 0);
  return answer(address, allocate_now(bytes, Kind::Device));
}

CUresult api::cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t row_bytes, size_t rows,
                                 unsigned element_bytes) {
  require(rows != 0 && (element_bytes == 4 || element_bytes == 8 || element_bytes == 16));
  require(row_bytes <= device_memory().capacity() / rows, CUDA_ERROR_OUT_OF_MEMORY);
  answer(pitch, (row_bytes + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment);
  return api::cuMemAlloc_v2(address, *pitch * rows);
}

CUresult api::cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned flags) {
  require(address != nullptr && bytes != 0 && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
  return answer(address, allocate_now(bytes, Kind::Managed, flags));
}

CUresult api::cuMemFree_v2(CUdeviceptr address) { return free_when_idle(address, Kind::Device); }

CUresult api::cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream handle) {
  const StreamRef stream(handle);
  require(address != nullptr);
  if (stream->capture() != nullptr) unsupported("an allocation node in a graph");
  *address = bytes == 0 ? 0 : allocate_in(stream.context(), bytes, Kind::Device);
  if (bytes != 0) the_driver().allocations.at(*address).is_of_pool = true;
  return CUDA_SUCCESS;
}

CUresult api::cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  const StreamRef stream(handle);
  stream.context().check();
  if (address == 0) return CUDA_SUCCESS;
  if (stream->capture() != nullptr) unsupported("a free node in a graph");
  forget_allocation(address, Kind::Device, CUDA_ERROR_INVALID_VALUE);
  stream.enqueue(Release{address});
  return CUDA_SUCCESS;
}

CUresult api::cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  require(pointer != nullptr &&
          flags <= (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED));
  return answer(pointer, host_pointer(bytes == 0 ? 0 : allocate_now(bytes, Kind::Pinned, flags)));
}

CUresult api::cuMemAllocHost_v2(void** pointer, size_t bytes) {
  return api::cuMemHostAlloc(pointer, bytes, 0);
}

CUresult api::cuMemFreeHost(void* pointer) { return free_when_idle(address_of(pointer), Kind::Pinned); }

CUresult api::cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned flags) {
  const std::shared_ptr<Context> context = usable_context();
  require(pointer != nullptr && bytes != 0);
  refuse_unsafe_call_during_capture();
  require(device_memory().register_host(pointer, bytes).has_value(),
          CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  note_allocation(address_of(pointer), bytes, *context, Kind::Registered, flags);
  return CUDA_SUCCESS;
}

CUresult api::cuMemHostUnregister(void* pointer) {
  return free_when_idle(address_of(pointer), Kind::Registered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult api::cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned flags) {
  require(flags == 0 && located(address_of(pointer)).on_host());
  return answer(address, address_of(pointer));
}

CUresult api::cuMemHostGetFlags(unsigned* flags, void* pointer) {
  const Located place = located(address_of(pointer));
  require(place.on_host());
  return answer(flags, place.allocation.flags | CU_MEMHOSTALLOC_DEVICEMAP);
}

CUresult api::cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  const Located place = located(address, CUDA_ERROR_NOT_FOUND);
  answer_if_asked(base, place.base);
  answer_if_asked(bytes, place.bytes);
  return CUDA_SUCCESS;
}

CUresult api::cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  const Located place = located(address);
  require(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || place.allocation.kind != Kind::Device);
  answer_pointer_attribute(data, attribute, address);
  return CUDA_SUCCESS;
}

CUresult api::cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                     CUdeviceptr address) {
  require(attributes != nullptr && data != nullptr);
  for (unsigned i = 0; i < count; ++i) answer_pointer_attribute(data[i], attributes[i], address);
  return CUDA_SUCCESS;
}

CUresult api::cuMemAdvise(CUdeviceptr address, size_t bytes, CUmem_advise /*advice*/, CUdevice /*device*/) {
  return accept_advice(address, bytes);
}

CUresult api::cuMemAdvise_v2(CUdeviceptr address, size_t bytes, CUmem_advise /*advice*/,
                             CUmemLocation /*location*/) {
  return accept_advice(address, bytes);
}

CUresult api::cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUdevice /*device*/,
                                 CUstream /*stream*/) {
  return accept_prefetch(address, bytes);
}

CUresult api::cuMemPrefetchAsync_v2(CUdeviceptr address, size_t bytes, CUmemLocation /*location*/,
                                    unsigned /*flags*/, CUstream /*stream*/) {
  return accept_prefetch(address, bytes);
}

CUresult api::cuStreamAttachMemAsync(CUstream handle, CUdeviceptr address, size_t bytes, unsigned flags) {
  const StreamRef stream(handle);
  const Located place = located(address);
  const bool single = flags == CU_MEM_ATTACH_SINGLE;
  require(single ? !stream.legacy() : flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
  require(address == place.base && (bytes == 0 || bytes == place.bytes));
  the_driver().managed.attach(address, {flags, single ? stream->id : 0},
                              stream.enqueue(Marker{}, stream.predecessors()));
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
