// Gives a job of the library to the scheduler. The job runs in a stream of the library's. It starts after a
// *fence* in the program's stream, and keeps a *place* there, behind which the program's later work waits.
#pragma once

#include <memory>
#include <vector>

#include "api/job_control.h"

namespace longhaul::api {

struct PreparedJob {
  std::shared_ptr<JobContext> context;
  std::shared_ptr<JobStream> stream;
  std::shared_ptr<JobControl> control;
  std::shared_ptr<runtime::Kernel> kernel;
  runtime::Stream program_stream;
  runtime::Launch launch;
  runtime::LaunchTerms terms;
  std::vector<slicing::Parameter> layout;  // The launch's arguments have been checked against it.
};

// Copies the arguments, and queues the job after the work in the program's stream. Only a job that
// `is_ordered` keeps a place.
Outcome<> queue_job(runtime::Runtime& runtime, const PreparedJob& job, runtime::Route route, bool is_ordered);

}  // namespace longhaul::api
