// The C API's functions for the whole process.
#include "longhaul/process.h"

#include <algorithm>
#include <chrono>
#include <string>

#include "api/own_run.h"
#include "control/json.h"
#include "control/wording.h"
#include "platform/process.h"
#include "platform/timer.h"
#include "run_folder/report.h"
#include "runtime/runtime.h"

namespace longhaul::api {
namespace {

using runtime::Canceller;
using runtime::Runtime;

template <class Body>
longhaul_status in_protected_process(const Body& body) {
  return entry_point([&]() -> Outcome<> {
    if (!is_protected()) return invalid("this process is not protected; call longhaul_process_protect first");
    return body(Runtime::instance());
  });
}

TimePoint deadline_after(std::uint64_t timeout_ns) {
  const TimePoint now = steady_now();
  return timeout_ns < static_cast<std::uint64_t>((TimePoint::max() - now).count())
             ? now + Duration(timeout_ns)
             : TimePoint::max();
}

std::int32_t cause_of(Canceller who) {
  if (who == Canceller::Command || who == Canceller::Program) return LONGHAUL_CANCELLED_ON_REQUEST;
  return who == Canceller::Interrupt ? LONGHAUL_CANCELLED_BY_INTERRUPT : LONGHAUL_CANCELLED_BY_TIME;
}

// The process must not open its own pages by their paths, since closing them would drop its locks.
control::RunStatus own_status(Runtime& runtime) {
  run_folder::RunPage& run = runtime.control().run();
  const run_folder::StatusPage& page = runtime.control().page();
  const int id = platform::own_process_id();
  return {id, run.command.get(), control::read_progress(run, runtime.settings().run_folder, steady_now()),
          control::long_kernels(id, page), page.held_launches};
}

std::string own_progress_line(Runtime& runtime) {
  constexpr std::size_t kColumns = 120;
  control::RunStatus status = own_status(runtime);
  std::erase_if(status.kernels, [](const control::LongKernel& kernel) {
    return kernel.elapsed < std::chrono::seconds(1) &&
           kernel.status.state != run_folder::JobStatus::State::Paused;
  });
  return status.kernels.empty() ? control::progress_line(status.progress, kColumns)
                                : control::progress_line(status.kernels, kColumns);
}

Outcome<std::string> describe_process(Runtime& runtime, std::int32_t what) {
  if (what == LONGHAUL_DESCRIBE_STATUS) return control::run_json(own_status(runtime));
  if (what == LONGHAUL_DESCRIBE_PROGRESS) return own_progress_line(runtime);
  if (what != LONGHAUL_DESCRIBE_REPORT) return invalid("there is no description {}", what);
  runtime.timer().collect();
  const std::uint64_t rows = runtime.control().run().stats_rows;
  const auto stats = run_folder::read_stats(runtime.settings().stats_folder);
  if (stats && stats->rows.size() >= rows) return run_folder::render_report(stats->rows);
  return tl::unexpected(
      Failure{LONGHAUL_ERROR_INTERNAL, "there is no report, because the run's folder was full or has gone"});
}

}  // namespace
}  // namespace longhaul::api

longhaul_status longhaul_process_protect(const longhaul_protect_config* config) {
  using namespace longhaul::api;
  return entry_point([&] {
    return check_size(config, "longhaul_protect_config").and_then([&] { return protect_process(*config); });
  });
}

longhaul_status longhaul_process_limit(uint64_t timeout_ns, double duty) {
  using namespace longhaul::api;
  return in_protected_process([&](Runtime& runtime) -> Outcome<> {
    const bool is_share = duty >= 0.001 && duty <= 1;
    if (!is_share) return invalid("a duty of {} is not from 0.001 to 1", duty);
    runtime.control().set_deadline(deadline_after(timeout_ns));
    runtime.control().set_duty(std::min(duty, runtime.settings().duty));
    return {};
  });
}

longhaul_status longhaul_process_first_interrupt_cancels(int32_t cancels) {
  using namespace longhaul::api;
  return in_protected_process([&](Runtime& runtime) -> Outcome<> {
    runtime.control().interrupts().set_first_cancels(cancels != 0 ||
                                                     runtime.settings().first_interrupt_cancels);
    return {};
  });
}

longhaul_status longhaul_process_cancel(int32_t for_interrupt) {
  using namespace longhaul::api;
  return in_protected_process([&](Runtime& runtime) -> Outcome<> {
    runtime.control().cancel(for_interrupt != 0);
    return {};
  });
}

longhaul_status longhaul_process_wait(uint64_t timeout_ns, uint64_t* ticket) {
  using namespace longhaul::api;
  return in_protected_process([&](Runtime& runtime) -> Outcome<> {
    if (!ticket) return invalid("the pointer for the ticket is null");
    const longhaul::TimePoint deadline = deadline_after(timeout_ns);
    if (*ticket == 0) *ticket = runtime.scheduler().newest();
    while (!runtime.scheduler().has_ended(*ticket)) {
      if (longhaul::steady_now() >= deadline) return {};
      longhaul::platform::sleep_precisely(std::chrono::microseconds(200));
    }
    *ticket = 0;
    return {};
  });
}

longhaul_status longhaul_process_cancels(uint32_t* count, int32_t* cause) {
  using namespace longhaul::api;
  return in_protected_process([&](Runtime& runtime) -> Outcome<> {
    if (!count || !cause) return invalid("the pointer for the count or the cause is null");
    *count = runtime.control().page().cancelled_jobs;
    *cause = cause_of(runtime.control().last_canceller());
    return {};
  });
}

longhaul_status longhaul_process_mark(uint64_t* mark) {
  using namespace longhaul::api;
  return in_protected_process([&](Runtime& /*unused*/) -> Outcome<> {
    if (!mark) return invalid("the pointer for the mark is null");
    *mark = longhaul::runtime::Author::next_mark();
    return {};
  });
}

longhaul_status longhaul_process_forget_cancels(uint64_t mark, const uint64_t* other_threads,
                                                uint64_t thread_count, int32_t* keeps_older) {
  using namespace longhaul::api;
  return in_protected_process([&](Runtime& runtime) -> Outcome<> {
    if (!keeps_older || (thread_count > 0 && !other_threads))
      return invalid("the pointer for the threads or the answer is null");
    runtime.control().page().refuses_next_launch = false;
    *keeps_older = runtime.scheduler().errors().withdraw_losses(mark, {other_threads, thread_count}) ? 1 : 0;
    return {};
  });
}

longhaul_status longhaul_process_describe(int32_t what, longhaul_message_callback receive, void* user) {
  using namespace longhaul::api;
  return in_protected_process([&](Runtime& runtime) -> Outcome<> {
    if (!receive) return invalid("the function that receives the text is null");
    return describe_process(runtime, what).map([&](const std::string& text) { receive(text.c_str(), user); });
  });
}
