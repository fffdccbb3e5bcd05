// The hooks of batched copies, prefetches, discards and decompressions. A held batch owns a copy of its
// lists.
#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/hooks/streams/held_copy.h"

namespace longhaul::runtime::hooks {

#if CUDA_VERSION >= 12080
namespace {

template <class Item>
std::vector<Item> copy_of(const Item* list, std::size_t count) {
  return {list, list + count};
}

// Some batches take the address of an index, which the driver sets to the item that failed, or to this.
constexpr std::size_t kNoFailedItem = SIZE_MAX;

template <class... Index>
void report_no_failure(Index*... failed) {
  ((failed ? void(*failed = kNoFailedItem) : void()), ...);
}

// A batch says for each source when it may be read. One that need not be read in the stream's order is
// staged.
bool stages_in_batch(Memory to, Memory from, std::size_t bytes, CUmemcpySrcAccessOrder order) {
  const bool is_ephemeral = order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
  if (is_ephemeral && from == Memory::Pinned) from = Memory::Pageable;
  return (is_ephemeral || order == CU_MEMCPY_SRC_ACCESS_ORDER_ANY) && bytes > 0 &&
         can_stage(to, from, bytes, false);
}

// Returns whether a copy of a batch can be held although its source is not staged.
bool can_read_later(Memory to, Memory from, std::size_t bytes, CUmemcpySrcAccessOrder order) {
  return (order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM || order == CU_MEMCPY_SRC_ACCESS_ORDER_ANY) &&
         deferral_of_async(to, from, bytes) == Deferral::Hold;
}

// Holds a batch of copies. `issue` takes the held batch, the stream, and an index for each of `failed`.
template <class Batch, class Issue, class... Index>
std::unique_ptr<Operation> held_batch(Batch batch, Issue issue, Index*... failed) {
  report_no_failure(failed...);
  const bool reads_early = batch.reads_early;
  return held_copy(
      [own = std::move(batch), issue](CUstream stream) mutable {
        [[maybe_unused]] std::size_t index = 0;
        return issue(own, stream, static_cast<Index*>(&index)...);
      },
      reads_early);
}

// Holds the lists of cuMemcpyBatchAsync, with one set of attributes for each copy.
struct CopyBatch {
  // Adds a copy. Returns false if it cannot be held.
  bool add(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUmemcpyAttributes attribute) {
    const Memory target = memory_at(to, bytes);
    const Memory source = memory_at(from, bytes);
    if (stages_in_batch(target, source, bytes, attribute.srcAccessOrder)) {
      from = address_of(staged.emplace_back(stage({from, bytes}))->data());
      attribute.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
    } else if (!can_read_later(target, source, bytes, attribute.srcAccessOrder)) {
      return false;
    }
    reads_early = reads_early || may_be_read_early(source, bytes);
    firsts.push_back(targets.size());
    targets.push_back(to);
    sources.push_back(from);
    sizes.push_back(bytes);
    attributes.push_back(attribute);
    return true;
  }

