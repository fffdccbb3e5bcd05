// Runs each chunk as a Job, with the next one queued behind it so that the GPU does not wait for the ledger.
// The jobs are unordered, so that no range makes another, or the program's other threads, wait.
#include <deque>
#include <random>

#include "longhaul/job.hpp"
#include "ranges/checker.h"
#include "ranges/gpu_memory.h"
#include "ranges/pace.h"
#include "ranges/workers.h"

namespace longhaul::ranges {
namespace {

tl::unexpected<Failure> no_gpu(const std::string& cause, int cuda_error = 0) {
  return tl::unexpected(Failure{LONGHAUL_ERROR_NO_DEVICE,
                                fmt::format("no GPU can be used: {}; the range can run on threads", cause),
                                cuda_error});
}

class GpuWorker {
 public:
  GpuWorker(const Request& request, Crew& crew, std::size_t seat, int device, void* function,
            const GpuMemory& memory)
      : request_(request),
        crew_(crew),
        seat_(seat),
        function_(function),
        memory_(memory),
        slice_(slice_of(request)),
        // The rest of the slice is a margin, as a chunk that overruns it has to be suspended.
        pace_(memory.resident_threads(), memory.largest_chunk(), 0.9 * slice_.count()),
        random_(device) {
    if (request.options.check != 0) checker_.emplace(request, crew, device);
  }

  ~GpuWorker() {
    // The newest first, or it would start.
    for (; !queue_.empty(); queue_.pop_back()) longhaul_job_cancel(queue_.back().job.native_handle());
  }

  // Throws what a Job does.
  void run() {
    constexpr Seconds kPatience(0.02);
    while (fill_queue() && !crew_.must_abandon(3 * slice_)) {
      const bool ended = queue_.front().job.wait_for(kPatience);
      const Progress progress = queue_.front().job.progress();
      if (ended) {
        collect(progress);
      } else {
        publish(&progress);
      }
    }
  }

 private:
  struct Queued {
    Interval node;
    Grid grid;
    std::size_t slot = 0;
    Job job;
  };

  static Seconds slice_of(const Request& request) {
    const std::uint64_t length =
        request.options.slice_ns != 0 ? request.options.slice_ns : longhaul_slice_ns();
    return length != 0 ? Seconds(1e-9 * static_cast<double>(length)) : Seconds(0.05);
  }

  // False when there is nothing more to wait for.
  bool fill_queue() {
    // Until the size has settled, a second chunk would only be too small, or another GPU's share of slow
    // ones.
    while (queue_.size() < (is_steady_ ? GpuMemory::kSlots : 1)) {
      const std::optional<Interval> node = crew_.take(seat_, pace_.appetite(), queue_.empty());
      if (!node) break;
      launch(*node);
    }
    return !queue_.empty();
  }

  void launch(Interval node) {
    const longhaul_range_task& task = request_.task;
    Grid grid = plan_grid(chunk_of(node), memory_.resident_threads(), static_cast<std::uint32_t>(random_()));
    const std::size_t slot = launches_++ % GpuMemory::kSlots;
    memory_.attach(grid.launch, slot);
    std::vector<const void*> arguments = {&grid.launch};
    std::vector<std::uint32_t> sizes = {sizeof grid.launch};
    arguments.insert(arguments.end(), task.arguments, task.arguments + task.argument_count);
    sizes.insert(sizes.end(), task.argument_sizes, task.argument_sizes + task.argument_count);
    const longhaul_launch_config config = {.size = sizeof config,
                                           .flags = LONGHAUL_LAUNCH_UNORDERED,
                                           .grid = {grid.blocks, 1, 1},
                                           .block = {LONGHAUL_RANGE_BLOCK_THREADS, 1, 1},
                                           .slice_ns = request_.options.slice_ns,
                                           .stream = memory_.stream(),
                                           .function = function_,
                                           .host_function = task.host_function,
                                           .arguments = arguments.data(),
                                           .argument_sizes = sizes.data(),
                                           .argument_count = arguments.size()};
    longhaul_job* job = nullptr;
    detail::check(longhaul_launch(&config, &job));
    queue_.push_back({node, grid, slot, Job(job)});
    if (launches_ == 1) {
      if (const std::optional<NotSliced> refusal = queue_.back().job.why_not_sliced()) {
        unsliced_ = true;
        crew_.warn(
            fmt::format("the range's kernel is not sliced, so a slow element can meet the watchdog: {}; {}",
                        refusal->reason, refusal->cure));
      }
    }
    if (queue_.size() == 1) {
      since_ = Clock::now();
      publish(nullptr);
    }
  }

