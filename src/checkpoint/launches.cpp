#include "checkpoint/launches.h"

#include <cstring>
#include <utility>

#include "base/demangle.h"
#include "base/log.h"
#include "checkpoint/coverage.h"
#include "checkpoint/device/generic_windows.h"
#include "checkpoint/overlap.h"
#include "run_folder/own_page.h"
#include "runtime/runtime.h"

namespace longhaul::checkpoint {
namespace {

thread_local bool is_launching = false;

// Makes the module's variables part of checkpoints, and of the step.
Result<void> adopt_module(Session& session, Step& step, const Modules::Handle& module) {
  DeviceState& device = session.device();
  const auto allocate = [&](std::uint64_t bytes) {
    return session.with_room([&] { return device.heap.allocate(bytes); }).value_or(0);
  };
  return device.modules.adopt(module, allocate).map([&](std::string_view variables) {
    if (session.hashes_everything()) step.add_bytes(variables);
  });
}

}  // namespace

// Keeps a job's state in the heap, restores the job if it was saved, and lets the session save between its
// slices.
class Launches::CheckpointRunner : public runtime::SliceHooks {
 public:
  CheckpointRunner(Launches& launches, runtime::JobWatch& watch)
      : launches_(launches), session_(launches.session_), watch_(watch) {}

  Result<void> before_slice(runtime::Slicer& any) override {
    auto& slicer = dynamic_cast<runtime::SavableSlicer&>(any);
    const Session::Lock lock = session_.lock();
    if (!std::exchange(has_begun_, true)) return begin(slicer);
    between_slices(slicer);
    return {};
  }

  void after_slice(bool is_last) override {
    const Session::Lock lock = session_.lock();
    session_.count_work();
    if (launches_.under_way_) launches_.under_way_->finished = is_last;
  }

 private:
  Result<void> begin(runtime::SavableSlicer& slicer) {
    const auto room = session_.with_room([&] { return session_.device().heap.arena(slicer.state_bytes()); });
    if (!room) return session_.api().check(room.error(), "allocating room for suspended threads");
    state_ = *room;
    slicer.keep_state_at(state_.start);
    Duration earlier{};
    if (session_.is_replaying()) {
      earlier = session_.saved().job.elapsed;
      restore(slicer, session_.saved().job);
    }
    began_ = session_.elapsed() - earlier;
    return {};
  }

  void restore(runtime::SavableSlicer& slicer, const SavedJob& job) {
    session_.check_device();
    const std::string& compiler = session_.device().context->compiler;
    // Suspended threads hold addresses in local and shared memory, which the driver's compiler lays out.
    if (job.compiler != compiler) {
      session_.refuse(
          fmt::format("its kernel was suspended under {}, and this run has {}", job.compiler, compiler));
    }
    if (!slicer.restore(job.plan))
      session_.refuse("the device no longer holds as many of its kernel's blocks");
    if (launches_.windows() != job.windows)
      session_.refuse("local and shared memory have other addresses now");
    watch_.carry(job.elapsed);
    session_.restore(state_);
  }

  void between_slices(runtime::SavableSlicer& slicer) {
    // These checks run after every slice, so that the user hears of a problem before the first checkpoint.
    if (session_.is_covered()) launches_.check_for_spinning(watch_.spinning(), session_.elapsed() - began_);
    if (!session_.is_covered() || !launches_.can_save_threads(session_.elapsed() - began_) ||
        !launches_.windows() || !session_.journal_has_room_for(session_.output().of_launch().size())) {
      return;
    }
    session_.consider_saving([&](Snapshot& snapshot) { return add_to(snapshot, slicer); });
  }

  bool add_to(Snapshot& snapshot, runtime::SavableSlicer& slicer) {
    session_.api().cuCtxSynchronize();  // This makes the driver flush the kernel's printf output.
    if (!launches_.has_left_host_memory_alone()) return false;
    // A kernel that has found its own way to shared memory is saved at its end.
    if (!session_.device().shared_memory.changes(session_.api()).value_or("unknown").empty()) return false;
    const auto survey = slicer.survey();
    const double fraction = survey ? survey->fraction.value_or(0) : 0;
    snapshot.output = session_.output().of_launch();
    runtime::SlicerCode code = slicer.code();
    snapshot.summary.job = {.kernel = std::move(code.kernel),
                            .ptx = std::move(code.text),
                            .manifest = std::move(code.manifest),
                            .compiler = session_.device().context->compiler,
                            .windows = launches_.windows().value_or(std::vector<std::uint64_t>()),
                            .plan = slicer.save(),
                            .elapsed = snapshot.summary.elapsed - began_,
                            .done = static_cast<std::uint64_t>(fraction * SavedJob::kWhole),
                            .output_bytes = snapshot.output.size()};
    snapshot.memory.push_back(state_);
    return true;
  }

