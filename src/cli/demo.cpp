// `longhaul demo` runs this same program under `longhaul run`, as the user would run their own. The watchdog
// and the slices are fractions of the kernel's measured time, so the story holds on a machine of any speed.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "cli/commands.h"
#include "cli/demo_kernel.h"
#include "cli/run/device.h"
#include "cli/system_command.h"
#include "driver/availability.h"
#include "platform/paths.h"
#include "platform/temporary_folder.h"
#include "run_folder/settings.h"

namespace longhaul::cli {
namespace {

// Keeps one significant digit, so that 340ms becomes 300ms.
Duration round_down(Duration time) {
  Duration unit(1);
  while (unit * 10 <= time) unit *= 10;
  return time / unit * unit;
}

Duration demo_slice_for(Duration limit) {
  return std::min(round_down(limit / 10), run_folder::kDefaultSlice);
}

class Demo {
 public:
  Demo(std::string program, platform::TemporaryFolder folder)
      : program_(std::move(program)), folder_(std::move(folder)) {}

  Result<void> on_cpu_device() {
    const auto whole = run("1. One thread runs one long loop on the CPU device, which stands in for a GPU.",
                           {"--device", "cpu", "--watchdog", "off", "--slice", "off"}, 0);
    if (!whole) return tl::unexpected(whole.error());
    const Duration limit = round_down(whole->longest / 4);
    const std::string watchdog = format_duration(limit);
    const auto killed =
        run("\n2. A display GPU has a watchdog. This simulated one kills the launch, and its work is lost.",
            {"--device", "cpu", "--watchdog", watchdog, "--slice", "off"}, kDemoKilledExitCode);
    if (!killed) return tl::unexpected(killed.error());
    return run_sliced("\n3. The program and the watchdog are the same, but longhaul slices the kernel.",
                      {"--device", "cpu", "--watchdog", watchdog}, demo_slice_for(limit));
  }

  Result<void> on_gpu(const std::string& device) {
    const auto whole = run("\n4. On the GPU, the kernel is kept too short to provoke a real watchdog.",
                           {"--device", device, "--slice", "off"}, 0);
    if (!whole) return tl::unexpected(whole.error());
    return run_sliced("\n5. longhaul slices it on the GPU.", {"--device", device},
                      demo_slice_for(whole->longest));
  }

  // This is set if a signal ended a run, as Ctrl-C does.
  std::optional<platform::ExitStatus> interruption() const { return interruption_; }

 private:
  struct Launches {
    std::uint64_t count = 0;
    Duration longest{};
  };

  Result<void> run_sliced(std::string_view heading, std::vector<std::string> options, Duration slice) {
    options.insert(options.end(), {"--slice", format_duration(slice)});
    const auto sliced = run(heading, options, 0);
    if (!sliced) return tl::unexpected(sliced.error());
    if (sliced->count < 2) return fail("the kernel was not sliced; `longhaul check` may say why");
    return print_report("The answer is the same.\n").map([](int /*unused*/) {});
  }

  Result<Launches> run(std::string_view heading, const std::vector<std::string>& options, int expected_code) {
    const auto shown =
        print_report(fmt::format("{}\n$ longhaul run {} -- PROGRAM\n", heading, fmt::join(options, " ")));
    if (!shown) return tl::unexpected(shown.error());
    const std::string report = folder_.path_of("report.json");
    platform::Command command = {.arguments = {program_, "run", "--report", report}};
    command.arguments.insert(command.arguments.end(), options.begin(), options.end());
    command.arguments.insert(command.arguments.end(), {"--", program_, "demo", kDemoKernelOption});
    const auto status = platform::run_in_foreground(command);
    if (!status) return fail("{}", status.error().message);
    if (status->signal != 0) interruption_ = *status;
    if (status->code != expected_code)
      return fail("the demo stops, because that run exited with {} and not {}", status->code, expected_code);
    if (expected_code != 0) return Launches{};
    return read_launches(report).and_then([](Launches launches) {
      const std::string longest = format_duration(launches.longest);
      return print_report(launches.count == 1
                              ? fmt::format("That was one launch of {}.\n", longest)
                              : fmt::format("That was {} launches of at most {}.\n", launches.count, longest))
          .map([&](int /*unused*/) { return launches; });
    });
  }

  static Result<Launches> read_launches(const std::string& report) {
    constexpr std::uint64_t kMaxReportBytes = 1 << 20;
    return platform::read_file(report, kMaxReportBytes).map([](const std::string& text) {
      const nlohmann::json kernel = nlohmann::json::parse(text).at("kernels").at(0);
      const std::chrono::duration<double, std::milli> longest(kernel.at("longest_slice_ms").get<double>());
      return Launches{kernel.at("slices").get<std::uint64_t>(), std::chrono::round<Duration>(longest)};
    });
  }

  std::string program_;
  platform::TemporaryFolder folder_;
  std::optional<platform::ExitStatus> interruption_;
};

// The folder must be gone before mirror_exit_status(), which may not return.
Result<platform::ExitStatus> show_demo(const std::string& device) {
  auto program = platform::executable_path();
  if (!program) return tl::unexpected(program.error());
  auto folder = platform::TemporaryFolder::create();
  if (!folder) return tl::unexpected(folder.error());
  Demo demo(std::move(*program), std::move(*folder));

  const auto shown = demo.on_cpu_device().and_then([&]() -> Result<void> {
    if (device == "cpu") return {};
    const auto gpu = device == "auto" ? driver::check_gpu_available() : Result<void>();
    if (gpu) return demo.on_gpu(device);
    return print_report(fmt::format("\nNo GPU was used: {}.\n", gpu.error().message)).map([](int /*unused*/) {
    });
  });
  if (const auto interruption = demo.interruption()) return *interruption;
  if (!shown) return tl::unexpected(shown.error());
  return print_report("\nFor your own program, write: longhaul run -- ./app\n").map([](int code) {
    return platform::ExitStatus{.code = code};
  });
}

}  // namespace

Result<int> demo_command(const DemoArguments& arguments) {
  if (arguments.runs_kernel) return run_demo_kernel();
  if (const auto device = parse_device(arguments.device, ""); !device) return tl::unexpected(device.error());
  return show_demo(arguments.device).map(platform::mirror_exit_status);
}

}  // namespace longhaul::cli
