#include "runtime/slicers/threads/thread_slicer.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

namespace longhaul::runtime {

Slicer::Progress absorb_status(slicing::SlicePlan& plan,
                               std::span<const std::byte, slicing::kStatusBytes> status, Duration time) {
  using Kind = Slicer::Progress::Kind;
  const std::uint64_t earlier_suspensions = plan.suspensions();
  const std::uint64_t restored_bytes = plan.saved_bytes();
  if (auto absorbed = plan.absorb(status); !absorbed)
    return {.kind = Kind::Failed, .cause = std::move(absorbed.error())};
  return {.kind = Kind::Ended,
          .time = time,
          .suspensions = plan.suspensions() - earlier_suspensions,
          .state_bytes = std::max(restored_bytes, plan.saved_bytes()),
          .is_last = plan.finished()};
}

bool ThreadSlicer::shrink() {
  std::optional<slicing::SlicePlan> halved = unstarted_.halved();
  if (halved) unstarted_ = std::move(*halved);
  return halved.has_value();
}

void ThreadSlicer::begin(DeviceStream& stream, FirstSlice first, Duration expected_time) {
  runner_.begin(stream, first, expected_time);
  plan_ = unstarted_;
  own_arena_.reset();
}

Result<std::uint32_t> ThreadSlicer::launch_slice(Duration length) {
  slicing::SliceLaunch slice;
  const auto blocks = [&] { return slice.blocks; };
  if (runner_.chains_next()) {
    const auto join = [&](CUdeviceptr status, slicing::PreviousSlice& previous) {
      slice = plan_->next_in_chain(arena(), length, status, previous, runner_.times_chained_slice());
      return launch(slice);
    };
    return runner_.launch_in_chain(std::cref(join)).map(blocks);
  }
  slice = plan_->next(arena(), length);
  return runner_.launch(
                    arena(), [&] { return prepare_arena(slice); }, [&] { return launch(slice); })
      .map(blocks);
}

Result<void> ThreadSlicer::launch_rest() {
  Result<void> launched;
  while (launched && !plan_->finished()) {
    const slicing::SliceLaunch slice = plan_->next_without_limit(arena());
    launched = prepare_arena(slice).and_then([&] { return launch(slice); });
  }
  runner_.workspace().drain(api_, runner_.stream());
  if (context_.batches) api_.cuStreamQuery(runner_.stream());
  return launched;
}

Result<void> ThreadSlicer::prepare_arena(const slicing::SliceLaunch& slice) {
  const Workspace& workspace = runner_.workspace();
  if (slice.upload.empty()) {
    return api_.check(api_.cuMemsetD8Async(arena(), 0, slice.zeroed_bytes, runner_.stream()),
                      "cuMemsetD8Async");
  }
  // An upload from pageable memory may wait for the stream, so a small one goes through pinned memory.
  const void* source = slice.upload.data();
  if (slice.upload.size() <= Workspace::kStagingBytes)
    source = std::memcpy(workspace.staging, source, slice.upload.size());
  return api_.check(api_.cuMemcpyHtoDAsync_v2(arena(), source, slice.upload.size(), runner_.stream()),
                    "cuMemcpyHtoDAsync");
}

Result<void> ThreadSlicer::launch(const slicing::SliceLaunch& slice) {
  auto* buffer = const_cast<std::byte*>(slice.parameters.data());  // The driver only reads it.
  const auto& parameters = companion_->manifest().parameters;
  std::vector<void*> arguments;
  arguments.reserve(parameters.size() + 1);
  for (const slicing::Parameter& parameter : parameters) arguments.push_back(buffer + parameter.offset);
  arguments.push_back(buffer + slice.added_parameter);
  const auto call = [&] {
    return Launch{.function = companion_->function(),
                  .grid = {slice.blocks, 1, 1},
                  .block = block_,
                  .dynamic_shared_bytes = slice.dynamic_shared_bytes,
                  .stream = runner_.stream(),
                  .arguments = arguments.data(),
                  .attributes = attributes_}
        .issue(api_);
  };
  return api_.check(companion_->manifest().recursive ? context_.stack.as_own(call) : call(),
                    "cuLaunchKernel");
}

Slicer::Progress ThreadSlicer::poll() {
  return runner_.poll(
      [this](SliceRunner::Status status, Duration time) { return absorb_status(*plan_, status, time); });
}

Result<slicing::Survey> ThreadSlicer::survey() {
  return slicing::survey(*plan_, [&](std::size_t offset, std::span<std::byte> into) {
    return runner_.workspace().read(api_, arena() + offset, into);
  });
}

SlicerCode ThreadSlicer::code() const {
  const slicing::Manifest& manifest = companion_->manifest();
  return {.kernel = manifest.kernel, .text = companion_->ptx(), .manifest = slicing::to_json(manifest)};
}

}  // namespace longhaul::runtime