  std::vector<CUdeviceptr> targets;
  std::vector<CUdeviceptr> sources;
  std::vector<std::size_t> sizes;
  std::vector<CUmemcpyAttributes> attributes;
  std::vector<std::size_t> firsts;
  std::vector<Staged> staged;
  bool reads_early = false;
};

// Returns whether `firsts` divides `count` items into runs, as the driver demands.
bool are_runs(const std::size_t* firsts, std::size_t runs, std::size_t count) {
  return firsts && runs > 0 && firsts[0] == 0 && firsts[runs - 1] < count &&
         std::adjacent_find(firsts, firsts + runs, std::greater_equal()) == firsts + runs;
}

// The driver rejects a batch in the legacy stream, which it cannot do once the batch is in a stand-in stream.
bool is_legacy(CUstream handle, bool per_thread) {
  return handle == CU_STREAM_LEGACY || (!handle && !per_thread);
}

template <bool PerThread, auto Real, class... Index>
CUresult copy_batch_in(CUstream handle, CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes,
                       std::size_t count, CUmemcpyAttributes* attributes, std::size_t* firsts,
                       std::size_t runs, Index*... failed) {
  const auto call = [&](CUstream stream) {
    return (api().*Real)(to, from, sizes, count, attributes, firsts, runs, failed..., stream);
  };
  CopyBatch batch;
  const auto deferral = [&] {
    if (!to || !from || !sizes || !attributes || !are_runs(firsts, runs, count) ||
        is_legacy(handle, PerThread))
      return Deferral::Wait;
    for (std::size_t i = 0, run = 0; i < count; ++i) {
      if (run + 1 < runs && firsts[run + 1] == i) ++run;
      if (!batch.add(to[i], from[i], sizes[i], attributes[run])) return Deferral::Wait;
    }
    return Deferral::Hold;
  };
  const auto later = [count](CopyBatch& own, CUstream stream, Index*... index) {
    return (api().*Real)(own.targets.data(), own.sources.data(), own.sizes.data(), count,
                         own.attributes.data(), own.firsts.data(), count, index..., stream);
  };
  const auto hold = [&] { return held_batch(std::move(batch), later, failed...); };
  return in_order(handle, PerThread, std::cref(call), std::cref(deferral), std::cref(hold));
}

template <bool PerThread, auto Real>
CUresult copy_batch(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                    CUmemcpyAttributes* attributes, std::size_t* firsts, std::size_t runs, CUstream handle) {
  return copy_batch_in<PerThread, Real>(handle, to, from, sizes, count, attributes, firsts, runs);
}

template <bool PerThread, auto Real>
CUresult copy_batch(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                    CUmemcpyAttributes* attributes, std::size_t* firsts, std::size_t runs,
                    std::size_t* failed, CUstream handle) {
  return copy_batch_in<PerThread, Real>(handle, to, from, sizes, count, attributes, firsts, runs, failed);
}

Memory memory_of(const CUmemcpy3DOperand& operand) {
  return operand.type == CU_MEMCPY_OPERAND_TYPE_ARRAY ? Memory::Device : memory_at(operand.op.ptr.ptr, 1);
}

// Holds the list of cuMemcpy3DBatchAsync.
struct BoxBatch {
  // Adds a copy. Returns false if it cannot be held.
  bool add(CUDA_MEMCPY3D_BATCH_OP copy) {
    const Memory target = memory_of(copy.dst);
    const Memory source = memory_of(copy.src);
    auto& from = copy.src.op.ptr;
    const auto [width, height, depth] = copy.extent;
    const std::size_t pitch = from.rowLength == 0 ? width : from.rowLength;
    const SourceRows rows = {from.ptr, width, height,
                             depth,    pitch, pitch * (from.layerHeight == 0 ? height : from.layerHeight)};
    // Only between two pointers does the extent count bytes.
    const bool is_plain =
        copy.src.type == CU_MEMCPY_OPERAND_TYPE_POINTER && copy.dst.type == CU_MEMCPY_OPERAND_TYPE_POINTER;
    if (is_plain && stages_in_batch(target, source, rows.bytes(), copy.srcAccessOrder)) {
      from = {address_of(staged.emplace_back(stage(rows))->data())};
      copy.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
    } else if (!can_read_later(target, source, rows.bytes(), copy.srcAccessOrder)) {
      return false;
    }
    reads_early = reads_early || may_be_read_early(source, rows.bytes());
    copies.push_back(copy);
    return true;
  }

