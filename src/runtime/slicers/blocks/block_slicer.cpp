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

constexpr Duration kShortestProbePeriod = std::chrono::milliseconds(1);
constexpr Duration kStuckAfter = std::chrono::seconds(2);

std::atomic<std::uint64_t> last_serial = 0;

Duration probe_period(Duration length) { return std::max(length / 4, kShortestProbePeriod); }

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
  waiting_.reset();
  overlap_after_ = kFirstOverlapAfter;
  must_report_cut_ = false;
}

Result<std::uint32_t> BlockSlicer::launch_slice(Duration length) {
  length_ = length;
  launches_ = 0;
  outcome_ = {.kind = Progress::Kind::Ended, .time = kUntimed};
  if (plan_.finished()) return 0;  // The last blocks ran beside a chained slice.
  slicing::BlockSlice slice = plan_.next(length, runner_.workspace().chain.spare_cell(0));
  if (gated_.may_wait && terms_.waiters)
    waiting_.emplace(*terms_.waiters, runner_.program_stream(), runner_.stream());
  const auto clear = [&] { return slice.has_gate ? clear_status(slice, runner_.stream()) : Result<void>(); };
  const auto launched = runner_.chains_next()
                            ? launch_in_chain(slice)
                            : runner_.launch(slice.has_gate ? slice.gate.status : 0, clear,
                                             [&] { return launch(slice, runner_.stream()); });
  launched ? add_running(slice, 0, std::nullopt) : waiting_.reset();
  return launched.map([&] { return static_cast<std::uint32_t>(slicing::volume_of(slice.grid)); });
}

// Only the oldest job of a chain is watched. So unless the slice is sure to be short, the statuses before it
// and its own are fetched at once, and not behind later launches.
Result<void> BlockSlicer::launch_in_chain(slicing::BlockSlice& slice) {
  const auto join = [&](CUdeviceptr status, slicing::PreviousSlice& previous) {
    slice.gate.status = status;
    slice.join(previous);
    return launch(slice, runner_.stream());
  };
  const auto fetch = [&] {
    if (!gated_.shape.wave_time) runner_.workspace().chain.fetch(runner_.stream());
  };
  fetch();
  return runner_.launch_in_chain(std::cref(join)).map(fetch);
}

Result<void> BlockSlicer::clear_status(const slicing::BlockSlice& slice, CUstream stream) const {
  return api_.check(api_.cuMemsetD8Async(slice.gate.status, 0, slicing::kStatusBytes, stream),
                    "cuMemsetD8Async");
}

Result<void> BlockSlicer::launch(slicing::BlockSlice& slice, CUstream stream) {
  slice.gate.serial = ++last_serial;
  arguments_.back() = &slice.gate;
  const Launch launch = {.function = (slice.has_gate ? gated_.copy : gated_.ungated)->function(),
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
                      .launched = now,
                      .next_probe = now + probe_period(length_)});
}

Slicer::Progress BlockSlicer::poll() {
  const TimePoint now = terms_.clock();
  for (auto running = running_.begin(); running != running_.end();) {
    const Progress progress = poll(*running);
    if (progress.kind == Progress::Kind::Faulted) return progress;
    if (progress.kind == Progress::Kind::Running) {
      ++running;
      continue;
    }
    if (outcome_.kind != Progress::Kind::Failed) outcome_ = progress;
    if (&*running != &running_.back()) learn_from_end(*running, now);
    running = running_.erase(running);
  }
  if (!running_.empty()) {
    if (outcome_.kind != Progress::Kind::Failed && running_.back().slice.has_gate)
      watch(running_.back(), now);
    return {};
  }
  waiting_.reset();
  outcome_.is_last = !std::exchange(must_report_cut_, false) && plan_.finished();
  outcome_.launches = launches_;
  return outcome_;
}

Slicer::Progress BlockSlicer::poll(Running& running) {
  if (!running.stream)
    return runner_.poll(
        [&](SliceRunner::Status status, Duration time) { return absorb(running, status, time); });
  const CUresult state = sides().poll(*running.stream);
  if (state == CUDA_ERROR_NOT_READY) return {};
  if (state != CUDA_SUCCESS) return runner_.failure(state, api_.check(state, "cuStreamQuery").error());
  return absorb(running, sides().mirror(*running.stream), {});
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
  const Duration age = now - running.seen_started.value_or(now);
  // The gate admits a last wave that should end in time, and a block of that wave may start a block's time
  // later.
  const int lengths = running.slice.gate.count <= running.slice.gate.wave ? 1 : 2;
  if (terms_.patience && age > slicing::longest_allowed(lengths * *terms_.patience) &&
      !std::exchange(running.is_named, true))
    terms_.on_long_block();

  const bool wants_overlap =
      running.seen_started && gated_.may_wait && age >= overlap_after_ && !plan_.finished();
  if (!running.is_probing && now < running.next_probe) return;
  if (const auto stream = arrived_probe(running)) {
    running.is_probing = false;
    if (!running.seen_started) running.seen_started = now;
    if (wants_overlap && slicing::BlockPlan::is_settled(running.slice, sides().mirror(*stream)))
      launch_beside(*stream);
  } else if (now >= running.next_probe && (!running.seen_started || wants_overlap)) {
    start_probe(running);
    running.is_probing = true;
    running.next_probe = now + probe_period(length_);
  }
}