  void collect(const Progress& progress) {
    if (progress.state != JobState::Finished)
      throw Exception(LONGHAUL_ERROR_INTERRUPTED, "a chunk was cancelled");
    const Queued& ended = queue_.front();
    const Clock::time_point now = Clock::now();
    const Seconds wall = now - std::exchange(since_, now);
    const Seconds busy = progress.device_time.count() > 0 ? progress.device_time : wall;
    const Sample sample = {{ended.node, memory_.value(ended.slot)},
                           ended.grid.sample(),
                           memory_.sampled_value(ended.slot),
                           busy.count()};
    const std::uint64_t appetite = pace_.appetite();
    pace_.record(ended.node.count().low, busy.count(), wall.count());
    is_steady_ = pace_.appetite() / 2 < appetite && busy < 4 * slice_;
    slices_ += progress.slices;
    queue_.pop_front();
    publish(nullptr);
    if (!checker_ || !checker_->offer(sample)) sample.record(request_, crew_, false);
  }

  void publish(const Progress* running) {
    Standing standing = {pace_.rate(),
                         pace_.appetite(),
                         slices_ + (running ? running->slices : 0),
                         unsliced_,
                         queue_.empty() ? 0 : queue_.front().node.count().low,
                         since_};
    // The Job can tell how far slow elements have come.
    if (running && running->slices > 1 && running->fraction.value_or(0) > 0) {
      standing.rate = *running->fraction * static_cast<double>(standing.busy_with) /
                      Seconds(Clock::now() - since_).count();
    }
    crew_.publish(seat_, standing);
  }

  const Request& request_;
  Crew& crew_;
  std::size_t seat_;
  void* function_;
  const GpuMemory& memory_;
  Seconds slice_;
  Pace pace_;
  std::minstd_rand random_;
  std::optional<Checker> checker_;
  std::deque<Queued> queue_;
  Clock::time_point since_;  // When the chunk at the front started.
  std::uint64_t launches_ = 0;
  std::uint64_t slices_ = 0;
  bool is_steady_ = false;
  bool unsliced_ = false;
};

}  // namespace

Outcome<int> count_gpus() {
  const Result<const driver::Driver*> loaded = driver::Driver::load();
  if (!loaded) return no_gpu(loaded.error().message);
  const driver::Driver& api = **loaded;
  int count = 0;
  CUresult result = api.cuInit(0);
  if (result == CUDA_SUCCESS) result = api.cuDeviceGetCount(&count);
  if (result == CUDA_SUCCESS && count == 0) result = CUDA_ERROR_NO_DEVICE;
  if (result != CUDA_SUCCESS) return no_gpu(api.describe(result), result);
  return count;
}

Outcome<> work_on_gpu(const Request& request, Crew& crew, std::size_t seat, int device) {
  if (const Outcome<int> count = count_gpus(); !count) return tl::unexpected(count.error());
  const driver::Driver& api = **driver::Driver::load();
  void* function = nullptr;
  if (const int error = request.task.load_kernel(device, &function, request.task.user); error != 0) {
    return tl::unexpected(Failure{
        LONGHAUL_ERROR_CUDA,
        fmt::format("cannot load the range's kernel on GPU {}: {}", device, api.describe(CUresult(error))),
        error});
  }
  GpuMemory memory(api, request.task.value_bytes);
  if (Outcome<> allocated = memory.allocate(); !allocated) return allocated;
  try {
    GpuWorker(request, crew, seat, device, function, memory).run();
  } catch (const Exception& error) {
    return tl::unexpected(Failure{error.status(), error.what(), error.cuda_error()});
  }
  return {};
}

}  // namespace longhaul::ranges
