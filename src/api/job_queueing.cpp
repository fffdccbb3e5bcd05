#include "api/job_queueing.h"

#include <atomic>
#include <optional>
#include <utility>

#include "base/demangle.h"
#include "base/log.h"

namespace longhaul::api {
namespace {

// An event that is recorded in the program's stream at the launch. The job starts when it has completed. If
// the kernel runs unsliced, the event is then recorded again to find the kernel's end.
struct JobFence {
  enum class State : std::uint8_t { Held, Recorded, Dropped };

  JobFence(std::shared_ptr<JobContext> in, runtime::OwnedEvent taken)
      : context(std::move(in)), event(std::move(taken)) {}
  JobFence(const JobFence&) = delete;
  JobFence& operator=(const JobFence&) = delete;
  ~JobFence() { context->give_back(std::move(event)); }

  std::shared_ptr<JobContext> context;
  runtime::OwnedEvent event;
  std::atomic<State> state = State::Held;
};

// Wraps the runtime's held launch so that the program can pause, cancel and wait for it through a JobControl.
// It stays in the queue until the kernel has ended, even if that is not sliced.
class JobOperation : public runtime::Operation {
 public:
  JobOperation(runtime::Runtime& runtime, const PreparedJob& job, runtime::Route route,
               std::shared_ptr<JobFence> fence)
      : runtime_(runtime),
        api_(runtime.api()),
        control_(job.control),
        stream_(job.stream),
        program_stream_(job.program_stream),
        fence_(std::move(fence)),
        layout_(job.layout),
        unsliced_(route.is_sliced() ? nullptr : route.stats),
        cancel_requests_(runtime.control().page().cancel_requests) {
    runtime::LaunchTerms terms = job.terms;
    terms.owner = control_.get();
    if (!route.is_sliced()) control_->on_unsliced(route.stats->refusal().value());
    runtime::SavedLaunch saved =
        route.is_sliced()
            ? route.save(job.launch).value()
            : runtime::SavedLaunch(job.launch, layout_, job.launch.pack_arguments(layout_).value());
    launch_ = runtime_.launcher().hold(job.kernel, std::move(route), terms, std::move(saved));
  }

  ~JobOperation() override {
    launch_.reset();
    // The next job of the stream may have started already.
    if (number_ != 0 && stream_->borrower == number_)
      runtime_.scheduler().attached_memory().take_back(program_stream_);
    // The event has already completed. Synchronising on it flushes the kernel's printf output.
    if (control_->has_finished()) api_.cuEventSynchronize(fence_->event.get());
    control_->end();
  }

  runtime::JobNumber job_in_place() const override { return control_->number(); }
  // No other work should wait for a job that is paused before its start.
  std::shared_ptr<runtime::OriginalKernel> sliced_kernel() const override {
    return control_->is_held() ? nullptr : launch_->sliced_kernel();
  }
  bool holds_back_waiters() const override { return launch_->holds_back_waiters(); }
  void on_queued() override { number_ = ++stream_->launched; }
  bool is_ready() const override { return !control_->is_held(); }
  runtime::Job* job() override { return launch_->job(); }

  // An error is reported only through the job's handle, so the scheduler is told of success.
  CUresult issue(runtime::DeviceStream& device_stream) override {
    const CUresult result = runs_unsliced_ ? poll_unsliced() : try_to_start(device_stream);
    if (result == CUDA_ERROR_NOT_READY) return result;
    if (result != CUDA_SUCCESS) control_->after_fault(result);
    return CUDA_SUCCESS;
  }

 private:
  CUresult try_to_start(runtime::DeviceStream& device_stream) {
    if (control_->is_over()) return CUDA_SUCCESS;
    if (fence_->state == JobFence::State::Held) return CUDA_ERROR_NOT_READY;
    // Waiting here, and not on the device, lets a job that is still queued be paused or cancelled at once.
    if (const CUresult earlier = api_.cuEventQuery(fence_->event.get()); earlier != CUDA_SUCCESS)
      return earlier;
    if (fence_->state == JobFence::State::Dropped || number_ <= stream_->spoilt_through) {
      control_->fail(LONGHAUL_ERROR_INTERRUPTED,
                     "did not start, because work before it in its stream did not finish",
                     runtime::kCancelledError);
      return CUDA_SUCCESS;
    }
    if (unsliced_ && obey_cancel()) return CUDA_SUCCESS;
    if (unsliced_ && is_resting()) return CUDA_ERROR_NOT_READY;
    if (!control_->start()) return CUDA_ERROR_NOT_READY;
    stream_->borrower = number_;
    runtime_.scheduler().attached_memory().lend(program_stream_, device_stream.handle());
    CUresult result = launch_->issue(device_stream);
    if (result != CUDA_SUCCESS || job()) return result;
    result = api_.cuEventRecord(fence_->event.get(), device_stream.handle());
    runs_unsliced_ = true;
    return result == CUDA_SUCCESS ? CUDA_ERROR_NOT_READY : result;
  }

