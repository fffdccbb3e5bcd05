// The hooks of copies and memsets. Such a call is held only if CUDA promises that it does not wait for the
// device, and if the driver would accept it. The hook could not return an error that is found later.
#include <algorithm>
#include <limits>
#include <type_traits>

#include "runtime/device/stall_notice.h"
#include "runtime/hooks/streams/held_copy.h"
#include "runtime/operations/held_fill.h"

namespace longhaul::runtime::hooks {
namespace {

using driver::Driver;

// A fill, or a copy within device memory, of up to this size takes microseconds.
constexpr std::size_t kMostBriefBytes = 1 << 20;

// Even a copy or memset without "Async" in its name does not wait for the device, if it touches only device
// memory, unless the context has the flag CU_CTX_SYNC_MEMOPS.
Deferral deferral_of_sync(Memory to, Memory from) {
  constexpr unsigned kSyncMemops = 0x80;  // The oldest headers that longhaul builds with lack the name.
  unsigned flags = 0;
  const bool may_return = api().cuCtxGetFlags(&flags) == CUDA_SUCCESS && (flags & kSyncMemops) == 0;
  const Deferral deferral = hold_if(may_return && to == Memory::Device && from == Memory::Device, to, from);
  const auto blocks = [](Memory memory) { return memory == Memory::Managed || is_on_host(memory); };
  return deferral == Deferral::Wait && (!may_return || blocks(to) || blocks(from)) ? Deferral::Block
                                                                                   : deferral;
}

template <bool PerThread, auto Real, class To, class From>
CUresult copy_async(To to, From from, std::size_t bytes, CUstream handle) {
  const auto call = [=](CUstream stream) { return (api().*Real)(to, from, bytes, stream); };
  bool from_host = std::is_pointer_v<From>;
  if constexpr (std::is_same_v<To, From>) from_host = Real == &Driver::cuMemcpyAsync;
  Memory source = Memory::Doubtful;
  bool stages = false;
  const auto deferral = [&] {
    const Memory target = memory_at(address_of(to), bytes);
    source = memory_at(address_of(from), bytes);
    stages = from_host && can_stage(target, source, bytes, std::is_pointer_v<From>);
    return stages ? Deferral::Hold : deferral_of_async(target, source, bytes);
  };
  const auto hold = [&]() -> std::unique_ptr<Operation> {
    if (!stages) return held_copy(call, may_be_read_early(source, bytes));
    return std::make_unique<Call>(
        [to = address_of(to), staged = stage({address_of(from), bytes})](CUstream stream) {
          return api().cuMemcpyHtoDAsync_v2(to, staged->data(), staged->size(), stream);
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
      [&] { return deferral_of_async(memory_at(to, bytes), memory_at(from, bytes), bytes); });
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
    if ((rows * layers > 1 && x + width > pitch) || (layers > 1 && y + rows > height))
      return Memory::Doubtful;
    return memory_at(address, ((((z + layers - 1) * height) + y + rows - 1) * pitch) + x + width);
  }
};

template <class Copy>
std::size_t layers_of(const Copy& copy) {
  if constexpr (requires { copy.Depth; }) return copy.Depth;
  return 1;
}

// Returns the destination and the source.
template <class Copy>
std::pair<Side, Side> sides_of(const Copy& copy) {
  const auto side = [](CUmemorytype type, const void* host, CUdeviceptr device, std::size_t x, std::size_t y,
                       std::size_t pitch) {
    return Side{type, type == CU_MEMORYTYPE_HOST ? address_of(host) : device, x, y, 0, pitch, 0};
  };
  Side to =
      side(copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstXInBytes, copy.dstY, copy.dstPitch);
  Side from =
      side(copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcXInBytes, copy.srcY, copy.srcPitch);
  if constexpr (requires { copy.Depth; }) {
    std::tie(to.z, to.height, from.z, from.height) =
        std::tie(copy.dstZ, copy.dstHeight, copy.srcZ, copy.srcHeight);
  }
  return {to, from};
}

template <class Copy>
std::pair<Memory, Memory> memories_of(const Copy& copy) {
  const auto [to, from] = sides_of(copy);
  return {to.memory(copy.WidthInBytes, copy.Height, layers_of(copy)),
          from.memory(copy.WidthInBytes, copy.Height, layers_of(copy))};
}

template <class Copy>
SourceRows source_of(const Copy& copy) {
  const Side from = sides_of(copy).second;
  const std::size_t layer_pitch = from.pitch * from.height;
  return {.start = from.address + (from.z * layer_pitch) + (from.y * from.pitch) + from.x,
          .width = copy.WidthInBytes,
          .rows = copy.Height,
          .layers = layers_of(copy),
          .row_pitch = from.pitch,
          .layer_pitch = layer_pitch};
}

template <auto Real, class Copy>
Call::Issue with_staged_source(Copy copy) {
  const Staged staged = stage(source_of(copy));
  copy.srcMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcHost = staged->data();
  copy.srcXInBytes = copy.srcY = 0;
  copy.srcPitch = copy.WidthInBytes;
  if constexpr (requires { copy.Depth; }) {
    copy.srcZ = 0;
    copy.srcHeight = copy.Height;
  }
  return [copy, staged](CUstream stream) { return (api().*Real)(&copy, stream); };
}

// `original` makes the call now, and `Later` makes `copy` if the call is held. It is held only if
// `is_equivalent` says that the two have the same effect.
template <auto Later, class Copy, class Equivalent>
CUresult box_in_order(CUstream handle, bool per_thread, const Call::Issue& original, const Copy& copy,
                      const Equivalent& is_equivalent) {
  bool stages = false;
  bool reads_early = false;
  const auto deferral = [&] {
    if (!is_equivalent()) return Deferral::Wait;
    const auto [target, source] = memories_of(copy);
    const std::size_t bytes = source_of(copy).bytes();
    stages = copy.srcMemoryType != CU_MEMORYTYPE_DEVICE &&
             can_stage(target, source, bytes, copy.srcMemoryType == CU_MEMORYTYPE_HOST);
    reads_early = may_be_read_early(source, bytes);
    return stages ? Deferral::Hold : deferral_of_async(target, source, bytes);
  };
  const auto hold = [&] {
    if (stages) return held_copy(with_staged_source<Later>(copy), false);
    return held_copy([copy](CUstream stream) { return (api().*Later)(&copy, stream); }, reads_early);
  };
  return in_order(handle, per_thread, original, std::cref(deferral), std::cref(hold));
}

template <bool PerThread, auto Real, class Copy>
CUresult copy_box_async(const Copy* pointer, CUstream handle) {
  if (!pointer) return (api().*Real)(pointer, handle);
  return box_in_order<Real>(
      handle, PerThread, [&](CUstream stream) { return (api().*Real)(pointer, stream); }, *pointer,
      [] { return true; });
}

bool waits(Deferral deferral) { return deferral == Deferral::Block || deferral == Deferral::Wait; }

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
                 if (!spans_devices) return CUDA_SUCCESS;
                 const StallNotice notice("cuMemcpy or cuMemset", "it touches the memory of another GPU");
                 runtime.scheduler().wait_for_all();
                 return CUDA_SUCCESS;
               });
  const auto decide = [&] { return spans_devices ? Deferral::Block : deferral(); };
  const auto call = [&](CUstream /*unused*/) {
    // A call that waits for the device also returns a cancellation, or the failure of a held call.
    ContextErrors& errors = Runtime::instance().scheduler().errors();
    const bool may_fail = errors.any() && waits(deferral());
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
                   : Deferral::Block;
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

// The old calls that copy to or from a CUDA array are held as copies of one row.
struct RowEnd {
  RowEnd(CUarray of, std::size_t at) : type(CU_MEMORYTYPE_ARRAY), array(of), offset(at) {}
  explicit RowEnd(CUdeviceptr address) : type(CU_MEMORYTYPE_DEVICE), device(address) {}
  explicit RowEnd(const void* pointer) : type(CU_MEMORYTYPE_HOST), host(const_cast<void*>(pointer)) {}

  CUmemorytype type;
  void* host = nullptr;
  CUdeviceptr device = 0;
  CUarray array = nullptr;
  std::size_t offset = 0;
};

CUDA_MEMCPY2D_v2 row_copy(const RowEnd& to, const RowEnd& from, std::size_t bytes) {
  return {from.offset, 0,       from.type, from.host, from.device, from.array, bytes, to.offset,
          0,           to.type, to.host,   to.device, to.array,    bytes,      bytes, 1};
}

bool are_arrays_rows(const CUDA_MEMCPY2D_v2& copy) {
  return std::ranges::all_of(std::array{copy.dstArray, copy.srcArray}, [](CUarray array) {
    CUDA_ARRAY3D_DESCRIPTOR_v2 shape;
    return !array || (api().cuArray3DGetDescriptor_v2(&shape, array) == CUDA_SUCCESS && shape.Height <= 1 &&
                      shape.Depth == 0);
  });
}

CUresult copy_row_async(CUstream handle, bool per_thread, const CUDA_MEMCPY2D_v2& copy,
                        const Call::Issue& original) {
  return box_in_order<&Driver::cuMemcpy2DAsync_v2>(handle, per_thread, original, copy,
                                                   [&] { return are_arrays_rows(copy); });
}

template <bool PerThread, auto Real>
CUresult upload_to_array(CUarray to, std::size_t offset, const void* from, std::size_t bytes,
                         CUstream handle) {
  return copy_row_async(handle, PerThread, row_copy({to, offset}, RowEnd(from), bytes),
                        [&](CUstream stream) { return (api().*Real)(to, offset, from, bytes, stream); });
}

template <bool PerThread, auto Real>
CUresult download_from_array(void* to, CUarray from, std::size_t offset, std::size_t bytes, CUstream handle) {
  return copy_row_async(handle, PerThread, row_copy(RowEnd(to), {from, offset}, bytes),
                        [&](CUstream stream) { return (api().*Real)(to, from, offset, bytes, stream); });
}

CUresult copy_row(bool per_thread, const CUDA_MEMCPY2D_v2& copy, const OriginalCall& original) {
  return on_default_stream(
      per_thread, {copy.dstDevice, copy.srcDevice}, original,
      [copy](CUstream stream) { return api().cuMemcpy2DAsync_v2(&copy, stream); },
      [&] {
        return are_arrays_rows(copy) ? std::apply(deferral_of_sync, memories_of(copy)) : Deferral::Wait;
      });
}

template <auto Real, bool PerThread>
CUresult copy_to_array(CUarray to, std::size_t offset, CUdeviceptr from, std::size_t bytes) {
  return copy_row(PerThread, row_copy({to, offset}, RowEnd(from), bytes),
                  [&] { return (api().*Real)(to, offset, from, bytes); });
}

template <auto Real, bool PerThread>
CUresult copy_from_array(CUdeviceptr to, CUarray from, std::size_t offset, std::size_t bytes) {
  return copy_row(PerThread, row_copy(RowEnd(to), {from, offset}, bytes),
                  [&] { return (api().*Real)(to, from, offset, bytes); });
}

template <auto Real, bool PerThread>
CUresult copy_between_arrays(CUarray to, std::size_t to_offset, CUarray from, std::size_t from_offset,
                             std::size_t bytes) {
  return copy_row(PerThread, row_copy({to, to_offset}, {from, from_offset}, bytes),
                  [&] { return (api().*Real)(to, to_offset, from, from_offset, bytes); });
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
      LONGHAUL_ASYNC(cuMemcpy3DPeerAsync, copy_box_async),
      LONGHAUL_ASYNC(cuMemcpyHtoAAsync_v2, upload_to_array),
      LONGHAUL_ASYNC(cuMemcpyAtoHAsync_v2, download_from_array),
      LONGHAUL_EITHER_STREAM(cuMemcpyPeerAsync, _ptsz, copy_to_peer),
      LONGHAUL_DEFAULT(cuMemcpy, copy),
      LONGHAUL_DEFAULT(cuMemcpyDtoD_v2, copy),
      LONGHAUL_DEFAULT(cuMemcpyDtoH_v2, copy),
      LONGHAUL_DEFAULT(cuMemcpyHtoD_v2, copy),
      LONGHAUL_DEFAULT(cuMemcpy2D_v2, copy_box),
      LONGHAUL_DEFAULT(cuMemcpy2DUnaligned_v2, copy_box),
      LONGHAUL_DEFAULT(cuMemcpy3D_v2, copy_box),
      LONGHAUL_DEFAULT(cuMemcpyDtoA_v2, copy_to_array),
      LONGHAUL_DEFAULT(cuMemcpyAtoD_v2, copy_from_array),
      LONGHAUL_DEFAULT(cuMemcpyAtoA_v2, copy_between_arrays),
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
