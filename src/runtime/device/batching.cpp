#include "runtime/device/batching.h"

#include "base/log.h"
#include "base/text.h"
#include "cpu_driver/environment.h"
#include "platform/environment.h"
#include "platform/file.h"

namespace longhaul::runtime {
namespace {

constexpr std::size_t kMostWindows = 2;
// Nothing says when a stream is destroyed, so beyond this many, those with no work left are dropped.
constexpr std::size_t kManyBacklogs = 256;

enum class Batching : std::uint8_t { Never, UnlessTcc, Always };

Batching batching_under(const Settings& settings) {
  if (settings.slicing.mode == Slicing::Mode::Off && !settings.checked) return Batching::Never;
  const std::string asked = platform::get_environment(kBatchingVariable).value_or("");
  if (asked == "on" || asked == "off") return asked == "on" ? Batching::Always : Batching::Never;
  if (!asked.empty() && asked != "auto") {
    static std::once_flag said;
    std::call_once(said, [&] {
      log_warning("ignoring {}: {} is not auto, on or off", kBatchingVariable, quote(asked, 60));
    });
  }
  if (platform::get_environment(cpu_driver::kBatchesVariable) == "on") return Batching::Always;
  if (settings.cpu_device) return Batching::Never;
#ifdef _WIN32
  return Batching::UnlessTcc;
#else
  return platform::file_info("/dev/dxg") ? Batching::UnlessTcc : Batching::Never;
#endif
}

}  // namespace

bool batches_launches(const driver::Driver& api, const Settings& settings) {
  const Batching batching = batching_under(settings);
  if (batching != Batching::UnlessTcc) return batching == Batching::Always;
  CUdevice device = 0;
  int is_tcc = 0;
  return api.cuCtxGetDevice(&device) != CUDA_SUCCESS ||
         api.cuDeviceGetAttribute(&is_tcc, CU_DEVICE_ATTRIBUTE_TCC_DRIVER, device) != CUDA_SUCCESS ||
         is_tcc == 0;
}

std::unique_ptr<QueueBound> QueueBound::if_needed(const driver::Driver& api, const Settings& settings,
                                                  Clock clock) {
  if (batching_under(settings) == Batching::Never) return nullptr;
  return std::make_unique<QueueBound>(api, settings, clock);
}

QueueBound::Backlog& QueueBound::backlog_of(const Stream& stream) {
  const std::tuple key(stream.context, stream.handle, stream.thread);
  if (const auto known = backlogs_.find(key); known != backlogs_.end()) return known->second;
  if (backlogs_.size() >= kManyBacklogs) {
    for (auto& [other, backlog] : backlogs_) drop_ended(std::get<CUcontext>(other), backlog);
    std::erase_if(backlogs_, [](const auto& entry) { return entry.second.closed.empty(); });
  }
  return backlogs_[key] = {.batches = batches_launches(api_, settings_)};
}

// A query that fails counts as an end, since nothing runs after a fault.
void QueueBound::drop_ended(CUcontext context, Backlog& backlog) {
  while (!backlog.closed.empty() && api_.cuEventQuery(backlog.closed.front()) != CUDA_ERROR_NOT_READY) {
    spare_[context].push_back(backlog.closed.front());
    backlog.closed.erase(backlog.closed.begin());
    backlog.full_since.reset();
  }
}

bool QueueBound::has_room(const Stream& stream) {
  const driver::ContextScope scope(api_, stream.context);
  const std::lock_guard lock(mutex_);
  Backlog& backlog = backlog_of(stream);
  if (backlog.closed.size() == kMostWindows) drop_ended(stream.context, backlog);
  if (backlog.closed.size() < kMostWindows) return true;
  if (!backlog.full_since) backlog.full_since = clock_();
  return clock_() - *backlog.full_since >= kPatience;
}

void QueueBound::after_launch(const Stream& stream, bool is_brief) {
  // Also keeps the query from invalidating the capture of another stream.
  const driver::ContextScope scope(api_, stream.context);
  std::unique_lock lock(mutex_);
  Backlog& backlog = backlog_of(stream);
  if (!backlog.batches) return;
  backlog.filled += is_brief ? 1 : kWindow / 2;
  CUevent end = nullptr;
  if (backlog.filled >= kWindow) {
    backlog.filled = 0;
    std::vector<CUevent>& spare = spare_[stream.context];
    if (backlog.closed.size() == kMostWindows) {
      end = backlog.closed.back();  // The bound has lapsed, and the newer window grows.
    } else if (!spare.empty()) {
      end = backlog.closed.emplace_back(spare.back());
      spare.pop_back();
    } else if (api_.cuEventCreate(&end, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) {
      backlog.closed.push_back(end);
    }
  }
  lock.unlock();  // The driver may block while the stream's queue is full.
  if (end) api_.cuEventRecord(end, stream.handle);
  api_.cuStreamQuery(stream.handle);
}

void QueueBound::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(backlogs_, [&](const auto& entry) { return std::get<CUcontext>(entry.first) == context; });
  spare_.erase(context);
}

}  // namespace longhaul::runtime
