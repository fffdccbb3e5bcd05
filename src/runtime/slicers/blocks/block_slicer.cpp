#include "runtime/slicers/blocks/block_slicer.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

// This is half the time that the shortest watchdog allows.
constexpr Duration kFirstOverlapAfter = std::chrono::seconds(1);
// The host may notice the end of a slice this much later than the device ended it.
constexpr Duration kNoticeDelay = std::chrono::milliseconds(20);

// A slice that has run for this long shows that no watchdog is at work.
constexpr Duration kStuckAfter = std::chrono::seconds(2);

std::atomic<std::uint64_t> last_serial = 0;

static_assert(1 + (2 * Chain::kSpareCells) <= Workspace::kStatuses);

}  // namespace

BlockSlicer::BlockSlicer(const Context& context, GatedLaunch launch, SavedLaunch& saved, Terms terms)
    : api_(context.api),
      gated_(std::move(launch)),
      dynamic_shared_bytes_(saved.shape().dynamic_shared_bytes),
      arguments_(saved.arguments()),
      terms_(std::move(terms)),
      runner_(context, gated_.copy->kernel(), gated_.copy->constants()),
      plan_(gated_.shape) {
  arguments_.push_back(nullptr);
}

bool BlockSlicer::can_chain(Duration length) const {
  return !terms_.needs_times && slicing::BlockPlan(gated_.shape).covers_the_rest(length);
}

void BlockSlicer::begin(DeviceStream& stream, FirstSlice first, Duration expected_time) {
  runner_.begin(stream, first, expected_time);
  plan_ = slicing::BlockPlan(gated_.shape);
  running_.clear();
  overlap_after_ = kFirstOverlapAfter;
  must_report_cut_ = false;
}

Result<std::uint32_t> BlockSlicer::launch_slice(Duration length) {
  length_ = length;
  launches_ = 0;
  outcome_ = {.kind = Progress::Kind::Ended, .time = kUntimed};
  if (plan_.finished()) return 0;  // The last blocks ran beside a chained slice.
  slicing::BlockSlice slice = plan_.next(length, runner_.workspace().chain.spare_cell(0));
  const auto join = [&](CUdeviceptr status, slicing::PreviousSlice& previous) {
    slice.gate.status = status;
    slice.join(previous);
    return launch(slice, runner_.stream());
  };
  const auto launched = runner_.chains_next()
                            ? runner_.launch_in_chain(std::cref(join))
                            : runner_.launch(
                                  slice.gate.status, [&] { return clear_status(slice, runner_.stream()); },
                                  [&] { return launch(slice, runner_.stream()); });
  return launched.map([&] {
    add_running(slice, 0, std::nullopt);
    return static_cast<std::uint32_t>(slicing::volume_of(slice.grid));
  });
}

Result<void> BlockSlicer::clear_status(const slicing::BlockSlice& slice, CUstream stream) const {
  return api_.check(api_.cuMemsetD8Async(slice.gate.status, 0, slicing::kStatusBytes, stream),
                    "cuMemsetD8Async");
}

Result<void> BlockSlicer::launch(slicing::BlockSlice& slice, CUstream stream) {
  slice.gate.serial = ++last_serial;
  arguments_.back() = &slice.gate;
  const Launch launch = {.function = gated_.copy->function(),
                         .grid = slice.grid,
                         .block = gated_.shape.block,
                         .dynamic_shared_bytes = dynamic_shared_bytes_,
                         .stream = stream,
                         .arguments = arguments_.data(),
                         .attributes = gated_.attributes};
  return api_.check(launch.issue(api_), "cuLaunchKernel");
}

void BlockSlicer::add_running(const slicing::BlockSlice& slice, std::size_t place,
                              std::optional<std::size_t> stream) {
  const TimePoint now = terms_.clock();
  ++launches_;
  running_.push_back({.slice = slice,
                      .place = place,
                      .stream = stream,
                      .probe = {api_, runner_.workspace(), slice.gate.status, mirror(place, true)},
                      .launched = now,
                      .next_probe = now + overdue_after()});
}

