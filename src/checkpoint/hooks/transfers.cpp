// These hooks cover copies and fills. What goes to the device is hashed, and what comes back is journaled.
#include <array>
#include <cstring>

#include "base/log.h"
#include "checkpoint/hooks/wrappers.h"

namespace longhaul::checkpoint::hooks {
namespace {

constexpr std::string_view kForeignMemory =
    "device memory that the program did not allocate in a covered way";

struct Extent {
  bool is_empty() const { return width == 0 || rows == 0 || layers == 0; }
  std::size_t bytes() const { return width * rows * layers; }

  std::size_t width = 0;  // The width is in bytes.
  std::size_t rows = 1;
  std::size_t layers = 1;
};

const DriverVariables& variables() { return session().device().modules.variables(); }

// Describes the source or the destination of a copy.
struct Side {
  // Managed memory counts as the host's.
  bool on_device() const {
    const DriverVariables::Variable* variable = variables().find(start);
    return variable ? variable->kind != DriverVariables::Kind::Shared : Heap::kAddresses.contains(start);
  }

  template <class Visit>
  void for_each_row(const Extent& extent, const Visit& visit) const {
    for (std::size_t layer = 0; layer < extent.layers; ++layer) {
      for (std::size_t row = 0; row < extent.rows; ++row)
        visit(reinterpret_cast<char*>(start + (layer * layer_pitch) + (row * pitch)));
    }
  }

  // `offset` counts the bytes of the extent, row after row.
  CUdeviceptr address_at(const Extent& extent, std::uint64_t offset) const {
    const std::uint64_t row = offset / extent.width;
    return start + (row / extent.rows * layer_pitch) + (row % extent.rows * pitch) + (offset % extent.width);
  }

  // Returns whether the extent stays within one allocation. The driver cannot check that, because it sees
  // only the heap's pages, which are larger.
  bool fits(const Extent& extent) const {
    if (!on_device()) return true;
    const DriverVariables::Variable* variable = variables().find(start);
    const std::optional<Span> allocation = variable ? variable->place : session().device().heap.find(start);
    return allocation && allocation->contains(start, ((extent.layers - 1) * layer_pitch) +
                                                         ((extent.rows - 1) * pitch) + extent.width);
  }

  // Returns whether this side has a valid pitch, and lies either in the heap or in host memory.
  bool is_known(const Extent& extent) const {
    if (extent.rows > 1 && pitch < extent.width) return false;
    if (on_device() || declared == CU_MEMORYTYPE_HOST) return start != 0;
    if (session().device().host_memory.has_region_at(start)) return true;
    unsigned type = 0;
    api().cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, start);
    return type == CU_MEMORYTYPE_HOST || (type == 0 && declared == CU_MEMORYTYPE_UNIFIED && start != 0);
  }

