// A job of the library, whose kernel has no PTX.
#include <longhaul/longhaul.hpp>
#include <thread>

#include "cases.cuh"

using namespace std::chrono_literals;

__global__ void job_kernel(Recorder recorder) { recorder.record(place()); }

void expect(bool holds, const char* otherwise) {
  if (!holds) std::printf("wrong: %s\n", otherwise);
}

longhaul::Job launch_and_pause(const Grid& grid) {
  longhaul::Job job = longhaul::launch(job_kernel, {grid.blocks, grid.threads}, grid.recorder);
  for (const Timer timer; job.progress().slices == 0 && timer.elapsed_ms() < 10000;) job.wait_for(1ms);
  job.pause();
  if (!job.sliced()) std::printf("wrong: the job is not sliced: %s\n", job.why_not_sliced()->reason.c_str());
  const double fraction = job.progress().fraction.value_or(0);
  expect(fraction > 0 && fraction < 1, "the paused job has no progress between 0 and 1");
  return job;
}

void run_job() {
  const Grid native(job_kernel, 200 * wave(job_kernel), kThreads);
  job_kernel<<<native.blocks, native.threads>>>({native.recorder.records, 0});

  const Grid resumed(job_kernel, native.blocks, kThreads);
  longhaul::Job job = launch_and_pause(resumed);
  const uint64_t paused = digest(resumed.records);
  std::this_thread::sleep_for(100ms);
  expect(digest(resumed.records) == paused, "blocks ran during the pause");
  job.resume();
  expect(digest(resumed.records) == digest(native.records), "a copy after the job got other bytes");
  expect(job.wait() == longhaul::JobState::Finished && job.progress().slices > 1, "the job was not cut");
  resumed.print();

  const Grid cancelled(job_kernel, native.blocks, kThreads);
  job = launch_and_pause(cancelled);
  job.cancel();
  expect(job.wait() == longhaul::JobState::Cancelled, "the job was not cancelled");
  expect(cancelled.records.to_host().back().threads == 0, "the cancelled job's last block ran");
}

int main(int argc, char** argv) { return run_cases(argc, argv, {{"job", run_job}}); }
