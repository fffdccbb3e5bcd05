// The C API's functions for jobs.
#include "api/job_launch.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct longhaul_job {
  std::shared_ptr<longhaul::api::JobControl> control;
};

namespace longhaul::api {
namespace {

// This is over a century in nanoseconds, yet adding it to the clock does not overflow.
constexpr std::uint64_t kLongestTime = std::uint64_t{1} << 62;

template <class Body>
longhaul_status with_job(longhaul_job* job, const Body& body) {
  return entry_point([&]() -> Outcome<> {
    if (!job) return invalid("there is no job: it was never launched, or has been moved away");
    if constexpr (std::is_void_v<std::invoke_result_t<Body, JobControl&>>) {
      std::invoke(body, *job->control);
      return {};
    } else {
      return std::invoke(body, *job->control);
    }
  });
}

}  // namespace
}  // namespace longhaul::api

using longhaul::Duration;
using longhaul::api::JobControl;
using longhaul::api::with_job;

uint64_t longhaul_slice_ns() {
  static const Duration length = longhaul::run_folder::Settings::from_environment().slicing.length;
  return static_cast<uint64_t>(length.count());
}

longhaul_status longhaul_launch(const longhaul_launch_config* config, longhaul_job** job) {
  using namespace longhaul;
  return api::entry_point([&]() -> api::Outcome<> {
    if (!job) return api::invalid("the pointer for the job is null");
    *job = nullptr;
    if (auto checked = api::check_size(config, "longhaul_launch_config"); !checked) return checked;
    if (const auto loaded = driver::Driver::load(); !loaded)
      return tl::unexpected(api::Failure{LONGHAUL_ERROR_NO_DEVICE, loaded.error().message});
    auto made = std::make_unique<longhaul_job>();
    return api::launch_job(runtime::Runtime::instance(), *config)
        .map([&](std::shared_ptr<JobControl> control) {
          made->control = std::move(control);
          *job = made.release();
        });
  });
}

longhaul_status longhaul_job_wait(longhaul_job* job, uint64_t timeout_ns, int32_t* state) {
  return with_job(job, [&](JobControl& control) {
    const bool is_limited = timeout_ns < longhaul::api::kLongestTime;
    const auto reached = control.wait(is_limited ? std::optional(Duration(timeout_ns)) : std::nullopt);
    if (state) *state = reached ? *reached : control.progress().state;
    return reached.map([](int32_t /*unused*/) {});
  });
}

longhaul_status longhaul_job_progress(longhaul_job* job, longhaul_progress* progress) {
  return with_job(job, [&](JobControl& control) {
    return longhaul::api::fill(progress, control.progress(), "longhaul_progress");
  });
}

longhaul_status longhaul_job_refusal(longhaul_job* job, longhaul_refusal* refusal) {
  return with_job(job, [&](JobControl& control) {
    return longhaul::api::fill(refusal, control.refusal(), "longhaul_refusal");
  });
}

longhaul_status longhaul_job_pause(longhaul_job* job) { return with_job(job, &JobControl::pause); }

longhaul_status longhaul_job_resume(longhaul_job* job) { return with_job(job, &JobControl::resume); }

longhaul_status longhaul_job_cancel(longhaul_job* job) { return with_job(job, &JobControl::cancel); }

longhaul_status longhaul_job_on_progress(longhaul_job* job, longhaul_progress_callback callback, void* user,
                                         uint64_t period_ns) {
  return with_job(job, [&](JobControl& control) {
    return control.on_progress(callback, user, Duration(std::min(period_ns, longhaul::api::kLongestTime)));
  });
}

longhaul_status longhaul_job_release(longhaul_job* job) {
  const longhaul_status status = job ? with_job(job, &JobControl::close) : LONGHAUL_OK;
  if (status == LONGHAUL_OK) delete job;
  return status;
}
