#include "runtime/slicers/blocks/gate_verdict.h"

#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "base/clock.h"
#include "base/log.h"
#include "base/version.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/preload.h"
#include "rewrite/source_digest.h"
#include "runtime/device/jit_options.h"
#include "runtime/device/passing.h"

namespace longhaul::runtime {
namespace {

// A test that could not run, as when memory is full, is tried again after this long.
constexpr Duration kRetryAfter = std::chrono::seconds(60);

// The driver's own version number is only that of CUDA, so its file stands for it.
std::string describe_gpu_and_driver(const driver::Driver& api, CUdevice device) {
  const std::string path = platform::path_of_module_at(reinterpret_cast<void*>(api.cuInit)).value_or("");
  const platform::FileInfo file = platform::file_info(path).value_or(platform::FileInfo{});
  return fmt::format("{}, {}, {} bytes, {}", gpu_model(api, device), path, file.size,
                     file.modified.time_since_epoch().count());
}

Result<void> test_on(const Context& context, CUdevice device, std::uint32_t sm) {
  const auto own_path = platform::own_module_path();
  if (!own_path) return tl::unexpected(own_path.error());
  // A profiler would inject itself through the variable.
  platform::Command command = {
      .arguments = {platform::join_path(platform::parent_path(*own_path), LONGHAUL_GATE_TEST),
                    gpu_model(context.api, device), std::to_string(sm)},
      .environment = {{"CUDA_INJECTION64_PATH", std::nullopt}}};
  platform::remove_preloaded_libraries(command);
  const std::string subject =
      fmt::format("sm_{} on {}, {}", sm, describe_gpu_and_driver(context.api, device), context.compiler);
  return remembered_verdict(store::Cache::for_user("kernels"), subject, command);
}

}  // namespace

std::string gpu_model(const driver::Driver& api, CUdevice device) {
  std::array<char, 256> name{};
  api.cuDeviceGetName(name.data(), name.size() - 1, device);
  return name.data();
}

slicing::OrRefusal<std::string> assemble_for(const driver::Driver& api, const std::string& ptx,
                                             std::uint32_t sm) {
  auto cubin = jit_assemble(api, ptx, {.target_sm = sm});
  if (!cubin)
    return reason_for(cubin.error().result, slicing::reasons::kJitFailed).because(cubin.error().message);
  return std::move(*cubin);
}

Result<void> remembered_verdict(const store::Cache& cache, std::string_view subject,
                                const platform::Command& command) {
  const ContentHash key = hash_parts({version(), rewrite::source_digest(), "gate test", subject});
  std::optional<std::string> verdict = cache.get(key);
  if (!verdict) {
    const auto run = platform::run_and_capture(command);
    if (!run) return tl::unexpected(run.error());
    verdict = run->out.substr(0, run->out.find_first_of("\r\n"));
    log_debug("the gate's test for {}: {}", subject, *verdict);
    if (*verdict != kGatePassed && !verdict->starts_with(kGateFailed))
      return fail("it could not run: {}",
                  verdict->empty() ? fmt::format("exit code {}", run->status.code) : *verdict);
    if (const auto stored = cache.put(key, *verdict); !stored) log_debug("{}", stored.error().message);
  }
  return *verdict == kGatePassed ? Result<void>() : fail("it {}", *verdict);
}

Result<void> gate_verdict(const Context& context, std::uint32_t sm) {
  struct Known {
    Result<void> verdict;
    TimePoint until;
  };
  static std::mutex verdicts_mutex;
  // The map is never destroyed, because programs launch kernels from their own static destructors.
  static auto* const verdicts = new std::map<std::pair<CUdevice, std::uint32_t>, Known>;
  CUdevice device = 0;
  if (auto asked = context.api.check(context.api.cuCtxGetDevice(&device), "cuCtxGetDevice"); !asked)
    return asked;
  const std::lock_guard lock(verdicts_mutex);
  Known& known = (*verdicts)[{device, sm}];
  if (steady_now() < known.until) return known.verdict;
  known.verdict = test_on(context, device, sm);
  known.until = known.verdict ? TimePoint::max() : steady_now() + kRetryAfter;
  return known.verdict;
}

}  // namespace longhaul::runtime