  std::vector<CUDA_MEMCPY3D_BATCH_OP> copies;
  std::vector<Staged> staged;
  bool reads_early = false;
};

template <bool PerThread, auto Real, class... Index>
CUresult copy_boxes_in(CUstream handle, std::size_t count, CUDA_MEMCPY3D_BATCH_OP* copies,
                       unsigned long long flags, Index*... failed) {
  const auto call = [&](CUstream stream) { return (api().*Real)(count, copies, failed..., flags, stream); };
  BoxBatch batch;
  const auto deferral = [&] {
    const bool is_valid = copies && count > 0 && flags == 0 && !is_legacy(handle, PerThread);
    const auto add = [&](const CUDA_MEMCPY3D_BATCH_OP& copy) { return batch.add(copy); };
    return is_valid && std::all_of(copies, copies + count, add) ? Deferral::Hold : Deferral::Wait;
  };
  const auto later = [count](BoxBatch& own, CUstream stream, Index*... index) {
    return (api().*Real)(count, own.copies.data(), index..., 0, stream);
  };
  const auto hold = [&] { return held_batch(std::move(batch), later, failed...); };
  return in_order(handle, PerThread, std::cref(call), std::cref(deferral), std::cref(hold));
}

template <bool PerThread, auto Real>
CUresult copy_boxes(std::size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, unsigned long long flags,
                    CUstream handle) {
  return copy_boxes_in<PerThread, Real>(handle, count, copies, flags);
}

template <bool PerThread, auto Real>
CUresult copy_boxes(std::size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, std::size_t* failed,
                    unsigned long long flags, CUstream handle) {
  return copy_boxes_in<PerThread, Real>(handle, count, copies, flags, failed);
}

template <bool PerThread, auto Real>
CUresult decompress(CUmemDecompressParams* items, std::size_t count, unsigned flags, std::size_t* failed,
                    CUstream handle) {
  const auto call = [&](CUstream stream) { return (api().*Real)(items, count, flags, failed, stream); };
  const auto deferral = [&] {
    const bool works = device_has(CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK);
    return works && items && flags == 0 ? Deferral::Hold : Deferral::Wait;
  };
  const auto hold = [&] {
    report_no_failure(failed);
    return std::make_unique<Call>([own = copy_of(items, count)](CUstream stream) mutable {
      return (api().*Real)(own.data(), own.size(), 0, nullptr, stream);
    });
  };
  return in_order(handle, PerThread, std::cref(call), std::cref(deferral), std::cref(hold));
}

#if CUDA_VERSION >= 13000
// Programs ignore the error of a hint that the device does not support, so that one is not held.
bool can_hold_hints(const CUdeviceptr* starts, const std::size_t* sizes, std::size_t count,
                    unsigned long long flags) {
  if (!starts || !sizes || count == 0 || flags != 0) return false;
  for (std::size_t i = 0; i < count; ++i) {
    if (memory_at(starts[i], sizes[i]) != Memory::Managed) return false;
  }
  return device_has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
}

template <bool PerThread, auto Real>
CUresult prefetch_batch(CUdeviceptr* starts, std::size_t* sizes, std::size_t count, CUmemLocation* places,
                        std::size_t* firsts, std::size_t runs, unsigned long long flags, CUstream handle) {
  const auto call = [&](CUstream stream) {
    return (api().*Real)(starts, sizes, count, places, firsts, runs, flags, stream);
  };
  const auto deferral = [&] {
    const bool is_valid = places && are_runs(firsts, runs, count) && !is_legacy(handle, PerThread);
    return is_valid && can_hold_hints(starts, sizes, count, flags) ? Deferral::Hold : Deferral::Wait;
  };
  const auto hold = [&] {
    return std::make_unique<Call>([own_starts = copy_of(starts, count), own_sizes = copy_of(sizes, count),
                                   own_places = copy_of(places, runs),
                                   own_firsts = copy_of(firsts, runs)](CUstream stream) mutable {
      return (api().*Real)(own_starts.data(), own_sizes.data(), own_starts.size(), own_places.data(),
                           own_firsts.data(), own_places.size(), 0, stream);
    });
  };
  return in_order(handle, PerThread, std::cref(call), std::cref(deferral), std::cref(hold));
}

template <bool PerThread, auto Real>
CUresult discard_batch(CUdeviceptr* starts, std::size_t* sizes, std::size_t count, unsigned long long flags,
                       CUstream handle) {
  const auto call = [&](CUstream stream) { return (api().*Real)(starts, sizes, count, flags, stream); };
  const auto deferral = [&] {
    return !is_legacy(handle, PerThread) && can_hold_hints(starts, sizes, count, flags) ? Deferral::Hold
                                                                                        : Deferral::Wait;
  };
  const auto hold = [&] {
    return std::make_unique<Call>(
        [own_starts = copy_of(starts, count), own_sizes = copy_of(sizes, count)](CUstream stream) mutable {
          return (api().*Real)(own_starts.data(), own_sizes.data(), own_starts.size(), 0, stream);
        });
  };
  return in_order(handle, PerThread, std::cref(call), std::cref(deferral), std::cref(hold));
}
#endif

}  // namespace

void* find_batch_hook(std::string_view symbol) {
#define LONGHAUL_BATCH(call, hook) LONGHAUL_EITHER_STREAM(call, _ptsz, hook, call)
  static const std::array hooks = {
      LONGHAUL_BATCH(cuMemcpyBatchAsync, copy_batch),
      LONGHAUL_BATCH(cuMemcpy3DBatchAsync, copy_boxes),
      LONGHAUL_BATCH(cuMemBatchDecompressAsync, decompress),
#if CUDA_VERSION >= 13000
      LONGHAUL_BATCH(cuMemcpyBatchAsync_v2, copy_batch),
      LONGHAUL_BATCH(cuMemcpy3DBatchAsync_v2, copy_boxes),
      LONGHAUL_BATCH(cuMemPrefetchBatchAsync, prefetch_batch),
      LONGHAUL_BATCH(cuMemDiscardAndPrefetchBatchAsync, prefetch_batch),
      LONGHAUL_BATCH(cuMemDiscardBatchAsync, discard_batch),
#endif
  };
#undef LONGHAUL_BATCH
  return find_hook_among(hooks, symbol);
}
#else
void* find_batch_hook(std::string_view /*symbol*/) { return nullptr; }
#endif

}  // namespace longhaul::runtime::hooks