Slicer::Progress BlockSlicer::poll() {
  const TimePoint now = terms_.clock();
  for (Running& running : running_) {
    if (running.has_ended) continue;
    const Progress progress = running.stream ? poll_side_stream(running)
                                             : runner_.poll([&](SliceRunner::Status status, Duration time) {
                                                 return absorb(running, status, time);
                                               });
    if (progress.kind == Progress::Kind::Faulted) return progress;
    running.has_ended = progress.kind != Progress::Kind::Running;
    if (running.has_ended && outcome_.kind != Progress::Kind::Failed) outcome_ = progress;
    if (running.has_ended && &running != &running_.back()) learn_from_end(running, now);
  }
  for (std::size_t i = 0; i < running_.size(); ++i) {
    const bool is_watched =
        i + 1 == running_.size() && !running_[i].has_ended && outcome_.kind != Progress::Kind::Failed;
    is_watched ? watch(running_[i], now) : static_cast<void>(running_[i].probe.poll());
  }
  std::erase_if(running_, [](const Running& each) { return each.has_ended && each.probe.pending().none(); });
  if (!running_.empty()) return {};
  outcome_.is_last = !std::exchange(must_report_cut_, false) && plan_.finished();
  outcome_.launches = launches_;
  return outcome_;
}

Slicer::Progress BlockSlicer::poll_side_stream(Running& running) {
  const CUresult state = api_.cuStreamQuery(stream_of(running));
  if (state == CUDA_ERROR_NOT_READY) return {};
  if (state != CUDA_SUCCESS) return runner_.failure(state, api_.check(state, "cuStreamQuery").error());
  return absorb(running, SliceRunner::Status(mirror(running.place, false), slicing::kStatusBytes), {});
}

Slicer::Progress BlockSlicer::absorb(Running& running, SliceRunner::Status status, Duration time) {
  // The device has not measured the time of slices that overlap.
  if (std::exchange(running.is_counted, true)) return {.kind = Progress::Kind::Ended};
  if (const auto counted = plan_.absorb(running.slice, status, time > kUntimed ? time : length_); !counted)
    return {.kind = Progress::Kind::Failed,
            .cause = {gated_.copy->kernel() + ": " + counted.error().message}};
  return {.kind = Progress::Kind::Ended, .time = time};
}

void BlockSlicer::watch(Running& running, TimePoint now) {
  const auto reading = running.probe.poll();
  if (reading && !running.seen_started && slicing::BlockPlan::has_started(running.slice, reading->status))
    running.seen_started = now;
  const Duration age = now - running.seen_started.value_or(now);
  if (terms_.patience && age > std::max(overdue_after(), *terms_.patience) &&
      !std::exchange(running.is_named, true))
    terms_.on_long_block();

  const bool wants_overlap = running.seen_started && age >= overlap_after_ && !plan_.finished();
  if (wants_overlap && reading && slicing::BlockPlan::is_settled(running.slice, reading->status))
    return launch_beside(*reading);
  if (now < running.next_probe || (running.seen_started && !wants_overlap)) return;
  running.probe.request(taken_streams());
  running.next_probe = now + overdue_after();
}

