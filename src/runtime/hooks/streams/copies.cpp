// The hooks of copies and memsets. Such a call is held only if CUDA promises that it does not wait for the
// device, and if the driver would accept it. The hook could not return an error that is found later.
#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

#include "runtime/hooks/streams/ordered.h"
#include "runtime/ordering/held_fill.h"

namespace longhaul::runtime::hooks {
namespace {

using driver::Driver;

// The driver reads a pageable source of up to this size during the call, so a held copy keeps its own copy of
// the bytes. A larger source may be read only after the earlier work, which might still write it, so that
// call waits.
constexpr std::size_t kLargestStagedCopy = 64 << 10;
// A fill, or a copy within device memory, of up to this size takes microseconds.
constexpr std::size_t kMostBriefBytes = 1 << 20;

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
CUdeviceptr address_of(CUdeviceptr address) { return address; }

bool is_on_device(Memory memory) { return memory == Memory::Device || memory == Memory::Managed; }

Deferral deferral_of_async(Memory to, Memory from) {
  const bool to_device = is_on_device(to) && (is_on_device(from) || from == Memory::Pinned);
  return hold_if(to_device || (to == Memory::Pinned && is_on_device(from)), to, from);
}

// Even a copy or memset without "Async" in its name does not wait for the device, if it touches only device
// memory.
Deferral deferral_of_sync(Memory to, Memory from) {
  return hold_if(to == Memory::Device && from == Memory::Device, to, from);
}

// A held copy from a small pinned source. In a stream with no kernel or copy pending, driver 580 reads such a
// source during the call, even ahead of work that the legacy stream orders before it. Natively the stream
// would have been busy, and the source read later. So this operation waits until the earlier work has ended.
class CopyAfterEarlierWork : public Operation {
 public:
  explicit CopyAfterEarlierWork(Call::Issue copy) : copy_(std::move(copy)) {}

  CUresult issue(DeviceStream& device_stream) override {
    if (!device_stream.program_stream().blocking) return copy_(device_stream.handle());
    CUresult result = CUDA_SUCCESS;
    if (!earlier_) {
      result = create_event(api(), earlier_);
      if (result == CUDA_SUCCESS) result = api().cuEventRecord(earlier_.get(), device_stream.handle());
    }
    if (result == CUDA_SUCCESS) result = api().cuEventQuery(earlier_.get());
    return result == CUDA_SUCCESS ? copy_(device_stream.handle()) : result;
  }

 private:
  Call::Issue copy_;
  OwnedEvent earlier_;
};

template <bool PerThread, auto Real, class To, class From>
CUresult copy_async(To to, From from, std::size_t bytes, CUstream handle) {
  const auto call = [=](CUstream stream) { return (api().*Real)(to, from, bytes, stream); };
  bool from_host = std::is_pointer_v<From>;
  if constexpr (std::is_same_v<To, From>) from_host = Real == &Driver::cuMemcpyAsync;
  bool stages = false;
  bool is_pinned = false;
  const auto deferral = [&] {
    const Memory target = memory_at(address_of(to), bytes);
    const Memory source = memory_at(address_of(from), bytes);
    is_pinned = source == Memory::Pinned;
    stages = from_host && is_on_device(target) && source == Memory::Pageable && bytes <= kLargestStagedCopy &&
             !device_has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
    return stages ? Deferral::Hold : deferral_of_async(target, source);
  };
  const auto hold = [&]() -> std::unique_ptr<Operation> {
    if (is_pinned && bytes <= kLargestStagedCopy) return std::make_unique<CopyAfterEarlierWork>(call);
    if (!stages) return std::make_unique<Call>(call);
    const auto* source = reinterpret_cast<const std::byte*>(address_of(from));
    return std::make_unique<Call>(
        [to = address_of(to), staged = std::vector(source, source + bytes)](CUstream stream) {
          return api().cuMemcpyHtoDAsync_v2(to, staged.data(), staged.size(), stream);
        });
  };
  const bool is_brief = !from_host && !std::is_pointer_v<To> && bytes <= kMostBriefBytes;
  return in_order(handle, PerThread, std::cref(call), std::cref(deferral), std::cref(hold), is_brief);
}

template <bool PerThread>
CUresult copy_to_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                      std::size_t bytes, CUstream handle) {
  return in_order(
      handle, PerThread,
      [=](CUstream stream) {
        return api().cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, stream);
      },
      [&] { return deferral_of_async(memory_at(to, bytes), memory_at(from, bytes)); });
}

// Describes the source or the destination of a copy in two or three dimensions.
struct Side {
  CUmemorytype type;
  CUdeviceptr address;
  std::size_t x, y, z, pitch, height;