  Launches& launches_;
  Session& session_;
  runtime::JobWatch& watch_;
  bool has_begun_ = false;
  Span state_;  // This device memory holds the job's state.
  Duration began_{};
};

CUresult Launches::launch(const runtime::Launch& launch, const Pass& proceed) {
  is_launching = true;
  const std::unique_ptr<bool, void (*)(bool*)> done(&is_launching, [](bool* flag) { *flag = false; });
  const auto identity = runtime::Runtime::instance().registry().identify(launch.function);
  const auto name = [&] { return identity ? short_name(identity->name) : "an unknown kernel"; };
  Step step(session_, "a launch of " + (identity ? identity->name : name()), launch.stream);
  if (!step) return step.bypass(proceed);
  if (!identity || !identity->module) return step.bypass(proceed, name() + ", whose loading was not seen");

  DeviceState& device = session_.device();
  const auto described = device.modules.describe(identity->module, identity->name);
  if (!described) return step.give_up(proceed, fmt::format("{}: {}", name(), described.error().message));
  const Modules::KnownKernel& known = **described;
  const rewrite::Footprint& footprint = known.footprint;
  auto arguments = launch.pack_arguments(footprint.parameters, footprint.read_bytes.size());
  if (!arguments) return step.bypass(proceed, known.name + ", whose arguments cannot be read");
  for (std::size_t i = 0; i < arguments->size(); ++i) {
    if (!footprint.read_bytes[i]) (*arguments)[i] = {};
  }
  const auto moving = stabilise(*arguments);
  if (!moving) return step.give_up(proceed, moving.error().message);
  if (moving->has_shared && known.may_spin && !known.is_machine_code)
    return step.give_up(proceed, known.name + ", which may wait for the host in managed or mapped memory");
  if (const auto what = obstacle(known, *arguments)) return step.give_up(proceed, known.name + *what);
  if (const auto adopted = adopt_module(session_, step, identity->module); !adopted)
    return step.give_up(proceed, adopted.error().message);
  if (const auto added = add_shared_memory(step); !added) return step.give_up(proceed, added.error().message);
  note_streams(launch.stream);

  const ContentHash watched = device.host_memory.watched_digest();
  step.add_bytes(known.code);
  step.add_bytes({reinterpret_cast<const char*>(arguments->data()), arguments->size()});
  step.add(launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0], launch.block[1], launch.block[2],
           launch.dynamic_shared_bytes, launch.cooperative, watched.high, watched.low);
  add_attributes(step, launch, identity->name);
  return step.perform(
      [&](std::string& output) {
        under_way_ = {.step = &step,
                      .kernel = known.name,
                      .may_spin = known.may_spin,
                      .is_machine_code = known.is_machine_code,
                      .moving = *moving,
                      .uses_windows = footprint.uses_windows,
                      .watched = watched};
        const CUresult result = run(proceed, output);
        under_way_.reset();
        return result;
      },
      [&](std::string_view answer) { repeat(answer); });
}

void Launches::add_attributes(Step& step, const runtime::Launch& launch, const std::string& kernel) {
  for (const CUlaunchAttribute& attribute : launch.attributes) {
    const auto& cluster = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) step.add(cluster.x, cluster.y, cluster.z);
  }
  const auto& of_kernels = session_.device().kernel_attributes;
  const auto found = of_kernels.find(kernel);
  if (found == of_kernels.end() || !session_.hashes_everything()) return;
  for (const auto& [attribute, value] : found->second) step.add(attribute, value);
}

std::optional<std::string> Launches::obstacle(const Modules::KnownKernel& kernel,
                                              std::span<const std::byte> arguments) {
  const rewrite::Footprint& footprint = kernel.footprint;
  if (footprint.uses_heap) return ", which uses the device heap (malloc or new in a kernel)";
  if (!footprint.external_call.empty())
    return fmt::format(", which calls {}", short_name(footprint.external_call));
  if (footprint.prints && !session_.output().can_capture())
    return ", whose printf this driver gives no way to keep";
  using Pointer = HostMemory::Pointer;
  const DeviceState& device = session_.device();
  // Machine code's arguments have unknown padding, which often holds an address on the stack.
  const Pointer of_hmm = kernel.is_machine_code ? Pointer::ToPageable : Pointer::ToStack;
  const Pointer forbidden = device.host_memory.reaches_pageable() ? of_hmm : Pointer::Suspect;
  std::uint64_t word = 0;
  for (std::size_t at = 0; at + sizeof word <= arguments.size(); at += sizeof word) {
    std::memcpy(&word, &arguments[at], sizeof word);
    if (device.host_memory.classify(word) >= forbidden) {
      return fmt::format(
          ", which is given a pointer to the host's or the driver's memory at byte {} of its arguments", at);
    }
  }
  return std::nullopt;
}