  // These two do for an unsliced job, before it starts, what a JobWatch does before each slice.
  bool obey_cancel() {
    const auto who = runtime_.control().canceller(cancel_requests_);
    if (!who) return false;
    if (const auto words = runtime::outside_canceller(*who)) {
      unsliced_->on_cancelled();
      log_error("{} cancelled {} before it started", *words, short_name(unsliced_->symbol()));
    }
    runtime_.control().count_cancel(*who);
    control_->fail(LONGHAUL_ERROR_INTERRUPTED, "was cancelled before it started", runtime::kCancelledError);
    return true;
  }

  bool is_resting() {
    const runtime::RunControl& run = runtime_.control();
    // The end of the rest is read once, because other work may move it for ever.
    if (!rest_until_) rest_until_ = run.owed_until();
    return run.duty() < 1 && run.now() < *rest_until_;
  }

  CUresult poll_unsliced() {
    const CUresult result = api_.cuEventQuery(fence_->event.get());
    if (result == CUDA_ERROR_NOT_READY) return result;
    // The timing is collected now, because the program may reset the device next, and no hook may see that.
    runtime_.timer().collect();
    if (result == CUDA_SUCCESS) control_->finish_unsliced();
    return result;
  }

  runtime::Runtime& runtime_;
  const driver::Driver& api_;
  std::shared_ptr<JobControl> control_;
  std::shared_ptr<JobStream> stream_;
  runtime::Stream program_stream_;
  std::shared_ptr<JobFence> fence_;
  std::vector<slicing::Parameter> layout_;
  run_folder::KernelStats* unsliced_;  // It is null for a sliced job.
  std::uint32_t cancel_requests_;      // This was the count at the launch.
  std::optional<TimePoint> rest_until_;
  std::unique_ptr<Operation> launch_;
  std::uint64_t number_ = 0;
  bool runs_unsliced_ = false;
};

// Holds back the later work of the program's stream until the job is over. Nothing waits on the device, since
// the driver would then block calls that the job's next slice needs.
class JobPlace : public runtime::Operation {
 public:
  explicit JobPlace(std::shared_ptr<JobControl> control) : control_(std::move(control)) {}

  runtime::JobNumber job_in_place() const override { return control_->number(); }
  bool is_ready() const override { return control_->is_settled(); }
  CUresult issue(runtime::DeviceStream& /*device_stream*/) override { return CUDA_SUCCESS; }

 private:
  std::shared_ptr<JobControl> control_;
};

// Records the fence in the program's stream. If there are hooks, that stream may have held work, and the
// record is then held behind it.
CUresult record_fence(runtime::Runtime& runtime, const runtime::Stream& stream,
                      const std::shared_ptr<JobFence>& fence) {
  const auto record = [&api = runtime.api(), fence](CUstream in) {
    const CUresult result = api.cuEventRecord(fence->event.get(), in);
    fence->state = result == CUDA_SUCCESS ? JobFence::State::Recorded : JobFence::State::Dropped;
    return result;
  };
  const auto drop = [fence](CUstream /*unused*/, CUresult /*why*/) {
    fence->state = JobFence::State::Dropped;
  };
  runtime.timer().end_group();
  using DirectCall = runtime::Scheduler::DirectCall;
  if (const DirectCall direct(runtime.scheduler(), stream, DirectCall::When::OnlyNow); direct)
    return record(stream.handle);
  return runtime.scheduler().submit(stream, std::make_unique<runtime::Call>(record, drop));
}

}  // namespace

Outcome<> queue_job(runtime::Runtime& runtime, const PreparedJob& job, runtime::Route route,
                    bool is_ordered) {
  const runtime::Stream& stream = job.program_stream;
  const driver::Driver& api = runtime.api();
  auto event = job.context->take_event();
  if (!event) return tl::unexpected(event.error());
  const auto fence = std::make_shared<JobFence>(job.context, std::move(*event));
  const runtime::Passes::InTurn in_turn(stream);
  if (auto recorded = check_cuda(api, record_fence(runtime, stream, fence), "cuEventRecord"); !recorded)
    return recorded;

  // The place comes last. Otherwise another thread's job could be ahead of this one in the library's stream,
  // with its fence behind this one's place.
  CUresult result = runtime.scheduler().submit(
      job.stream->stream, std::make_unique<JobOperation>(runtime, job, std::move(route), fence));
  if (result == CUDA_SUCCESS && is_ordered)
    result = runtime.scheduler().submit(stream, std::make_unique<JobPlace>(job.control));
  return check_cuda(api, result, "queueing the job");
}

}  // namespace longhaul::api
