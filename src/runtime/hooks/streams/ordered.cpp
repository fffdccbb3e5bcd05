#include "runtime/hooks/streams/ordered.h"

#include <array>

namespace longhaul::runtime::hooks {
namespace {

constexpr int kMostRangesChecked = 1024;

struct Range {
  Memory memory = Memory::Doubtful;
  std::size_t bytes_left = 0;
};

Range range_at(CUdeviceptr address) {
  unsigned type = 0;
  unsigned managed = 0;
  unsigned synchronous = 0;
  CUdeviceptr start = 0;
  std::size_t size = 0;
  std::array names = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                      CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                      CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, names.size()> values = {&type, &managed, &synchronous, &start, &size};
  if (api().cuPointerGetAttributes(names.size(), names.data(), values.data(), address) != CUDA_SUCCESS)
    return {};
  if (type == 0) return {Memory::Pageable};
  if (address < start || address - start >= size) return {};
  const std::size_t left = size - (address - start);
  if (managed == 0 && type == CU_MEMORYTYPE_HOST) return {Memory::Pinned, left};
  // With SYNC_MEMOPS, the program has asked that synchronous calls on the memory always wait. Managed memory
  // has the same rule, so such memory counts as Managed.
  return {managed != 0 || synchronous != 0 ? Memory::Managed : Memory::Device, left};
}

}  // namespace

CUresult in_order(CUstream handle, bool per_thread, const Call::Issue& call,
                  const std::function<Deferral()>& deferral, const MakeOperation& hold, bool is_brief,
                  Work work) {
  using When = Scheduler::DirectCall::When;
  const auto original = [&] { return call(named_stream(handle, per_thread)); };
  return with_runtime(original, [&](Runtime& runtime) {
    Scheduler& scheduler = runtime.scheduler();
    const Stream stream = Stream::describe(api(), handle, per_thread);
    is_brief ? runtime.timer().before_brief_work(stream) : runtime.timer().end_group();
    if (!stream.context || stream.capturing) return original();
    if (const CUresult error = scheduler.errors().lasting(stream.context); error != CUDA_SUCCESS)
      return error;
    if (const Scheduler::DirectCall direct(scheduler, stream, When::OnlyNow, work); direct) return original();
    runtime.timer().end_group();
    const Deferral decided = deferral();
    if (decided == Deferral::Hold) return scheduler.submit(stream, hold());
    if (decided == Deferral::Reject) return expect_rejection(original(), runtime.run_stats());
    const Scheduler::DirectCall direct(
        scheduler, stream, decided == Deferral::Block ? When::Blocking : When::AfterWaiting, work);
    const CUresult error = scheduler.errors().lasting(stream.context);
    return error == CUDA_SUCCESS ? original() : error;
  });
}

CUresult ahead_of_held_work(Runtime& runtime, const Stream& stream, const Call::Issue& call) {
  Scheduler& scheduler = runtime.scheduler();
  if (const Scheduler::DirectCall direct(scheduler, stream, Scheduler::DirectCall::When::OnlyNow); direct)
    return call(stream.handle);
  if (const CUresult result = scheduler.issue_early(stream, call); result != CUDA_SUCCESS) return result;
  return scheduler.submit(stream, std::make_unique<Call>([](CUstream /*unused*/) { return CUDA_SUCCESS; }));
}

bool may_be_of_held_graph() { return Runtime::instance().graph_launcher().holds_allocations(); }

bool is_on_other_device(CUdeviceptr address) {
  unsigned type = 0;
  int owner = 0;
  CUdevice current = 0;
  std::array names = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, names.size()> values = {&type, &owner};
  return address != 0 &&
         api().cuPointerGetAttributes(names.size(), names.data(), values.data(), address) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE && api().cuCtxGetDevice(&current) == CUDA_SUCCESS && owner != current;
}

bool is_of_context(CUdeviceptr address, CUstream stream) {
  CUcontext user = nullptr;
  CUcontext owner = nullptr;
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_CONTEXT;
  void* value = static_cast<void*>(&owner);
  if (api().cuStreamGetCtx(stream, &user) != CUDA_SUCCESS ||
      api().cuPointerGetAttributes(1, &name, &value, address) != CUDA_SUCCESS)
    return false;
  if (owner) return owner == user;
  // Memory from a pool or from cuMemMap has no context, and belongs to a device.
  return current_context() == user && !is_on_other_device(address);
}

bool device_has(CUdevice_attribute attribute) {
  CUdevice device = 0;
  int value = 0;
  return api().cuCtxGetDevice(&device) == CUDA_SUCCESS &&
         api().cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS && value != 0;
}

Memory memory_at(CUdeviceptr address, std::size_t bytes) {
  if (bytes == 0) return Memory::Device;
  if (address == 0) return Memory::Invalid;
  Range range = range_at(address);
  if (range.memory == Memory::Pageable || bytes <= range.bytes_left) return range.memory;
  // The range passes the end of its allocation. It may go on in adjacent mappings of device memory, but the
  // driver rejects it if it reaches a gap.
  for (int count = 0;
       count < kMostRangesChecked && range.memory == Memory::Device && bytes > range.bytes_left; ++count) {
    address += range.bytes_left;
    bytes -= range.bytes_left;
    range = range_at(address);
    if (range.memory == Memory::Pageable) return Memory::Invalid;
  }
  return Memory::Doubtful;
}

}  // namespace longhaul::runtime::hooks