CUresult Launches::run(const Pass& proceed, std::string& output) {
  session_.count_launch();
  Step& step = *under_way_->step;
  CUcontext context = session_.device().context->handle;
  const bool may_wait_for_later_call =
      under_way_->may_spin && (session_.device().has_streams || under_way_->moving.has_shared);
  // Machine code gives no sign of whether it is waiting, even between two boxes of its grid.
  const bool is_opaque = may_wait_for_later_call && under_way_->is_machine_code;
  const TimePoint deadline = is_opaque ? steady_now() + kOverlapPatience : TimePoint::max();
  bool is_slow_and_unsliced = false;
  // Once the session has given up, the launch returns at once, as it does natively.
  const CUresult result = step.unlocked([&] {
    const CUresult launched = proceed();
    runtime::Runtime::instance().scheduler().wait_for(context, [&] {
      is_slow_and_unsliced = is_opaque && steady_now() > deadline;
      return session_.is_covered() && !is_slow_and_unsliced;
    });
    if (!is_slow_and_unsliced)
      is_slow_and_unsliced = may_wait_for_later_call && session_.is_covered() && !do_waiters_end(context);
    return launched;
  });
  // The journal would give the refusal to every later run.
  if (result == static_cast<CUresult>(runtime::kCancelledError) && !session_.is_replaying())
    session_.give_up("what follows a launch that was cancelled");
  if (is_slow_and_unsliced && is_opaque) {
    session_.give_up(fmt::format("{}, which has no PTX, has run for {}, and may be waiting for a later call",
                                 under_way_->kernel, format_duration(kOverlapPatience)));
  }
  if (is_slow_and_unsliced && !is_opaque) check_for_spinning(runtime::Spinning::Perhaps, kOverlapPatience);
  if (!session_.is_covered()) return result;
  const CUresult ended = step.unlocked([&] { return session_.api().cuCtxSynchronize(); });
  if (result != CUDA_SUCCESS || session_.is_replaying()) return result;
  // The launch still returns success. The program learns of a failure from its next call, as it does
  // natively.
  if (ended != CUDA_SUCCESS) session_.give_up("a device that has faulted");
  // A job of the `blocks` method has no hooks, but a cancel marks the run as failed.
  if (under_way_->has_job ? !under_way_->finished : run_folder::own_run_page().failed.load())
    session_.give_up("what follows a kernel that did not finish");
  if (!session_.is_covered() || !has_left_host_memory_alone()) return result;
  if (!under_way_->has_job) session_.count_work();
  put_shared_changes(output);
  output += session_.output().end_launch();
  return result;
}

bool Launches::has_left_host_memory_alone() {
  if (session_.device().host_memory.watched_digest() == under_way_->watched) return true;
  session_.give_up(under_way_->kernel + ", which writes mapped host memory");
  return false;
}

std::optional<std::vector<std::uint64_t>> Launches::windows() {
  if (!under_way_->uses_windows) return std::vector<std::uint64_t>();
  const DeviceState& device = session_.device();
  if (const auto* known = windows_.at(device.context_id)) return *known;
  auto found = probe_windows(session_.api());
  if (found && (device.is_simulated || are_pinned(*found)))
    return windows_.store(device.context_id, std::move(*found));
  session_.give_up(
      fmt::format("{}, which points to local or shared memory: {}", under_way_->kernel,
                  found ? "this driver's addresses for them cannot be reproduced" : found.error().message));
  return std::nullopt;
}

bool Launches::can_save_threads(Duration elapsed) {
  if (!under_way_->moving.has_any) return true;
  if (elapsed > kOverlapPatience && !std::exchange(warned_of_moving_, true)) {
    log_warning(
        "{} cannot be saved or stopped before it ends, because it is given managed or mapped memory, or a "
        "variable "
        "of a module with no PTX. To save it halfway, give it only memory from cudaMalloc",
        under_way_->kernel);
  }
  return false;
}

void Launches::note_streams(CUstream stream) {
  if (!stream || stream == CU_STREAM_LEGACY) return;
  if (!first_stream_) first_stream_ = stream;
  if (stream != first_stream_ && !std::exchange(noted_streams_, true))
    session_.note("under --checkpoint each kernel ends before the next call, so streams do not overlap");
}

