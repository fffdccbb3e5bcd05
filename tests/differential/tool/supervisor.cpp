#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <thread>

#include "base/text.h"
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

// This counts the outcomes of one kind of case.
struct Score {
  const char* kind;
  std::uint64_t agreed = 0;
  std::uint64_t sliced = 0;  // Among those that agreed, these had threads that suspended.
  std::uint64_t disagreeing =
      0;  // The original gave another result than the interpreter, in a pass or a failure.
};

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
    const std::uint64_t unchecked = campaign_.size() - passed_ - failures_.size() - expected_.size();
    for (const auto& [index, reason] : expected_)
      fmt::print("EXPECTED seed_{}: {}\n", campaign_.seed_at(index), printable(reason));
    report_failures();
    if (!obstacle_.empty()) fmt::print("cannot run: {}\n", obstacle_);
    fmt::print("{}: {} passed, {} failed, {} expected to fail, {} not run, in {:.1f} s\n",
               campaign_.on_gpu ? "gpu" : "cpu", passed_, failures_.size(), expected_.size(), unchecked,
               std::chrono::duration<double>(Clock::now() - began_).count());
    fmt::print("{} jobs, {} slices, {} suspensions; {} grids large enough to batch\n", total_.jobs,
               total_.slices, total_.suspensions, total_.batched_jobs);
    fmt::print("{} of the {} rewrites that may be refused were\n", total_.refusals, total_.refusable);
    if (campaign_.on_gpu) {
      fmt::print(
          "the interpreter matched the hardware on {} cases, and only the rewritten kernels on {} more\n",
          total_.witnessed, total_.miscompiled);
    }
    report_scores();
    return passed_ + expected_.size() == campaign_.size() ? EXIT_SUCCESS : EXIT_FAILURE;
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
      } else if (index && !answered) {
        answered = absorb_answer(*index, word, words);
      }
    }
    if (index && !answered) failures_[*index] = last_words(run);
    return index;
  }

  // Returns false if the line is no answer, but something that a kernel printed.
  bool absorb_answer(std::uint64_t index, const std::string& word, std::istream& rest) {
    if (word == "pass") {
      add_pass(index, rest);
    } else if (word == "expected") {
      std::getline(rest >> std::ws, expected_[index]);
    } else if (word == "fail") {
      std::getline(rest >> std::ws, failures_[index]);
      for (Score* score : scores_of(index))
        score->disagreeing += failures_[index].starts_with(kOriginalDisagrees) ? 1 : 0;
    } else {
      return false;
    }
    return true;
  }

  std::vector<Score*> scores_of(std::uint64_t index) {
    const bool is_fixture = index < campaign_.fixture_runs();
    std::vector<Score*> scores;
    if (!is_fixture) scores.push_back(&generated_);
    if (campaign_.is_synchronous(index))
      scores.push_back(is_fixture ? &synchronous_fixtures_ : &synchronous_);
    return scores;
  }

  void add_pass(std::uint64_t index, std::istream& fields) {
    ++passed_;
    Counts counts;
    for (const auto field : kCountFields) {
      fields >> counts.*field;
      total_.*field += counts.*field;
    }
    for (Score* score : scores_of(index)) {
      ++score->agreed;
      score->sliced += counts.suspensions != 0 ? 1 : 0;
      score->disagreeing += counts.miscompiled;
    }
  }

  void report_scores() const {
    for (const Score& score : {generated_, synchronous_, synchronous_fixtures_}) {
      fmt::print("{}: {} agreed, of which {} were sliced", score.kind, score.agreed, score.sliced);
      if (campaign_.on_gpu) fmt::print("; {} originals disagreed with the interpreter", score.disagreeing);
      fmt::print("\n");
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
  Counts total_;
  Score generated_ = {"generated kernels"};
  Score synchronous_ = {"warp-synchronous generated kernels"};
  Score synchronous_fixtures_ = {"warp-synchronous fixtures"};
  std::map<std::uint64_t, std::string> failures_, expected_;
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
