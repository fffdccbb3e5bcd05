#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <thread>

#include "base/text.h"
#include "differential/harness/check.h"
#include "differential/tool/campaign.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/process.h"

namespace longhaul::differential {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kShownReasonBytes = 130;
constexpr std::size_t kMostErrorBytes = 300;

std::string last_words(const platform::CapturedRun& run) {
  std::string_view said = std::string_view(run.err).substr(0, kMostErrorBytes);
  if (said.ends_with('\n')) said.remove_suffix(1);
  return fmt::format("a worker ended with status {}: {}", run.status.code, printable(said));
}

class Supervisor {
 public:
  Supervisor(const Campaign& campaign, const std::vector<std::string>& command, std::uint64_t seconds)
      : campaign_(campaign), command_(command), deadline_(began_ + std::chrono::seconds(seconds)) {}

  // One worker after another, each going on behind the case at which the last one ended.
  void run_share(std::uint64_t first) {
    while (first < campaign_.size() && Clock::now() < deadline_) {
      const auto seconds = std::chrono::ceil<std::chrono::seconds>(deadline_ - Clock::now()).count();
      platform::Command command = {.arguments = command_};
      command.arguments.insert(command.arguments.end(),
                               {"--worker", std::to_string(first), std::to_string(seconds)});
      const auto run = platform::run_and_capture(command);
      const std::scoped_lock lock(mutex_);
      const std::optional<std::uint64_t> last = run ? absorb(*run) : std::nullopt;
      if (!last) {
        obstacle_ = run ? last_words(*run) : run.error().message;
        return;
      }
      first = *last + campaign_.jobs;
    }
  }

  int report() const {
    const std::uint64_t unchecked = campaign_.size() - passed_ - failures_.size();
    report_failures();
    if (!obstacle_.empty()) fmt::print("cannot run: {}\n", obstacle_);
    fmt::print("{}: {} passed, {} failed, {} not run, in {:.1f} s\n", campaign_.on_gpu ? "gpu" : "cpu",
               passed_, failures_.size(), unchecked,
               std::chrono::duration<double>(Clock::now() - began_).count());
    fmt::print("{} jobs, {} slices, {} suspensions; {} grids large enough to batch\n", total_.jobs,
               total_.slices, total_.suspensions, total_.batched_jobs);
    fmt::print("{} of the {} rewrites that may be refused were\n", total_.refusals, total_.refusable);
    if (campaign_.on_gpu) {
      fmt::print(
          "the interpreter matched the hardware on {} cases, and only the rewritten kernels on {} more\n",
          total_.witnessed, total_.miscompiled);
    }
    return passed_ == campaign_.size() ? EXIT_SUCCESS : EXIT_FAILURE;
  }

 private:
  // Returns the last case that the worker began.
  std::optional<std::uint64_t> absorb(const platform::CapturedRun& run) {
    std::optional<std::uint64_t> index;
    bool answered = true;
    std::istringstream lines(run.out);
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      std::string word;
      words >> word;
      if (word == "begin") {
        words >> index.emplace();
        answered = false;
      } else if (index && !answered && (word == "pass" || word == "fail")) {
        answered = true;
        if (word == "pass") {
          add_pass(words);
        } else {
          std::getline(words >> std::ws, failures_[*index]);
        }
      }
    }
    if (index && !answered) failures_[*index] = last_words(run);
    return index;
  }

  void add_pass(std::istream& fields) {
    ++passed_;
    for (std::uint64_t* sum : {&total_.jobs, &total_.batched_jobs, &total_.slices, &total_.suspensions,
                               &total_.refusable, &total_.refusals, &total_.witnessed, &total_.miscompiled}) {
      std::uint64_t count = 0;
      fields >> count;
      *sum += count;
    }
  }

  void report_failures() const {
    if (failures_.empty()) return;
    Result<void> saved = platform::make_private_folder(campaign_.failures_folder);
    const auto save = [&](const std::string& name, const std::string& text) {
      if (!saved) return;
      saved = platform::write_file_atomically(platform::join_path(campaign_.failures_folder, name), text,
                                              {.durable = false});
    };
    std::string list;
    for (const auto& [index, reason] : failures_) {
      const Case subject = campaign_.case_at(index);
      fmt::print("FAIL {}: {}\n", printable(subject.name), printable(reason.substr(0, kShownReasonBytes)));
      list += fmt::format("{}: {}\n", printable(subject.name), reason);
      save(subject.name + ".ptx", subject.ptx);
    }
    save("failures.txt", list);
    fmt::print("{}\n", saved ? "every failure and its PTX is in " + campaign_.failures_folder
                             : saved.error().message);
  }

  const Campaign& campaign_;
  const std::vector<std::string>& command_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point deadline_;

  std::mutex mutex_;
  std::uint64_t passed_ = 0;
  Tally total_;
  std::map<std::uint64_t, std::string> failures_;
  std::string obstacle_;  // Why a worker could not even begin.
};

}  // namespace

int supervise(const Campaign& campaign, const std::vector<std::string>& command, std::uint64_t seconds) {
  Supervisor supervisor(campaign, command, seconds);
  {
    std::vector<std::jthread> shares;
    shares.reserve(campaign.jobs);
    for (std::uint64_t first = 0; first < campaign.jobs; ++first) {
      shares.emplace_back(&Supervisor::run_share, &supervisor, first);
    }
  }
  return supervisor.report();
}

}  // namespace longhaul::differential
