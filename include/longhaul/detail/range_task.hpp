// A functor and a reduction, as the callbacks and the kernel of a longhaul_range_task.
#pragma once

#include <cmath>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "longhaul/detail/range_bytes.hpp"
#include "longhaul/detail/range_call.hpp"
#include "longhaul/detail/range_fold.hpp"

#ifdef __CUDACC__
#include "longhaul/detail/range_kernel.cuh"
#endif

namespace longhaul::detail {

// Becomes no type that would lose part of a 64-bit index.
struct WholeWord {
  template <class T, std::enable_if_t<std::is_unsigned_v<T> && sizeof(T) == 8, int> = 0>
  operator T() const;
};

template <class T, class = void>
inline constexpr bool kHasEquality = false;
template <class T>
inline constexpr bool kHasEquality<T, std::void_t<decltype(std::declval<T>() == std::declval<T>())>> = true;

// Each file has its own: a program may have files with CUDA and without, and several CUDA runtimes.
namespace {

template <Fold kFold, class T, class Reduce, class Function>
class RangeTask {
  static_assert(std::disjunction_v<std::bool_constant<kTakesIndex<Function>>,
                                   std::is_invocable<const Function&, WholeWord>>,
                "the functor must be const, and take a longhaul::Index or a std::uint64_t");
  static_assert(std::is_trivially_copyable_v<T> && std::is_default_constructible_v<T>,
                "values are copied as bytes, so they must be trivially copyable and default constructible");
  static_assert(sizeof(T) <= LONGHAUL_RANGE_MAX_VALUE_BYTES, "a value may have at most 256 bytes");

 public:
  RangeTask(const Reduce& reduce, const Function& function, const RangeOptions& options)
      : reduce_(reduce), function_(function), call_(options) {}

  // `empty` is the result for an empty range.
  T run(Range range, const std::string& description, T empty) {
    auto task = sized<longhaul_range_task>();
    task.kind = kFold == Fold::Find    ? LONGHAUL_TASK_FIND
                : kFold == Fold::Visit ? LONGHAUL_TASK_FOR_EACH
                                       : LONGHAUL_TASK_REDUCE;
    task.begin = to_c(range.begin);
    task.end = to_c(range.end);
    task.index_bits = kTakesIndex<Function> ? 128 : 64;
    task.value_bytes = sizeof(T);
    task.description = description.c_str();
    task.user = this;
    task.evaluate = evaluate;
    task.combine = combine;
    task.combine_is_pure =
        kFold != Fold::Tree || (std::is_arithmetic_v<T> && kIsOwnReduction<Reduce>) ? 1 : 0;
    task.agree = agree<false>;
    task.resemble = agree<true>;
    std::string captured;
    if (!call_.options().checkpoint.empty()) {
      append_functor(captured, reduce_);
      append_functor(captured, function_);
    }
    task.captured = captured.data();
    task.captured_bytes = static_cast<std::uint32_t>(captured.size());
    task.captured_is_plain = kIsPlainData<Reduce> && kIsPlainData<Function> ? 1 : 0;

    Where where = call_.options().where;
    int device = 0;
#ifdef __CUDACC__
    if (where == Where::Default) where = Where::Gpu;
    // If this fails, so does load_kernel, with the reason.
    if (where == Where::Gpu) cudaGetDevice(&device);
    constexpr bool kMayBeWide = kTakesIndex<Function>;
    kernel_ = reinterpret_cast<const void*>((range.end - 1).high == 0
                                                ? range_kernel<kFold, false, T, Reduce, Function>
                                                : range_kernel<kFold, kMayBeWide, T, Reduce, Function>);
    const void* const arguments[] = {std::addressof(reduce_), std::addressof(function_)};
    const std::uint32_t sizes[] = {sizeof(Reduce), sizeof(Function)};
    task.load_kernel = load_kernel;
    task.host_function = kernel_;
    task.arguments = arguments;
    task.argument_sizes = sizes;
    task.argument_count = 2;
#endif
    const int32_t place = where == Where::Gpu       ? LONGHAUL_ON_GPU
                          : where == Where::AllGpus ? LONGHAUL_ON_ALL_GPUS
                                                    : LONGHAUL_ON_THREADS;
    call_.run(task, place, device, &empty);
    return empty;
  }

