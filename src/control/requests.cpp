#include "control/requests.h"

#include <algorithm>
#include <functional>
#include <thread>

#include "control/wording.h"

namespace longhaul::control {
namespace {

using State = run_folder::JobStatus::State;

// Over twice the longest slice.
constexpr Duration kAnswerPatience = std::chrono::seconds(5);
constexpr Duration kAnswerPollPeriod = std::chrono::microseconds(200);
// A request waits this long for a kernel that is not sliced to end, and a cancel for the next launch.
constexpr Duration kLaunchPatience = std::chrono::seconds(1);
// A program that is making launches comes to the next within this time.
constexpr Duration kLaunchGap = std::chrono::milliseconds(20);

void wait_briefly(Duration patience, const std::function<bool()>& is_done) {
  const TimePoint deadline = steady_now() + patience;
  while (!is_done() && steady_now() < deadline) std::this_thread::sleep_for(kAnswerPollPeriod);
}

bool has_long_unsliced(const Process& process) {
  return std::ranges::any_of(long_kernels(process.id, process.page()), [](const LongKernel& kernel) {
    return !kernel.status.method && kernel.elapsed >= kLaunchPatience;
  });
}

bool holds_launch(const Process& process) { return process.page().held_launches > 0; }

bool is_paused(const LongKernel& kernel) { return kernel.status.state == State::Paused; }

std::uint32_t count_cancelled(const std::vector<Process>& processes) {
  std::uint32_t sum = 0;
  for (const Process& process : processes) sum += process.page().cancelled_jobs;
  return sum;
}

// Until `has_answered` holds for each process that still lives.
void await_answers(const std::vector<Process>& processes,
                   const std::function<bool(const Process&)>& has_answered, Answer& answer) {
  const auto deadline = std::chrono::steady_clock::now() + kAnswerPatience;
  for (const Process& process : processes) {
    while (!has_answered(process) && process.is_alive()) {
      if (std::chrono::steady_clock::now() > deadline) {
        answer.not_done.push_back(fmt::format(
            "process {} has not answered in {}; the request stands. If it is stopped, continue it",
            process.id, format_duration(kAnswerPatience)));
        break;
      }
      std::this_thread::sleep_for(kAnswerPollPeriod);
    }
  }
}

// Names the kernels that are not sliced, and returns those that are and will come to the end of a slice.
std::vector<LongKernel> within_reach(const std::vector<LongKernel>& kernels, std::string_view verb,
                                     Answer& answer) {
  std::vector<LongKernel> reachable;
  for (const LongKernel& kernel : kernels) {
    if (!kernel.status.method) {
      answer.not_done.push_back(fmt::format("cannot {} {} in process {}, which is not sliced: {}", verb,
                                            kernel.status.name.get(), kernel.process,
                                            kernel.status.explanation.get()));
    } else if (!may_be_queued(kernel, kernels)) {
      reachable.push_back(kernel);
    }
  }
  return reachable;
}

// Whether the process still lists one of `kernels` in a state for which `counts` holds.
bool lists_any(const Process& process, const std::vector<LongKernel>& kernels, bool (*counts)(State)) {
  return std::ranges::any_of(process.page().statuses(), [&](const run_folder::JobStatus& status) {
    return counts(status.state) && std::ranges::any_of(kernels, [&](const LongKernel& kernel) {
             return kernel.status.id == status.id;
           });
  });
}

std::string list_runs(const std::vector<Run>& runs) {
  std::string list;
  for (const Run& run : runs)
    list += fmt::format("{}{} ({})", list.empty() ? "" : ", ", run.id, shorten(run.page().command.get(), 40));
  return list;
}

void end_pause(const Target& target) {
  if (!target.process || std::ranges::none_of(long_kernels(target.run.processes()), is_paused))
    target.run.page().paused = false;
}

// Returns an empty answer if all the kernels ended first.
Answer cancel_long_kernels(const Target& target, const std::vector<Process>& processes,
                           const std::vector<LongKernel>& kernels) {
  Answer answer;
  const std::uint32_t earlier = count_cancelled(processes);
  for (const Process& process : processes) ++process.page().cancel_requests;
  const auto has_ended = [&](const Process& process) {
    return !lists_any(process, kernels, [](State) { return true; });
  };
  await_answers(processes, has_ended, answer);
  end_pause(target);
  const std::uint32_t count = count_cancelled(processes) - earlier;
  if (!answer.not_done.empty() || count == 0) return answer;
  if (count < kernels.size()) {
    answer.done.push_back(
        fmt::format("cancelled {} of {} kernels; the others ended first", count, kernels.size()));
    return answer;
  }
  for (const LongKernel& kernel : kernels)
    answer.done.push_back(
        fmt::format("cancelled {} in process {}", kernel.status.name.get(), kernel.process));
  return answer;
}

Answer cancel_launches(const Target& target, const std::vector<Process>& processes) {
  run_folder::RunPage& run = target.run.page();
  const bool stops = !target.process && !run.is_interactive;
  const std::uint32_t earlier = count_cancelled(processes);
  const bool has_launch = std::ranges::any_of(processes, holds_launch);
  if (stops) {
    auto none = run_folder::RunPage::Stop::None;
    run.stop.compare_exchange_strong(none, run_folder::RunPage::Stop::Cancel);
  } else {
    for (const Process& process : processes) process.page().cancel_jobs_or_next_launch();
  }
  end_pause(target);
  const auto is_taken = [&] { return count_cancelled(processes) != earlier; };
  wait_briefly(has_launch ? kAnswerPatience : kLaunchPatience, is_taken);
  // The request must not wait for an interactive run that is idle, whose next command it would fail.
  bool stands = stops;
  for (const Process& process : processes) {
    const bool is_at_work = process.page().timed_launches > 0;
    if (!is_at_work) process.page().refuses_next_launch = false;
    stands = stands || is_at_work;
  }
  if (is_taken()) {
    return {.done = {stops ? fmt::format("cancelled run {}: it can launch no more kernels", target.run.id)
                           : fmt::format("cancelled a launch in run {}", target.run.id)}};
  }
  Answer answer;
  within_reach(long_kernels(processes), "cancel", answer);
  answer.not_done.push_back(
      fmt::format("no launch came in {}, so nothing was cancelled{}", format_duration(kLaunchPatience),
                  stands ? " yet; the request stands, and the next launch will fail" : ""));
  if (stops && !long_kernels(processes).empty())
    answer.not_done.emplace_back("the program will be killed unless its kernels end soon");
  return answer;
}

}  // namespace

Result<Target> choose_target(std::optional<int> id) {
  std::vector<Run> runs = find_runs();
  if (runs.empty()) return fail("none of your programs is running under `longhaul run`");
  if (!id && runs.size() == 1) return Target{std::move(runs.front())};
  if (!id) return fail("you have {} runs; add the PID of one: {}", runs.size(), list_runs(runs));
  for (Run& run : runs) {
    if (run.id == id) return Target{std::move(run)};
    if (std::ranges::count(run.processes(), *id, &Process::id) > 0) return Target{std::move(run), id};
  }
  return fail("process {} is not one of your runs, which are: {}", *id, list_runs(runs));
}

Answer pause(const Target& target) {
  Answer answer;
  target.run.page().paused = true;
  const auto processes = target.run.processes();
  // The last brief launches cannot be seen to end until the program has come to its next call.
  wait_briefly(kLaunchGap, [&] {
    return std::ranges::any_of(processes, holds_launch) || !long_kernels(processes).empty();
  });
  const auto has_paused = [&](const Process& process) {
    if (!has_long_unsliced(process))
      return process.page().busy_jobs == 0 && process.page().timed_launches == 0;
    const auto kernels = long_kernels(process.id, process.page());
    return std::ranges::all_of(kernels, [&](const LongKernel& kernel) {
      return !kernel.status.method || is_paused(kernel) || may_be_queued(kernel, kernels);
    });
  };
  await_answers(processes, has_paused, answer);
  const auto kernels = long_kernels(target.run.processes());
  within_reach(kernels, "pause", answer);
  for (const LongKernel& kernel : kernels) {
    if (is_paused(kernel))
      answer.done.push_back(fmt::format("paused {} in process {}", kernel.status.name.get(), kernel.process));
  }
  if (!answer.not_done.empty()) {
    answer.not_done.emplace_back(
        "the GPU is still in use, but later launches will wait for `longhaul resume`");
  } else if (answer.done.empty()) {
    answer.done.push_back(fmt::format("paused run {}: its next launch will wait", target.run.id));
  }
  return answer;
}

Answer resume(const Target& target) {
  Answer answer;
  const auto processes = target.run.processes();
  const auto kernels = long_kernels(processes);
  if (!target.run.page().paused.exchange(false)) {
    answer.done.push_back(fmt::format("run {} is not paused", target.run.id));
    return answer;
  }
  const auto has_resumed = [&](const Process& process) {
    return !holds_launch(process) &&
           !lists_any(process, kernels, [](State state) { return state == State::Paused; });
  };
  await_answers(processes, has_resumed, answer);
  if (answer.not_done.empty()) answer.done.push_back(fmt::format("resumed run {}", target.run.id));
  return answer;
}

Answer cancel(const Target& target) {
  auto processes = target.run.processes();
  std::erase_if(processes,
                [&](const Process& process) { return target.process && process.id != target.process; });
  Answer unsliced;
  const auto reachable = within_reach(long_kernels(processes), "cancel", unsliced);
  Answer answer = reachable.empty() ? Answer() : cancel_long_kernels(target, processes, reachable);
  if (answer.done.empty() && answer.not_done.empty()) return cancel_launches(target, processes);
  answer.not_done.insert(answer.not_done.begin(), unsliced.not_done.begin(), unsliced.not_done.end());
  return answer;
}

}  // namespace longhaul::control
