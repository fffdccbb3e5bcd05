#include "cpu_driver/engine.h"

#include <cstdio>
#include <cstring>
#include <functional>
#include <thread>

#include "base/demangle.h"
#include "base/log.h"

namespace longhaul::cpu_driver {
namespace {

using interpreter::FaultKind;
using interpreter::host_pointer;

constexpr std::size_t kMostBufferedOutput = std::size_t{8} << 20;
constexpr std::size_t kGridWorkspaceBytes = 256;

thread_local bool inside_callback = false;

CUresult status_of(FaultKind kind) {
  switch (kind) {
    case FaultKind::OutOfBounds:
      return CUDA_ERROR_ILLEGAL_ADDRESS;
    case FaultKind::Misaligned:
      return CUDA_ERROR_MISALIGNED_ADDRESS;
    case FaultKind::AssertFailed:
      return CUDA_ERROR_ASSERT;
    case FaultKind::StackOverflow:
      return CUDA_ERROR_HARDWARE_STACK_ERROR;
    case FaultKind::BadJump:
      return CUDA_ERROR_INVALID_PC;
    case FaultKind::BadSynchronisation:
    case FaultKind::Unsupported:
      return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    case FaultKind::TimedOut:
      return CUDA_ERROR_LAUNCH_TIMEOUT;
    default:
      return CUDA_ERROR_LAUNCH_FAILED;
  }
}

std::byte* row_at(const Rows& rows, std::size_t row, std::size_t layer) {
  return host_pointer(rows.start + rows.mirror_offset + layer * rows.layer_pitch + row * rows.row_pitch);
}

void fill_rows(const Fill& fill) {
  for (std::size_t row = 0; row < fill.extent[1]; ++row) {
    std::byte* start = row_at(fill.to, row, 0);
    if (fill.value_bytes == 1) {
      std::memset(start, static_cast<int>(fill.value), fill.extent[0]);
      continue;
    }
    for (std::size_t offset = 0; offset < fill.extent[0]; offset += fill.value_bytes) {
      std::memcpy(start + offset, &fill.value, fill.value_bytes);
    }
  }
}

template <class Word>
void perform_access(const WordAccess& access, const std::atomic<bool>& stop) {
  const std::atomic_ref<Word> word(*reinterpret_cast<Word*>(row_at(access.word, 0, 0)));
  const auto value = static_cast<Word>(access.value);
  if (!access.awaited) return word.store(value);
  const auto satisfied = [&, relation = *access.awaited](Word seen) {
    if (relation == CU_STREAM_WAIT_VALUE_GEQ) return static_cast<std::make_signed_t<Word>>(seen - value) >= 0;
    if (relation == CU_STREAM_WAIT_VALUE_EQ) return seen == value;
    return (relation == CU_STREAM_WAIT_VALUE_AND ? seen & value : ~(seen | value)) != 0;
  };
  while (!stop && !satisfied(word.load())) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

interpreter::DeviceOptions printing_to(interpreter::DeviceOptions options,
                                       std::function<void(std::string_view)> print) {
  options.print = std::move(print);
  return options;
}

void report_fault(const interpreter::Fault& fault, const Conditions& conditions) {
  interpreter::Fault readable = fault;
  readable.kernel = short_name(fault.kernel);
  if (fault.kind == FaultKind::TimedOut && conditions.batch_time.count() != 0) {
    log_error("the watchdog killed a batch of launches after {}, in {}; nothing had flushed the batch",
              format_duration(conditions.watchdog), readable.kernel);
  } else if (fault.kind == FaultKind::TimedOut) {
    log_error("the watchdog killed a launch of {} after {}; use a --slice below that", readable.kernel,
              format_duration(conditions.watchdog));
  } else {
    log_error("{}", readable.message());
  }
}

}  // namespace

interpreter::Launch launch_of(const KernelCall& call) {
  interpreter::Launch launch = {.grid = call.grid,
                                .block = call.block,
                                .dynamic_shared_bytes = call.dynamic_shared_bytes,
                                .parameters = call.parameters};
  launch.stack_bytes += call.stack_bytes;
  return launch;
}

void copy_rows(const Copy& copy) {
  if (copy.extent[0] == 0) return;
  for (std::size_t layer = 0; layer < copy.extent[2]; ++layer) {
    for (std::size_t row = 0; row < copy.extent[1]; ++row) {
      std::memmove(row_at(copy.to, row, layer), row_at(copy.from, row, layer), copy.extent[0]);
    }
  }
}

Engine::Engine(const Settings& settings)
    : device_(printing_to(settings.device, [this](std::string_view text) { buffer_output(text); })) {}

bool Engine::in_callback() { return inside_callback; }

CUresult Engine::perform(const Work& work, const Conditions& conditions) {
  const CUresult status = conditions.status;
  const auto call_back = [this](auto function, auto... arguments) {
    flush_output();
    inside_callback = true;
    function(arguments...);
    inside_callback = false;
  };
  if (const auto* callback = std::get_if<StreamCallback>(&work)) {
    call_back(callback->function, callback->stream, status, callback->data);
  }
  if (const auto* release = std::get_if<Release>(&work)) (void)device_.memory().free(release->allocation);
  if (status != CUDA_SUCCESS) return CUDA_SUCCESS;

  if (const auto* call = std::get_if<KernelCall>(&work)) return launch(*call, conditions);
  if (const auto* copy = std::get_if<Copy>(&work)) copy_rows(*copy);
  if (const auto* fill = std::get_if<Fill>(&work)) fill_rows(*fill);
  if (const auto* access = std::get_if<WordAccess>(&work)) {
    (access->bytes == 4 ? perform_access<std::uint32_t> : perform_access<std::uint64_t>)(*access,
                                                                                         *conditions.stop);
  }
  if (const auto* host = std::get_if<HostCall>(&work)) call_back(host->function, host->data);
  return CUDA_SUCCESS;
}

CUresult Engine::launch(const KernelCall& call, const Conditions& conditions) {
  const bool watched = conditions.watchdog.count() != 0;
  if (watched && conditions.batch_time >= conditions.watchdog) {
    report_fault({.kind = FaultKind::TimedOut, .kernel = call.kernel->name()}, conditions);
    return CUDA_ERROR_LAUNCH_TIMEOUT;
  }
  interpreter::Launch launch = launch_of(call);
  if (watched) launch.time_limit = conditions.watchdog - conditions.batch_time;
  launch.stop = conditions.stop;
  launch.barred = conditions.barred;

  Address workspace = 0;
  if (call.cooperative) {
    const Result<Address> allocated = device_.memory().allocate(kGridWorkspaceBytes);
    if (!allocated) return CUDA_ERROR_OUT_OF_MEMORY;
    workspace = *allocated;
    std::memset(host_pointer(workspace), 0, kGridWorkspaceBytes);
    launch.environment[1] = static_cast<std::uint32_t>(workspace >> 32);
    launch.environment[2] = static_cast<std::uint32_t>(workspace);
  }
  const interpreter::LaunchResult result = device_.launch(*call.kernel, launch);
  if (workspace != 0) (void)device_.memory().free(workspace);

  if (result || result.error().kind == FaultKind::Stopped) return CUDA_SUCCESS;
  report_fault(result.error(), conditions);
  return status_of(result.error().kind);
}

void Engine::buffer_output(std::string_view text) {
  const std::lock_guard lock(output_mutex_);
  output_ += text;
  if (output_.size() > kMostBufferedOutput) write_output();
}

void Engine::flush_output() {
  const std::lock_guard lock(output_mutex_);
  if (!output_.empty()) write_output();
}

// Through stdio, to keep its place among what the program itself has printed.
void Engine::write_output() {
  std::fwrite(output_.data(), 1, output_.size(), stdout);
  std::fflush(stdout);
  output_.clear();
}

}  // namespace longhaul::cpu_driver
