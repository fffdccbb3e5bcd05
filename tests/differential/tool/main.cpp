// Checks fixtures and generated kernels in bulk, on the interpreter or on a GPU.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <thread>

#include "base/text.h"
#include "differential/generator/generator.h"
#include "differential/harness/executor.h"
#include "differential/tool/campaign.h"
#include "platform/paths.h"

namespace longhaul::differential {
namespace {

constexpr int kUsageError = 2;
constexpr std::uint64_t kWeek = std::uint64_t{7} * 24 * 3600;

struct Arguments {
  std::string device = "cpu";
  std::string seeds;
  std::string fixtures;
  std::uint64_t seconds = kWeek;
  bool print = false;
  bool only_synchronous = false;
  std::vector<std::uint64_t> worker;  // Its first case and its seconds.
};

bool parse_seed(std::string_view text, std::uint32_t& seed) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  return error == std::errc() && stop == text.data() + text.size();
}

Result<void> choose_seeds(std::string_view text, Campaign& campaign) {
  const std::size_t dots = text.find("..");
  std::uint32_t first = 0;
  std::uint32_t last = 0;
  if (!parse_seed(text.substr(0, dots), first) ||
      !parse_seed(dots == std::string_view::npos ? text : text.substr(dots + 2), last) || last < first) {
    return fail("--seeds is `{}`; give one seed or a rising range, such as 1..2000", printable(text));
  }
  campaign.first_seed = first;
  campaign.seed_count = std::uint64_t{last} - first + 1;
  return {};
}

void keep_synchronous(Campaign& campaign) {
  std::erase_if(campaign.fixtures, [](const Case& each) { return !each.synchronous; });
  for (; campaign.seed_count > 0 && !is_synchronous_seed(campaign.first_seed); --campaign.seed_count)
    ++campaign.first_seed;
  campaign.seed_step = kSynchronousSeedStep;
  campaign.seed_count = (campaign.seed_count + kSynchronousSeedStep - 1) / kSynchronousSeedStep;
}

Result<void> choose_cases(const Arguments& arguments, Campaign& campaign) {
  if (!arguments.seeds.empty()) DIFFERENTIAL_TRY(choose_seeds(arguments.seeds, campaign));
  if (!arguments.fixtures.empty()) {
    auto fixtures = read_cases(arguments.fixtures);
    DIFFERENTIAL_TRY(fixtures);
    campaign.fixtures = std::move(*fixtures);
  }
  if (arguments.only_synchronous) keep_synchronous(campaign);
  if (campaign.size() == 0) return fail("there is nothing to check; give --seeds, --fixtures or both");
  return {};
}

void add_options(CLI::App& app, Arguments& arguments, Campaign& campaign) {
  app.add_option("--device", arguments.device, "With gpu, the interpreter must also match the hardware")
      ->check(CLI::IsMember({"cpu", "gpu"}));
  app.add_option("--seeds", arguments.seeds, "Generated kernels: N, or A..B with both ends included");
  app.add_option("--fixtures", arguments.fixtures, "A folder of .ptx cases");
  app.add_option("--random-jobs", campaign.random_jobs, "Jobs with random slices for each rewrite")
      ->check(CLI::Range(1, 1'000'000));
  app.add_flag("--external-call", campaign.adds_external_call,
               "Give each rewrite a call of printf that no thread makes");
  app.add_option("--schedules", campaign.schedules, "Runs of each fixture")->check(CLI::Range(1, 1'000'000));
  app.add_option("--jobs", campaign.jobs, "Worker processes")->check(CLI::Range(1, 256));
  app.add_option("--failures", campaign.failures_folder, "Where the PTX of failed cases goes");
  app.add_option("--ptxas", campaign.ptxas, "Also assemble each rewrite with this program");
  app.add_option("--case-seconds", campaign.case_seconds, "A case that takes longer fails")
      ->check(CLI::Range(std::uint64_t{1}, kWeek));
  app.add_option("--seconds", arguments.seconds, "Start no case after this long")
      ->check(CLI::Range(std::uint64_t{1}, kWeek));
  app.add_flag("--synchronous", arguments.only_synchronous,
               "Keep only the warp-synchronous seeds and fixtures");
  app.add_flag("--run-expected", campaign.runs_expected, "Also run the seeds whose original fails on a GPU");
  app.add_flag("--print", arguments.print, "Print each case's PTX and run nothing");
  app.add_option("--worker", arguments.worker)->expected(2)->group("");
}

int run(int argc, char** argv) {
  Arguments arguments;
  Campaign campaign = {.jobs = std::max(1U, std::thread::hardware_concurrency()),
                       .failures_folder = "differential-failures",
                       .case_seconds = 60};
  CLI::App app("Compares kernels with their rewritten forms.", "differential");
  app.option_defaults()->always_capture_default();
  add_options(app, arguments, campaign);
  CLI11_PARSE(app, argc, argv);
  campaign.on_gpu = arguments.device == "gpu";

  const auto self = choose_cases(arguments, campaign).and_then(platform::executable_path);
  if (!self) {
    fmt::print(stderr, "differential: {}\n", self.error().message);
    return kUsageError;
  }
  if (arguments.print) {
    for (std::uint64_t index = 0; index < campaign.size(); ++index)
      fmt::print("{}", campaign.case_at(index).ptx);
    return EXIT_SUCCESS;
  }
  if (!arguments.worker.empty()) return work(campaign, arguments.worker[0], arguments.worker[1]);
  std::vector<std::string> command(argv, argv + argc);
  command[0] = *self;
  return supervise(campaign, command, arguments.seconds);
}

}  // namespace
}  // namespace longhaul::differential

int main(int argc, char** argv) {
  try {
    return longhaul::differential::run(argc, argv);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "differential: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