  // Returns the kind of memory that the copy touches. A CUDA array counts as device memory, and its bounds
  // are not checked here.
  Memory memory(std::size_t width, std::size_t rows, std::size_t layers) const {
    if (type == CU_MEMORYTYPE_ARRAY) return Memory::Device;
    if (width == 0 || rows == 0 || layers == 0) return Memory::Device;
    if (rows * layers > 1 && x + width > pitch) return Memory::Doubtful;
    return memory_at(address, ((((z + layers - 1) * height) + y + rows - 1) * pitch) + x + width);
  }
};

template <class Copy>
std::pair<Memory, Memory> memories_of(const Copy& copy) {
  const auto address = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST ? address_of(host) : device;
  };
  Side to = {copy.dstMemoryType,
             address(copy.dstMemoryType, copy.dstHost, copy.dstDevice),
             copy.dstXInBytes,
             copy.dstY,
             0,
             copy.dstPitch,
             0};
  Side from = {copy.srcMemoryType,
               address(copy.srcMemoryType, copy.srcHost, copy.srcDevice),
               copy.srcXInBytes,
               copy.srcY,
               0,
               copy.srcPitch,
               0};
  std::size_t layers = 1;
  if constexpr (requires { copy.Depth; }) {
    layers = copy.Depth;
    std::tie(to.z, to.height, from.z, from.height) =
        std::tie(copy.dstZ, copy.dstHeight, copy.srcZ, copy.srcHeight);
  }
  return {to.memory(copy.WidthInBytes, copy.Height, layers),
          from.memory(copy.WidthInBytes, copy.Height, layers)};
}

template <bool PerThread, auto Real, class Copy>
CUresult copy_box_async(const Copy* pointer, CUstream handle) {
  if (!pointer) return (api().*Real)(pointer, handle);
  return in_order(
      handle, PerThread, [copy = *pointer](CUstream stream) { return (api().*Real)(&copy, stream); },
      [&] { return std::apply(deferral_of_async, memories_of(*pointer)); });
}

// Handles a copy or memset that has no stream parameter. `original` makes the call now, and `later` makes its
// asynchronous form if it is held.
template <class Original, class Later, class Decide>
CUresult on_default_stream(bool per_thread, std::array<CUdeviceptr, 2> touched, const Original& original,
                           const Later& later, const Decide& deferral) {
  // CUDA orders such a call with the work of each device whose memory it touches.
  bool spans_devices = false;
  with_runtime([] { return CUDA_SUCCESS; },
               [&](Runtime& runtime) {
                 spans_devices =
                     !runtime.scheduler().is_idle() && std::ranges::any_of(touched, is_on_other_device);
                 if (spans_devices) runtime.scheduler().wait_for_all();
                 return CUDA_SUCCESS;
               });
  const auto decide = [&] { return spans_devices ? Deferral::Wait : deferral(); };
  const auto call = [&](CUstream /*unused*/) {
    // A call that waits for the device also returns a cancellation, or the failure of a held call.
    ContextErrors& errors = Runtime::instance().scheduler().errors();
    const bool may_fail = errors.any() && deferral() == Deferral::Wait;
    const CUresult error = may_fail ? errors.take(current_context()) : CUDA_SUCCESS;
    return error == CUDA_SUCCESS ? original() : error;
  };
  return in_order(nullptr, per_thread, std::cref(call), std::cref(decide),
                  [&] { return std::make_unique<Call>(later); });
}

template <auto Real, bool PerThread, class To, class From>
CUresult copy(To to, From from, std::size_t bytes) {
  return on_default_stream(
      PerThread, {address_of(to), address_of(from)}, [&] { return (api().*Real)(to, from, bytes); },
      [=](CUstream stream) {
        return api().cuMemcpyDtoDAsync_v2(address_of(to), address_of(from), bytes, stream);
      },
      [&] {
        return std::is_same_v<To, From>
                   ? deferral_of_sync(memory_at(address_of(to), bytes), memory_at(address_of(from), bytes))
                   : Deferral::Wait;
      });
}

template <auto Real, bool PerThread, class Copy>
CUresult copy_box(const Copy* pointer) {
  if (!pointer) return (api().*Real)(pointer);
  const auto later = [copy = *pointer](CUstream stream) {
    if constexpr (requires { copy.Depth; }) {
      return api().cuMemcpy3DAsync_v2(&copy, stream);
    } else {
      return api().cuMemcpy2DAsync_v2(&copy, stream);
    }
  };
  return on_default_stream(
      PerThread, {pointer->dstDevice, pointer->srcDevice}, [&] { return (api().*Real)(pointer); }, later,
      [&] { return std::apply(deferral_of_sync, memories_of(*pointer)); });
}

template <class Value>
Memory filled_memory(CUdeviceptr to, Value /*unused*/, std::size_t count) {
  return to % sizeof(Value) == 0 || count == 0 ? memory_at(to, count * sizeof(Value)) : Memory::Invalid;
}

