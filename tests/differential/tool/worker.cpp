#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "base/text.h"
#include "differential/harness/assemble.h"
#include "differential/harness/check.h"
#include "differential/tool/campaign.h"
#include "differential/tool/external_call.h"
#include "differential/tool/gpu_executor.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/set_environment.h"
#include "ptx/printer.h"

namespace longhaul::differential {
namespace {

void say(const std::string& line) {
  fmt::print("{}\n", line);
  (void)std::fflush(stdout);
}

// Ends the process unless it is destroyed in time. Nothing less stops a compiler or a pass that loops.
class Alarm {
 public:
  explicit Alarm(std::uint64_t seconds)
      : thread_([seconds](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any().wait_for(lock, stop, std::chrono::seconds(seconds),
                                                 [] { return false; });
          if (stop.stop_requested()) return;
          say(fmt::format("fail it still ran after {} s", seconds));
          std::_Exit(EXIT_FAILURE);
        }) {}

 private:
  std::jthread thread_;
};

void check_one(const Campaign& campaign, std::uint64_t index, Executor* gpu) {
  if (const auto reason = campaign.expected_failure(index)) return say(fmt::format("expected {}", *reason));
  const Alarm alarm(campaign.case_seconds);
  const Case subject = campaign.case_at(index);
  const std::uint64_t seed = campaign.seed_at(index);
  const std::unique_ptr<Executor> interpreter = make_interpreter(subject, seed);
  ptx::Module last_rewrite;
  const CheckOptions options = {.seed = seed,
                                .every_rewrite = index < campaign.fixture_runs(),
                                .random_jobs = campaign.random_jobs,
                                .witness = gpu != nullptr ? interpreter.get() : nullptr,
                                .on_rewrite = [&](rewrite::RewrittenKernel& rewritten) -> Result<void> {
                                  if (campaign.adds_external_call)
                                    DIFFERENTIAL_TRY(add_external_call(rewritten.module));
                                  last_rewrite = rewritten.module;
                                  if (campaign.ptxas.empty()) return {};
                                  return assemble(campaign.ptxas, ptx::print(last_rewrite));
                                }};
  const auto counts = check_case(gpu != nullptr ? *gpu : *interpreter, subject, options);
  if (counts) {
    std::string line = "pass";
    for (const auto field : kCountFields) line += fmt::format(" {}", (*counts).*field);
    return say(line);
  }
  if (!last_rewrite.functions.empty() && platform::make_private_folder(campaign.failures_folder)) {
    (void)platform::write_file_atomically(
        platform::join_path(campaign.failures_folder, subject.name + ".rewritten"), ptx::print(last_rewrite),
        {.durable = false});
  }
  say("fail " + printable(counts.error().message));
}

}  // namespace

int work(const Campaign& campaign, std::uint64_t first, std::uint64_t seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  std::unique_ptr<Executor> gpu;
  if (campaign.on_gpu) {
    // No kernel is compiled twice, and the workers would queue for the cache's lock.
    platform::set_environment("CUDA_CACHE_DISABLE", "1");
    auto opened = make_gpu();
    if (!opened) {
      fmt::print(stderr, "{}\n", opened.error().message);
      return EXIT_FAILURE;
    }
    gpu = std::move(*opened);
  }
  for (std::uint64_t index = first; index < campaign.size(); index += campaign.jobs) {
    say(fmt::format("begin {}", index));
    check_one(campaign, index, gpu.get());
    // The driver's own clean-up would wait for a hung kernel.
    if (gpu && gpu->lost()) std::_Exit(EXIT_FAILURE);
    if (std::chrono::steady_clock::now() > deadline) break;
  }
  return EXIT_SUCCESS;
}

}  // namespace longhaul::differential