// Returns a side stream whose copy has just arrived, and shows that the slice has started.
std::optional<std::size_t> BlockSlicer::arrived_probe(const Running& running) const {
  for (std::size_t i = 0; i < SideStreams::kCount; ++i) {
    if (sides().is_copying(i) && !carries_slice(i) && sides().poll(i) == CUDA_SUCCESS &&
        slicing::BlockPlan::has_started(running.slice, sides().mirror(i)))
      return i;
  }
  return std::nullopt;
}

void BlockSlicer::start_probe(const Running& running) const {
  for (std::size_t i = 0; i < SideStreams::kCount; ++i) {
    if (!sides().is_copying(i) && sides().copy(i, running.slice.gate.status)) return;
  }
}

// `stream` has just brought the newest slice's status, so nothing blocks it. If this cannot launch, it is
// tried again after the next probe.
void BlockSlicer::launch_beside(std::size_t stream) {
  std::size_t place = 0;
  while (std::ranges::count(running_, place, &Running::place) > 0) ++place;
  slicing::BlockPlan plan = plan_;
  Running& stuck = running_.back();
  if (place == Chain::kSpareCells ||
      (!stuck.is_counted && !plan.absorb(stuck.slice, sides().mirror(stream), length_)))
    return;

  CUstream handle = sides().handle(stream);
  std::optional<slicing::BlockSlice> slice;
  if (!plan.finished()) slice = plan.next(length_, runner_.workspace().chain.spare_cell(place));
  if (slice && !clear_status(*slice, handle).and_then([&] { return launch(*slice, handle); })) return;
  plan_ = plan;
  stuck.is_counted = true;
  if (!slice) return;
  must_report_cut_ = must_report_cut_ || is_chained(stuck);
  // If this copy fails, the job fails when the slice has ended.
  const auto copied = sides().copy(stream, slice->gate.status);
  log_debug("{}: a slice has not ended, so the next runs beside it{}", gated_.copy->kernel(),
            copied ? "" : "; " + copied.error().message);
  add_running(*slice, place, stream);
}

// A slice that ends soon after the next was launched was waiting for it, and the later ones will wait too.
// Otherwise its blocks are merely long, and the later ones should be left to end by themselves.
void BlockSlicer::learn_from_end(const Running& older, TimePoint now) {
  const bool was_waiting = now - running_.back().launched < slicing::longest_allowed(length_) + kNoticeDelay;
  overlap_after_ = was_waiting ? length_ : std::max(kFirstOverlapAfter, 2 * (now - older.launched));
}

// Nobody knows yet whether the launches behind a chained slice will skip themselves, so it never counts.
bool BlockSlicer::is_stuck() const {
  const auto has_lasted = [&](const Running& each) {
    return each.seen_started && terms_.clock() - *each.seen_started >= kStuckAfter;
  };
  return gated_.may_wait && std::ranges::any_of(running_, has_lasted) &&
         outcome_.kind != Progress::Kind::Failed &&
         std::ranges::none_of(running_, [&](const Running& each) { return is_chained(each); });
}

// The rest follows the newest slice in its stream, so that the blocks still start in order.
Result<void> BlockSlicer::launch_rest() {
  Workspace& workspace = runner_.workspace();
  CUstream stream = running_.empty() ? runner_.stream() : stream_of(running_.back());
  const CUdeviceptr status = workspace.chain.spare_cell(running_.empty() ? 0 : running_.back().place);
  Result<void> done;
  if (!running_.empty() && !running_.back().is_counted) {
    slicing::BlockSlice rest = plan_.rest_of(running_.back().slice);
    done = launch(rest, stream);
  }
  while (done && !plan_.finished()) {
    slicing::BlockSlice slice = plan_.next_without_limit(status);
    done = launch(slice, stream);
  }
  for (const Running& running : running_) {
    if (!running.stream || !done) continue;
    done = api_.check(api_.cuEventRecord(workspace.begun.get(), stream_of(running)), "cuEventRecord");
    if (done)
      done =
          api_.check(api_.cuStreamWaitEvent(runner_.stream(), workspace.begun.get(), 0), "cuStreamWaitEvent");
  }
  workspace.drain(api_, runner_.stream());
  running_.clear();
  return done;
}

bool BlockSlicer::carries_slice(std::size_t stream) const {
  return std::ranges::any_of(running_, [&](const Running& running) { return running.stream == stream; });
}

CUstream BlockSlicer::stream_of(const Running& running) const {
  return running.stream ? sides().handle(*running.stream) : runner_.stream();
}

bool BlockSlicer::is_chained(const Running& running) const {
  return running.slice.gate.status != runner_.workspace().chain.spare_cell(running.place);
}

Result<slicing::Survey> BlockSlicer::survey() {
  return slicing::Survey{.fraction = plan_.fraction(), .digest = plan_.done()};
}

}  // namespace longhaul::runtime