  CUmemorytype declared = CU_MEMORYTYPE_UNIFIED;
  CUdeviceptr start = 0;
  std::size_t pitch = 0;
  std::size_t layer_pitch = 0;
};

Side side_at(const void* host) { return {CU_MEMORYTYPE_HOST, reinterpret_cast<CUdeviceptr>(host)}; }
Side side_at(CUdeviceptr device) { return {CU_MEMORYTYPE_DEVICE, device}; }

// Such a call is no step, and is made in a replay too.
CUresult change_host_memory(const Pass& pass) {
  const CUresult result = pass();
  return result == CUDA_SUCCESS ? api().cuCtxSynchronize() : result;
}

CUresult copy_to_host(Step& step, const Pass& pass, const Side& to, const Side& from, const Extent& extent) {
  const std::size_t bytes = extent.bytes();
  if (!session().journal_has_room_for(bytes)) return step.bypass(pass);
  return step.perform(
      [&](std::string& answer) {
        CUresult result = pass();
        if (result == CUDA_SUCCESS) result = api().cuCtxSynchronize();
        if (result != CUDA_SUCCESS) return result;
        answer.reserve(bytes);
        to.for_each_row(extent, [&](const char* row) { answer.append(row, extent.width); });
        // A replay would give the host the variable's old address.
        const auto address_of = [&](std::uint64_t offset) { return from.address_at(extent, offset); };
        if (const auto* target = variables().find_pointer_in(answer, address_of))
          session().give_up(describe_pointer_to(*target));
        return result;
      },
      [&](std::string_view answer) {
        if (answer.size() != bytes) session().refuse("its journal does not fit a copy to the host");
        to.for_each_row(extent, [&](char* row) { answer.remove_prefix(answer.copy(row, extent.width)); });
      });
}

const char* name_of_copy(const Side& to, const Side& from) {
  const Session::Lock lock = session().lock();
  if (!to.on_device()) return "a copy to the host";
  return from.on_device() ? "a copy within the device" : "a copy to the device";
}

// A kernel may follow a host address that it finds in device memory only if the GPU reaches pageable memory.
void warn_of_host_address(HostMemory::Pointer pointer) {
  static bool has_warned = false;  // The step's lock guards it.
  const bool is_reachable = session().device().host_memory.reaches_pageable();
  const bool is_harmless =
      pointer == HostMemory::Pointer::ToStack && session().has_fixed_addresses() && !is_reachable;
  if (pointer == HostMemory::Pointer::None || is_harmless || session().is_replaying() ||
      std::exchange(has_warned, true)) {
    return;
  }
  log_warning(
      "a copy to the device seems to hold a host address. If that differs from run to run, every restore "
      "fails{}",
      is_reachable ? ". If a kernel writes through it, a restore loses what it wrote" : "");
}

// A suspect word, which two ordinary integers can make, does not count, and must not hide one that does.
bool has_pageable_pointer(const Side& from, const Extent& extent) {
  bool has_one = false;
  from.for_each_row(extent, [&](const char* row) {
    std::uint64_t word = 0;
    for (std::size_t at = 0; at + sizeof word <= extent.width; at += sizeof word) {
      std::memcpy(&word, row + at, sizeof word);
      has_one |= session().device().host_memory.classify(word) == HostMemory::Pointer::ToPageable;
    }
  });
  return has_one;
}

CUresult transfer(const Pass& pass, const Side& to, const Side& from, const Extent& extent,
                  OptionalStream stream) {
  if (extent.is_empty()) return pass();
  Step step(session(), name_of_copy(to, from), stream.value_or(nullptr));
  if (!step) return step.bypass(pass);
  if (!to.is_known(extent) || !from.is_known(extent)) return step.bypass(pass, kForeignMemory);
  if (!to.fits(extent) || !from.fits(extent)) return CUDA_ERROR_INVALID_VALUE;
  if (!to.on_device() || (!stream && !from.on_device())) session().output().print_held();
  if (!to.on_device() && !from.on_device()) return change_host_memory(pass);

  step.add(extent.width, extent.rows, extent.layers);
  for (const Side& side : {to, from}) {
    if (side.on_device()) step.add(variables().stable_address(side.start), side.pitch, side.layer_pitch);
  }
  if (!to.on_device()) return copy_to_host(step, pass, to, from, extent);
  using Pointer = HostMemory::Pointer;
  Pointer pointer = Pointer::None;
  if (!from.on_device()) {
    from.for_each_row(extent, [&](const char* row) {
      step.add_bytes({row, extent.width});
      pointer = std::max(pointer,
                         session().device().host_memory.find_pointer_in({row, extent.width}, extent.bytes()));
    });
  }
  if (pointer == Pointer::ToPinned)
    return step.give_up(pass, "a pointer to managed or mapped memory that is sent to the device");
  if (pointer >= Pointer::ToPageable && session().device().host_memory.reaches_pageable() &&
      session().hashes_everything() && extent.bytes() <= HostMemory::kLargestDescriptor &&
      has_pageable_pointer(from, extent))
    return step.give_up(pass, "a pointer to host memory that is sent to a GPU which can follow it");
  warn_of_host_address(pointer);
  return step.perform(pass);
}

template <class To, class From>
CUresult copy(const Pass& pass, To to, From from, std::size_t bytes, OptionalStream stream) {
  return transfer(pass, side_at(to), side_at(from), {bytes}, stream);
}

CUresult copy_unified(const Pass& pass, CUdeviceptr to, CUdeviceptr from, std::size_t bytes,
                      OptionalStream stream) {
  return transfer(pass, {.start = to}, {.start = from}, {bytes}, stream);
}

template <class Copy>
CUresult copy_rows(const Pass& pass, const Copy* copy, OptionalStream stream) {
  if (!copy) return pass();
  const auto side = [](CUmemorytype type, const void* host, CUdeviceptr device, std::size_t x, std::size_t y,
                       std::size_t pitch) {
    const CUdeviceptr base = type == CU_MEMORYTYPE_HOST ? reinterpret_cast<CUdeviceptr>(host) : device;
    return Side{type, type == CU_MEMORYTYPE_ARRAY ? 0 : base + (y * pitch) + x, pitch};
  };
  Side to = side(copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstXInBytes, copy->dstY,
                 copy->dstPitch);
  Side from = side(copy->srcMemoryType, copy->srcHost, copy->srcDevice, copy->srcXInBytes, copy->srcY,
                   copy->srcPitch);
  Extent extent = {copy->WidthInBytes, copy->Height};
  if constexpr (requires { copy->Depth; }) {
    extent.layers = copy->Depth;
    to.layer_pitch = to.pitch * copy->dstHeight;
    from.layer_pitch = from.pitch * copy->srcHeight;
    to.start += copy->dstZ * to.layer_pitch;
    from.start += copy->srcZ * from.layer_pitch;
  }
  return transfer(pass, to, from, extent, stream);
}

template <class Value>
CUresult fill_rows(const Pass& pass, CUdeviceptr start, std::size_t pitch, Value value, std::size_t width,
                   std::size_t rows, OptionalStream stream) {
  const Side to = {.start = start, .pitch = pitch};
  const Extent extent = {width * sizeof value, rows};
  if (extent.is_empty()) return pass();
  Step step(session(), "a fill", stream.value_or(nullptr));
  if (!step) return step.bypass(pass);
  if (session().device().host_memory.has_region_at(start)) return change_host_memory(pass);
  if (!to.on_device()) return step.bypass(pass, "a fill of memory that is not the device's own");
  if (!to.fits(extent)) return CUDA_ERROR_INVALID_VALUE;
  step.add(variables().stable_address(start), pitch, value, sizeof value, width, rows);
  return step.perform(pass);
}

template <class Value>
CUresult fill(const Pass& pass, CUdeviceptr start, Value value, std::size_t count, OptionalStream stream) {
  return fill_rows(pass, start, 0, value, count, 1, stream);
}

}  // namespace