// Giving up costs a kernel that is merely long its checkpoints, so it takes strong evidence.
void Launches::check_for_spinning(runtime::Spinning evidence, Duration elapsed) {
  if (evidence == runtime::Spinning::No || !under_way_->may_spin) return;
  const bool has_streams = session_.device().has_streams;
  const bool is_likely = evidence == runtime::Spinning::Likely;
  if (is_likely && has_streams)
    return session_.give_up(under_way_->kernel + ", which seems to be waiting for work in another stream");
  if (elapsed < kOverlapPatience || !(is_likely || has_streams) || std::exchange(warned_of_spinning_, true))
    return;
  log_warning(
      "longhaul cannot tell whether {} is waiting for a later call. If it is, the program cannot end, "
      "because under --checkpoint each kernel ends before the next call. In that case, run without it",
      under_way_->kernel);
}

void Launches::on_kernel() {
  if (is_launching) return;
  const Session::Lock lock = session_.lock();
  current_call = {};
  session_.give_up("the jobs and ranges of longhaul's library; a range has a checkpoint of its own");
}

// The only launch that a replay really makes is that of the suspended job, so this must be it.
const runtime::SlicerCode* Launches::saved_code() {
  const Session::Lock lock = session_.lock();
  if (!session_.is_replaying() || !under_way_) return nullptr;
  const SavedJob& job = session_.saved().job;
  return &under_way_->saved.emplace(runtime::SlicerCode{job.kernel, job.ptx, job.manifest});
}

void Launches::on_unreadable_code(const Error& cause) {
  const Session::Lock lock = session_.lock();
  session_.refuse(cause.message);
}

void Launches::on_unsliced(const runtime::OriginalKernel& kernel, const slicing::Reason& why) {
  const Session::Lock lock = session_.lock();
  const runtime::Identity& identity = *kernel.identity();
  const std::string name = under_way_ && is_launching ? under_way_->kernel : short_name(identity.name);
  // The runtime launches a kernel unsliced if its job cannot start. That would run a restored kernel again
  // from its beginning, over memory that it has already changed.
  if (session_.is_replaying() || (under_way_ && under_way_->saved && under_way_->kernel == name))
    session_.refuse(fmt::format("{} cannot be sliced now ({})", name, why.code));
  if (under_way_ && is_launching) under_way_->has_job = false;
  if (kernel.is_unlisted() && session_.device().modules.has_moved_any()) {
    session_.end_in_failure(fmt::format(
        "checkpoints do not cover a kernel in a conditional or unreadable graph, {}", kMovedVariables));
  }
  if (!identity.module || !identity.module->relocated_in(kernel.context()->handle)) return;
  const auto known = session_.device().modules.describe(identity.module, identity.name);
  if (!known || (*known)->footprint.uses_module_state) {
    session_.end_in_failure(
        fmt::format("checkpoints do not cover {}, a kernel that cannot be sliced ({}), {}", name, why.code,
                    kMovedVariables));
  }
  if ((*known)->footprint.uses_literals)
    session_.give_up(
        fmt::format("{}, which cannot be sliced ({}) and uses its module's data", name, why.code));
}

bool Launches::wants_job() {
  const Session::Lock lock = session_.lock();
  return session_.is_covered() && under_way_ && !std::exchange(under_way_->has_job, true);
}

std::unique_ptr<runtime::SliceHooks> Launches::hooks_for_job(runtime::JobWatch& watch) {
  return std::make_unique<CheckpointRunner>(*this, watch);
}

CUresult find_variable(Session& session, const void* module_handle, const char* name, CUdeviceptr* address) {
  const Modules::Handle module = runtime::Runtime::instance().registry().find(module_handle);
  const auto answer = [&] {
    CUcontext context = nullptr;
    session.api().cuCtxGetCurrent(&context);
    const auto relocated = module ? module->relocated_in(context) : nullptr;
    if (address && relocated && relocated->values.contains(name)) *address = relocated->values.at(name);
    return CUDA_SUCCESS;
  };
  Step step(session, fmt::format("a look-up of {}", name));
  if (!step || !module) return step.bypass(answer, "a module whose loading was not seen");
  if (const auto adopted = adopt_module(session, step, module); !adopted)
    return step.give_up(answer, adopted.error().message);
  answer();
  return step.perform([](std::string& /*answer*/) { return CUDA_SUCCESS; });
}

}  // namespace longhaul::checkpoint