// If this cannot launch, it is tried again after the next probe.
void BlockSlicer::launch_beside(const StatusProbe::Reading& reading) {
  std::size_t place = 0;
  while (std::ranges::count(running_, place, &Running::place) > 0) ++place;
  slicing::BlockPlan plan = plan_;
  Running& stuck = running_.back();
  if (place == Chain::kSpareCells ||
      (!stuck.is_counted && !plan.absorb(stuck.slice, reading.status, length_)))
    return;

  Workspace& workspace = runner_.workspace();
  CUstream stream = workspace.side_streams.at(reading.stream).get();
  std::optional<slicing::BlockSlice> slice;
  if (!plan.finished()) slice = plan.next(length_, workspace.chain.spare_cell(place));
  if (slice && !clear_status(*slice, stream).and_then([&] { return launch(*slice, stream); })) return;
  plan_ = plan;
  stuck.is_counted = true;
  if (!slice) return;
  log_debug("{}: a slice has not ended, so the next runs beside it", gated_.copy->kernel());
  must_report_cut_ = must_report_cut_ || is_chained(stuck);
  // If this copy fails, the mirror keeps its zeros, and the job fails when the slice has ended.
  std::fill_n(mirror(place, false), slicing::kStatusBytes, std::byte{0});
  api_.cuMemcpyDtoHAsync_v2(mirror(place, false), slice->gate.status, slicing::kStatusBytes, stream);
  add_running(*slice, place, reading.stream);
}

// A slice that ends soon after the next was launched was waiting for it, and the later ones will wait too.
// Otherwise its blocks are merely long, and the later ones should be left to end by themselves.
void BlockSlicer::learn_from_end(const Running& older, TimePoint now) {
  const bool was_waiting = now - running_.back().launched < overdue_after() + kNoticeDelay;
  overlap_after_ = was_waiting ? Duration::zero() : std::max(kFirstOverlapAfter, 2 * (now - older.launched));
}

// Nobody knows yet whether the launches behind a chained slice will skip themselves, so it never counts.
bool BlockSlicer::is_stuck() const {
  const auto has_lasted = [&](const Running& each) {
    return !each.has_ended && each.seen_started && terms_.clock() - *each.seen_started >= kStuckAfter;
  };
  return std::ranges::any_of(running_, has_lasted) && outcome_.kind != Progress::Kind::Failed &&
         std::ranges::none_of(running_, [&](const Running& each) { return is_chained(each); });
}

Result<void> BlockSlicer::launch_rest() {
  Workspace& workspace = runner_.workspace();
  Result<void> done;
  for (const Running& running : running_) {
    if (running.is_counted) continue;
    slicing::BlockSlice rest = plan_.rest_of(running.slice);
    done = launch(rest, stream_of(running));
  }
  while (done && !plan_.finished()) {
    slicing::BlockSlice slice = plan_.next_without_limit(workspace.chain.spare_cell(0));
    done = launch(slice, runner_.stream());
  }
  const SideStreams taken = taken_streams();
  for (std::size_t i = 0; i < taken.size() && done; ++i) {
    if (!taken[i]) continue;
    done = api_.check(api_.cuEventRecord(workspace.begun.get(), workspace.side_streams.at(i).get()),
                      "cuEventRecord");
    if (done)
      done =
          api_.check(api_.cuStreamWaitEvent(runner_.stream(), workspace.begun.get(), 0), "cuStreamWaitEvent");
  }
  workspace.drain(api_, runner_.stream());
  running_.clear();
  return done;
}

CUstream BlockSlicer::stream_of(const Running& running) const {
  return running.stream ? runner_.workspace().side_streams.at(*running.stream).get() : runner_.stream();
}

bool BlockSlicer::is_chained(const Running& running) const {
  return running.slice.gate.status != runner_.workspace().chain.spare_cell(running.place);
}

SideStreams BlockSlicer::taken_streams() const {
  SideStreams taken;
  for (const Running& running : running_) {
    taken |= running.probe.pending();
    if (running.stream) taken.set(*running.stream);
  }
  return taken;
}

// The workspace's first status is the runner's.
std::byte* BlockSlicer::mirror(std::size_t place, bool of_probe) const {
  return runner_.workspace().status + ((1 + (2 * place) + (of_probe ? 1 : 0)) * slicing::kStatusBytes);
}

Duration BlockSlicer::overdue_after() const { return slicing::longest_allowed(length_); }

Result<slicing::Survey> BlockSlicer::survey() {
  return slicing::Survey{.fraction = plan_.fraction(), .digest = plan_.done()};
}

}  // namespace longhaul::runtime
