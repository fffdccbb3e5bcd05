#include "runtime/device/batching.h"

#include <mutex>
#include <string>

#include "base/log.h"
#include "base/text.h"
#include "cpu_driver/environment.h"
#include "platform/environment.h"
#include "platform/file.h"

namespace longhaul::runtime {
namespace {

enum class Batching : std::uint8_t { Never, UnlessTcc, Always };

Batching batching_under(const run_folder::Settings& settings) {
  if (settings.slicing.mode == run_folder::Slicing::Mode::Off && !settings.checked) return Batching::Never;
  const std::string asked = platform::get_environment(run_folder::kBatchingVariable).value_or("");
  if (asked == "on" || asked == "off") return asked == "on" ? Batching::Always : Batching::Never;
  if (!asked.empty() && asked != "auto") {
    static std::once_flag said;
    std::call_once(said, [&] {
      log_warning("ignoring {}: {} is not auto, on or off", run_folder::kBatchingVariable, quote(asked, 60));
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

bool may_batch_launches(const run_folder::Settings& settings) {
  return batching_under(settings) != Batching::Never;
}

bool batches_launches(const driver::Driver& api, const run_folder::Settings& settings) {
  const Batching batching = batching_under(settings);
  if (batching != Batching::UnlessTcc) return batching == Batching::Always;
  CUdevice device = 0;
  int is_tcc = 0;
  return api.cuCtxGetDevice(&device) != CUDA_SUCCESS ||
         api.cuDeviceGetAttribute(&is_tcc, CU_DEVICE_ATTRIBUTE_TCC_DRIVER, device) != CUDA_SUCCESS ||
         is_tcc == 0;
}

}  // namespace longhaul::runtime
