#include "gate_test/trial.h"

#include <array>
#include <span>
#include <utility>

#include "gate_test/probe_ptx.h"
#include "machine_code/gated_kernel.h"
#include "machine_code/instruction.h"
#include "machine_code/variables.h"
#include "runtime/kernels/launch.h"
#include "runtime/slicers/blocks/gate_verdict.h"

namespace longhaul::gate_test {
namespace {

constexpr std::uint32_t kWaves = 20;
constexpr std::uint32_t kRounds = 500;
constexpr std::uint32_t kFactor = 77;
constexpr std::uint32_t kWidth = 38;
constexpr std::uint32_t kHeight = 5;
// With the first length, each slice runs one wave. With the second, the clock decides.
constexpr std::array<Duration, 2> kLengths = {Duration::zero(), std::chrono::microseconds(50)};

constexpr slicing::CopyForm kUngated = {.has_gate = false, .remapped_axes = 2};

template <class T>
Result<T> or_error(slicing::OrRefusal<T> made) {
  return std::move(made).map_error([](const slicing::Refusal& refusal) { return Error{refusal.reason}; });
}

}  // namespace

Result<void> Trial::check(CUresult result, const char* call) {
  was_out_of_memory_ = was_out_of_memory_ || result == CUDA_ERROR_OUT_OF_MEMORY;
  return api_.check(result, call);
}

Result<Trial::Loaded> Trial::load(const std::string& cubin) {
  Loaded loaded;
  CUdeviceptr factor = 0;
  auto done = check(loaded.module.create(api_, api_.cuModuleLoadData, cubin.data()), "cuModuleLoadData");
  if (done)
    done = check(api_.cuModuleGetFunction(&loaded.function, loaded.module.get(), kProbeKernel),
                 "cuModuleGetFunction");
  if (done)
    done = check(api_.cuModuleGetGlobal_v2(&factor, nullptr, loaded.module.get(), kProbeFactor),
                 "cuModuleGetGlobal");
  if (done) done = check(api_.cuMemsetD32_v2(factor, kFactor, 1), "cuMemsetD32");
  return done.map([&] { return std::move(loaded); });
}

Result<void> Trial::prepare(CUdevice device) {
  auto original = or_error(runtime::assemble_for(api_, probe_ptx(sm_), sm_)).and_then([&](std::string cubin) {
    return load(cubin_ = std::move(cubin));
  });
  if (!original) return tl::unexpected(original.error());
  original_ = std::move(*original);

  int multiprocessors = 0;
  int blocks = 0;
  auto done =
      check(api_.cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device),
            "cuDeviceGetAttribute");
  if (done)
    done =
        check(api_.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, original_.function, kProbeThreads, 0),
              "the query of occupancy");
  if (done)
    done = check(api_.cuModuleGetGlobal_v2(&counter_, nullptr, original_.module.get(), kProbeCounter),
                 "cuModuleGetGlobal");
  const auto wave = static_cast<std::uint32_t>(multiprocessors * blocks);
  const std::uint32_t depth = (kWaves * wave / (kWidth * kHeight)) + 1;
  const std::uint32_t count = kWidth * kHeight * depth;
  // The boxes of these grids start at a plane, at a row and within a row, so that each axis is remapped.
  for (const slicing::Dimensions& grid :
       {slicing::Dimensions{kWidth, kHeight, depth}, {kWidth, count / kWidth, 1}, {count, 1, 1}})
    shapes_.push_back({.grid = grid, .block = {kProbeThreads, 1, 1}, .resident_blocks = wave});
  if (sm_ >= machine_code::kHopper) {
    slicing::GridShape clustered = shapes_.back();
    clustered.cluster = {2, 1, 1};
    shapes_.push_back(clustered);
  }

  if (done)
    done = check(digests_.create(api_, api_.cuMemAlloc_v2, count * sizeof(std::uint32_t)), "cuMemAlloc");
  if (done) done = check(status_.create(api_, api_.cuMemAlloc_v2, slicing::kStatusBytes), "cuMemAlloc");
  for (const slicing::GridShape& shape : shapes_) {
    done = done.and_then([&] { return clear(); })
               .and_then([&] { return launch(original_.function, shape, shape.grid, nullptr); })
               .and_then([&] { return read(digests_.get(), count); })
               .map([&](Words digests) { expected_.push_back(std::move(digests)); });
  }
  return done;
}