 private:
  static T read(const void* bytes) {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes, sizeof value);
    return value;
  }

  // A thread's chunk has fewer than 2^32 offsets.
  template <bool kWide>
  T fold(const longhaul_chunk& chunk) const {
    const Index base = from_c(chunk.base);
    const auto last = static_cast<std::uint32_t>(chunk.last);
    const auto each = [&](const auto& goes_on) {
      for (auto offset = static_cast<std::uint32_t>(chunk.first); offset < last; ++offset) {
        if (!goes_on(offset, argument<kTakesIndex<Function>>(kWide ? base + offset : base.low + offset)))
          break;
      }
    };
    if constexpr (kFold == Fold::Tree) {
      T held[33];
      TreeFold<T> tree(held, zero_);
      each([&](std::uint32_t offset, auto index) {
        tree.add(offset, static_cast<T>(function_(index)), reduce_);
        return true;
      });
      return tree.finish(reduce_);
    } else {
      using Sum = std::conditional_t<kFold == Fold::Count, std::uint32_t, T>;
      Sum sum = neutral<Sum, Reduce>();
      each([&](std::uint32_t, auto index) {
        if constexpr (kFold == Fold::Exact) {
          sum = reduce_(sum, static_cast<T>(function_(index)));
        } else if constexpr (kFold == Fold::Count) {
          sum += function_(index) ? 1 : 0;
        } else if constexpr (kFold == Fold::Find) {
          if (!function_(index)) return true;
          sum = index;
        } else {
          function_(index);
        }
        return kFold != Fold::Find;
      });
      return sum;
    }
  }

  static int32_t evaluate(const longhaul_chunk* chunk, void* value, void* user) {
    RangeTask& task = *static_cast<RangeTask*>(user);
    return task.call_.guard([&] {
      const bool is_wide = (from_c(chunk->base) + (chunk->last - 1)).high != 0;
      const T result = is_wide ? task.fold<kTakesIndex<Function>>(*chunk) : task.fold<false>(*chunk);
      std::memcpy(value, &result, sizeof result);
    });
  }

  static int32_t combine(const void* left, const void* right, void* value, void* user) {
    RangeTask& task = *static_cast<RangeTask*>(user);
    return task.call_.guard([&] {
      const T result = task.reduce_(read(left), read(right));
      std::memcpy(value, &result, sizeof result);
    });
  }

  // With `kAllowsRounding`, the last few digits may differ whatever the tolerance is.
  template <bool kAllowsRounding>
  static int32_t agree(const void* gpu, const void* cpu, void* user) {
    RangeTask& task = *static_cast<RangeTask*>(user);
    bool same = bytes_of<T>(gpu) == bytes_of<T>(cpu);
    if constexpr (std::is_floating_point_v<T>) {
      const double a = read(gpu), b = read(cpu);
      constexpr double kRounding = sizeof(T) == sizeof(float) ? 1e-4 : 1e-10;
      const double allowed = std::fmax(task.call_.options().tolerance, kAllowsRounding ? kRounding : 0) *
                             std::fmin(std::fabs(a), std::fabs(b));
      same = same || std::fabs(a - b) <= allowed || (std::isnan(a) && std::isnan(b));
    } else if constexpr (kHasEquality<T>) {
      task.call_.guard([&] { same = same || read(gpu) == read(cpu); });
    }
    return same ? 1 : 0;
  }

#ifdef __CUDACC__
  static int32_t load_kernel(int32_t device, void** function, void* user) {
    cudaFunction_t loaded = nullptr;
    cudaError_t error = cudaSetDevice(device);
    if (error == cudaSuccess) error = cudaDeviceSynchronize();
    if (error == cudaSuccess) error = cudaGetFuncBySymbol(&loaded, static_cast<RangeTask*>(user)->kernel_);
    *function = loaded;
    return error;
  }

  const void* kernel_ = nullptr;
#endif

  const Reduce& reduce_;
  const Function& function_;
  RangeCall call_;
  volatile std::uint32_t zero_ = 0;
};

}  // namespace
}  // namespace longhaul::detail
