#include "ranges/workers.h"

#include <algorithm>
#include <system_error>

#include "platform/cores.h"
#include "ranges/pace.h"
#include "runtime/ordering/passes.h"

namespace longhaul::ranges {
namespace {

Outcome<> work_on_thread(const Request& request, Crew& crew, std::size_t seat) {
  // A thread cannot be interrupted, so its chunks are short.
  Pace pace(1, std::uint64_t{1} << 30, 0.01);
  while (const std::optional<Interval> node = crew.take(seat, pace.appetite(), true)) {
    const std::uint64_t count = node->count().low;
    const Clock::time_point start = Clock::now();
    crew.publish(seat,
                 {.rate = pace.rate(), .appetite = pace.appetite(), .busy_with = count, .since = start});
    Outcome<std::string> value = request.evaluate(chunk_of(*node));
    if (!value) return tl::unexpected(value.error());
    const double seconds = Seconds(Clock::now() - start).count();
    pace.record(count, seconds, seconds);
    crew.publish(seat, {.rate = pace.rate(), .appetite = pace.appetite()});
    crew.finish({*node, *value});
    if (request.has_witnesses()) crew.witness({{*node, std::move(*value)}, seconds});
  }
  return {};
}

Outcome<> hire(const Request& request, Crew& crew) {
  const longhaul_range_options& options = request.options;
  const int neighbours = options.cluster ? std::max(options.cluster->local_ranks, 1) : 1;
  const auto hire_gpu = [&](int device) {
    // A range that is run from a job's callback must not wait for that job.
    const runtime::Pass passed = runtime::Passes::InCallback::pass();
    crew.hire("longhaul-gpu", [&request, &crew, device, passed](std::size_t seat) {
      const runtime::Passes::InCallback passing(passed);
      return work_on_gpu(request, crew, seat, device);
    });
  };
  if (options.where == LONGHAUL_ON_THREADS) {
    // The launcher may or may not have bound each rank to cores of its own.
    const unsigned share =
        std::min(platform::usable_cores(), std::thread::hardware_concurrency() / neighbours);
    for (unsigned left = options.threads != 0 ? options.threads : std::max(share, 1U); left > 0; --left)
      crew.hire("longhaul-range", [&](std::size_t seat) { return work_on_thread(request, crew, seat); });
  } else if (options.where == LONGHAUL_ON_GPU) {
    hire_gpu(options.device);
  } else {
    const Outcome<int> count = count_gpus();
    if (!count) return tl::unexpected(count.error());
    const int first = options.cluster ? options.cluster->local_rank % *count : 0;
    for (int device = first; device < *count; device += neighbours) hire_gpu(device);
  }
  return {};
}

}  // namespace

void hire_workers(const Request& request, Crew& crew) {
  try {
    if (const Outcome<> hired = hire(request, crew); !hired) crew.halt(hired.error());
  } catch (const std::system_error& error) {
    crew.halt(
        {LONGHAUL_ERROR_INTERNAL, fmt::format("cannot start a thread: {}; ask for fewer", error.what())});
  }
}

}  // namespace longhaul::ranges