Result<Trial::Loaded> Trial::load_copy(slicing::CopyForm form) {
  const auto assemble = [&](const std::string& ptx, std::uint32_t sm) {
    return runtime::assemble_for(api_, ptx, sm);
  };
  const auto find = [&](const std::string& /*name*/,
                        bool /*is_managed*/) -> slicing::OrRefusal<std::uint64_t> { return counter_; };
  return or_error(machine_code::make_copy(cubin_, kProbeKernel, form, assemble)
                      .and_then([&](const std::string& gated) {
                        return machine_code::bind_variables(gated, find);
                      }))
      .and_then([&](const machine_code::BoundCubin& bound) { return load(bound.bytes); });
}

Result<void> Trial::try_copies() {
  Result<void> done;
  for (const slicing::CopyForm form : {slicing::kGated, slicing::kGatedAndRemapped, kUngated}) {
    if (done) done = load_copy(form).map([&](Loaded copy) { copies_[form] = std::move(copy); });
  }
  for (std::size_t i = 0; i < shapes_.size() && done; ++i) {
    slicing::GridShape shape = shapes_[i];
    for (const bool is_remapped : {false, true}) {
      shape.is_remapped = is_remapped;
      for (const Duration length : kLengths)
        done = done.and_then([&] { return try_copy(shape, length, expected_[i]); });
    }
    // The last rows of the flat grid run without the gate.
    if (done && i == 1) {
      shape.ungated = {.axis = 1, .most_blocks = shape.resident_blocks + kWidth};
      done = try_copy(shape, kLengths.back(), expected_[i]);
    }
    if (!done) return fail("{}, on grid {}", done.error().message, i);
  }
  return done;
}

Result<void> Trial::try_copy(const slicing::GridShape& shape, Duration length, const Words& expected) {
  slicing::BlockPlan plan(shape);
  auto done = clear();
  for (bool is_first = true; done && !plan.finished(); is_first = false) {
    done = run_slice(shape, plan, length);
    if (done && is_first && length == Duration::zero() && plan.finished())
      return fail("the grid was not cut");
  }
  return done.and_then([&] { return read(digests_.get(), expected.size()); })
      .and_then([&](const Words& digests) {
        return digests == expected ? Result<void>() : fail("the results differ from the original's");
      });
}

// Counting the blocks after each slice catches a GPU that runs the kernel without its gate.
Result<void> Trial::run_slice(const slicing::GridShape& shape, slicing::BlockPlan& plan, Duration length) {
  slicing::BlockSlice slice = plan.next(length, status_.get());
  const slicing::CopyForm form = !slice.has_gate     ? kUngated
                                 : shape.is_remapped ? slicing::kGatedAndRemapped
                                                     : slicing::kGated;
  return check(api_.cuMemsetD8_v2(status_.get(), 0, slicing::kStatusBytes), "cuMemsetD8")
      .and_then([&] { return launch(copies_[form].function, shape, slice.grid, &slice.gate); })
      .and_then([&] { return read(status_.get(), slicing::kStatusBytes / sizeof(std::uint32_t)); })
      .and_then([&](const Words& status) {
        return plan.absorb(slice, std::as_bytes(std::span(status)).first<slicing::kStatusBytes>(), length);
      })
      .and_then([&] { return read(counter_, 1); })
      .and_then([&](const Words& run) {
        const std::uint64_t admitted = plan.done() * slicing::volume_of(shape.cluster);
        return run[0] == admitted ? Result<void>()
                                  : fail("{} blocks ran where {} were admitted", run[0], admitted);
      });
}

Result<void> Trial::launch(CUfunction function, const slicing::GridShape& shape,
                           const slicing::Dimensions& grid, void* gate) {
  CUdeviceptr digests = digests_.get();
  std::uint32_t rounds = kRounds;
  std::array<void*, 3> arguments = {&digests, &rounds, gate};
  runtime::Launch launch = {
      .function = function, .grid = grid, .block = shape.block, .arguments = arguments.data()};
  if (slicing::volume_of(shape.cluster) > 1) launch.cluster = shape.cluster;
  const std::vector<CUlaunchAttribute> attributes = launch.slice_attributes();
  launch.attributes = attributes;
  return check(launch.issue(api_), "cuLaunchKernel");
}

Result<void> Trial::clear() {
  return check(api_.cuMemsetD32_v2(digests_.get(), 0, slicing::volume_of(shapes_.front().grid)),
               "cuMemsetD32")
      .and_then([&] { return check(api_.cuMemsetD32_v2(counter_, 0, 1), "cuMemsetD32"); });
}

Result<Trial::Words> Trial::read(CUdeviceptr address, std::size_t words) {
  Words copied(words);
  return check(api_.cuMemcpyDtoH_v2(copied.data(), address, words * sizeof(std::uint32_t)), "the kernel")
      .map([&] { return std::move(copied); });
}

}  // namespace longhaul::gate_test