template <class Value>
Memory filled_memory(CUdeviceptr to, std::size_t pitch, Value /*unused*/, std::size_t width,
                     std::size_t rows) {
  const Side side = {CU_MEMORYTYPE_DEVICE, to, 0, 0, 0, pitch, 0};
  return (to | pitch) % sizeof(Value) == 0 ? side.memory(width * sizeof(Value), rows, 1) : Memory::Doubtful;
}

Deferral deferral_of_fill(Memory memory) {
  return hold_if(is_on_device(memory) || memory == Memory::Pinned, memory);
}

template <bool PerThread, auto Real, class Value>
CUresult fill_async(CUdeviceptr to, Value value, std::size_t count, CUstream handle) {
  const auto call = [=](CUstream stream) { return (api().*Real)(to, value, count, stream); };
  Memory memory = Memory::Doubtful;
  return in_order(
      handle, PerThread, std::cref(call),
      [&] { return deferral_of_fill(memory = filled_memory(to, value, count)); },
      [&]() -> std::unique_ptr<Operation> {
        if (memory != Memory::Device || !is_of_context(to, named_stream(handle, PerThread)))
          return std::make_unique<Call>(call);
        return held_fill({to, count * sizeof(Value), ~0U / std::numeric_limits<Value>::max() * value}, call);
      },
      count <= kMostBriefBytes / sizeof(Value));
}

template <bool PerThread, auto Real, class Value>
CUresult fill_async(CUdeviceptr to, std::size_t pitch, Value value, std::size_t width, std::size_t rows,
                    CUstream handle) {
  return in_order(
      handle, PerThread,
      [=](CUstream stream) { return (api().*Real)(to, pitch, value, width, rows, stream); },
      [&] { return deferral_of_fill(filled_memory(to, pitch, value, width, rows)); });
}

template <auto Real, bool PerThread, auto Later, class... Args>
CUresult fill(CUdeviceptr to, Args... args) {
  return on_default_stream(
      PerThread, {to, 0}, [&] { return (api().*Real)(to, args...); },
      [=](CUstream stream) { return (api().*Later)(to, args..., stream); },
      [&] { return deferral_of_sync(filled_memory(to, args...), Memory::Device); });
}

}  // namespace

void* find_copy_hook(std::string_view symbol) {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LONGHAUL_ASYNC(call, hook) LONGHAUL_EITHER_STREAM(call, _ptsz, hook, call)
#define LONGHAUL_DEFAULT(call, hook, ...)                                              \
  LONGHAUL_HOOK(call, hook<&Driver::call, false __VA_OPT__(, &Driver::) __VA_ARGS__>), \
      LONGHAUL_HOOK(call##_ptds, hook<&Driver::call##_ptds, true __VA_OPT__(, &Driver::) __VA_ARGS__>)
#define LONGHAUL_FILL(call) \
  LONGHAUL_ASYNC(call##Async, fill_async), LONGHAUL_DEFAULT(call##_v2, fill, call##Async)
  // NOLINTEND(bugprone-macro-parentheses)
  static const std::array hooks = {
      LONGHAUL_ASYNC(cuMemcpyAsync, copy_async),
      LONGHAUL_ASYNC(cuMemcpyHtoDAsync_v2, copy_async),
      LONGHAUL_ASYNC(cuMemcpyDtoHAsync_v2, copy_async),
      LONGHAUL_ASYNC(cuMemcpyDtoDAsync_v2, copy_async),
      LONGHAUL_ASYNC(cuMemcpy2DAsync_v2, copy_box_async),
      LONGHAUL_ASYNC(cuMemcpy3DAsync_v2, copy_box_async),
      LONGHAUL_EITHER_STREAM(cuMemcpyPeerAsync, _ptsz, copy_to_peer),
      LONGHAUL_DEFAULT(cuMemcpy, copy),
      LONGHAUL_DEFAULT(cuMemcpyDtoD_v2, copy),
      LONGHAUL_DEFAULT(cuMemcpyDtoH_v2, copy),
      LONGHAUL_DEFAULT(cuMemcpyHtoD_v2, copy),
      LONGHAUL_DEFAULT(cuMemcpy2D_v2, copy_box),
      LONGHAUL_DEFAULT(cuMemcpy2DUnaligned_v2, copy_box),
      LONGHAUL_DEFAULT(cuMemcpy3D_v2, copy_box),
      LONGHAUL_FILL(cuMemsetD8),
      LONGHAUL_FILL(cuMemsetD16),
      LONGHAUL_FILL(cuMemsetD32),
      LONGHAUL_FILL(cuMemsetD2D8),
      LONGHAUL_FILL(cuMemsetD2D16),
      LONGHAUL_FILL(cuMemsetD2D32),
  };
#undef LONGHAUL_FILL
#undef LONGHAUL_DEFAULT
#undef LONGHAUL_ASYNC
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