std::span<const Wrapper> copy_wrappers() {
  static const std::array wrappers = {
      LONGHAUL_WRAP_PAIR(cuMemcpy, cuMemcpyAsync, copy_unified),
      LONGHAUL_WRAP_PAIR(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, copy<CUdeviceptr, const void*>),
      LONGHAUL_WRAP_PAIR(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, copy<void*, CUdeviceptr>),
      LONGHAUL_WRAP_PAIR(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, copy<CUdeviceptr, CUdeviceptr>),
      LONGHAUL_WRAP_PAIR(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, copy_rows<CUDA_MEMCPY2D>),
      LONGHAUL_WRAP(cuMemcpy2DUnaligned_v2, copy_rows<CUDA_MEMCPY2D>),
      LONGHAUL_WRAP(cuMemcpy2DUnaligned_v2_ptds, copy_rows<CUDA_MEMCPY2D>),
      LONGHAUL_WRAP_PAIR(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, copy_rows<CUDA_MEMCPY3D>),
      LONGHAUL_WRAP_PAIR(cuMemsetD8_v2, cuMemsetD8Async, fill<unsigned char>),
      LONGHAUL_WRAP_PAIR(cuMemsetD16_v2, cuMemsetD16Async, fill<unsigned short>),
      LONGHAUL_WRAP_PAIR(cuMemsetD32_v2, cuMemsetD32Async, fill<unsigned>),
      LONGHAUL_WRAP_PAIR(cuMemsetD2D8_v2, cuMemsetD2D8Async, fill_rows<unsigned char>),
      LONGHAUL_WRAP_PAIR(cuMemsetD2D16_v2, cuMemsetD2D16Async, fill_rows<unsigned short>),
      LONGHAUL_WRAP_PAIR(cuMemsetD2D32_v2, cuMemsetD2D32Async, fill_rows<unsigned>),
  };
  return wrappers;
}

}  // namespace longhaul::checkpoint::hooks
