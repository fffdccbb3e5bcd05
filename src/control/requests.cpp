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
  const auto reachable = within_reach(long_kernels(target.run.processes()), "pause", answer);
  const bool all_sliced = answer.not_done.empty();
  if (!all_sliced && reachable.empty()) return answer;

  target.run.page().paused = true;
  const auto processes = target.run.processes();
  const auto has_paused = [&](const Process& process) {
    if (all_sliced) return process.page().busy_jobs == 0;
    return !lists_any(process, reachable, [](State state) { return state != State::Paused; });
  };
  await_answers(processes, has_paused, answer);
  for (const LongKernel& kernel : long_kernels(target.run.processes())) {
    if (kernel.status.state == State::Paused)
      answer.done.push_back(fmt::format("paused {} in process {}", kernel.status.name.get(), kernel.process));
  }
  if (answer.done.empty() && answer.not_done.empty())
    answer.done.push_back(fmt::format("paused run {}: its next sliced kernel will wait", target.run.id));
  return answer;
}

Answer resume(const Target& target) {
  Answer answer;
  const auto processes = target.run.processes();
  const auto kernels = long_kernels(processes);
  if (!target.run.page().paused.exchange(false)) {
    within_reach(kernels, "pause or resume", answer);
    answer.done.push_back(fmt::format("run {} is not paused", target.run.id));
    return answer;
  }
  const auto has_resumed = [&](const Process& process) {
    return !lists_any(process, kernels, [](State state) { return state == State::Paused; });
  };
  await_answers(processes, has_resumed, answer);
  if (answer.not_done.empty()) answer.done.push_back(fmt::format("resumed run {}", target.run.id));
  return answer;
}

Answer cancel(const Target& target) {
  Answer answer;
  auto processes = target.run.processes();
  std::erase_if(processes,
                [&](const Process& process) { return target.process && process.id != target.process; });
  const auto reachable = within_reach(long_kernels(processes), "cancel", answer);
  if (reachable.empty()) {
    if (answer.not_done.empty())
      answer.not_done.emplace_back("no long kernel is running; nothing was cancelled");
    return answer;
  }

  const auto cancelled_jobs = [&] {
    std::uint32_t sum = 0;
    for (const Process& process : processes) sum += process.page().cancelled_jobs;
    return sum;
  };
  const std::uint32_t earlier = cancelled_jobs();
  for (const Process& process : processes) ++process.page().cancel_requests;
  const std::size_t refusals = answer.not_done.size();
  const auto has_ended = [&](const Process& process) {
    return !lists_any(process, reachable, [](State) { return true; });
  };
  await_answers(processes, has_ended, answer);
  const auto is_paused = [](const LongKernel& kernel) { return kernel.status.state == State::Paused; };
  if (!target.process || std::ranges::none_of(long_kernels(target.run.processes()), is_paused))
    target.run.page().paused = false;
  if (answer.not_done.size() > refusals) return answer;

  const std::uint32_t count = cancelled_jobs() - earlier;
  if (count == 0) {
    answer.not_done.push_back(reachable.front().status.name.get() + " ended first; nothing was cancelled");
  } else if (count < reachable.size()) {
    answer.done.push_back(
        fmt::format("cancelled {} of {} kernels; the others ended first", count, reachable.size()));
  } else {
    for (const LongKernel& kernel : reachable)
      answer.done.push_back(
          fmt::format("cancelled {} in process {}", kernel.status.name.get(), kernel.process));
  }
  return answer;
}

}  // namespace longhaul::control
