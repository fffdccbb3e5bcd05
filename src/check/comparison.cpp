#include "check/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <unordered_map>

#include "base/demangle.h"

namespace longhaul::check {
namespace {

using Results = std::vector<Observation>;
using ResultKind = Observation::Kind;

// Hands out each of a run's results once, to a result of another run that matches it.
class Partners {
 public:
  explicit Partners(const Results& results) : results_(results), is_taken_(results.size()) {
    for (std::size_t index = results.size(); index-- > 0;) {
      by_exact_[key(results[index], results[index].digest.exact)].push_back(index);
      by_relocated_[key(results[index], results[index].digest.relocated)].push_back(index);
    }
  }

  bool take(const Observation& wanted) {
    return take_from(by_exact_[key(wanted, wanted.digest.exact)], wanted) ||
           take_from(by_relocated_[key(wanted, wanted.digest.relocated)], wanted);
  }

 private:
  static std::uint64_t key(const Observation& result, std::uint64_t hash) {
    return hash ^ Digest::of_number((static_cast<std::uint64_t>(result.amount) << 8) +
                                    static_cast<std::uint64_t>(result.kind))
                      .exact;
  }

  bool take_from(std::vector<std::size_t>& candidates, const Observation& wanted) {
    while (!candidates.empty() && is_taken_[candidates.back()]) candidates.pop_back();
    if (candidates.empty() || !results_[candidates.back()].matches(wanted)) return false;
    is_taken_[candidates.back()] = true;
    return true;
  }

  const Results& results_;
  std::vector<bool> is_taken_;
  std::unordered_map<std::uint64_t, std::vector<std::size_t>> by_exact_;
  std::unordered_map<std::uint64_t, std::vector<std::size_t>> by_relocated_;
};

// The places of the results of `run` that `other` lacks.
std::vector<std::size_t> unmatched(const Recording& run, const Recording& other) {
  const Results& ours = run.observations;
  const Results& theirs = other.observations;
  std::optional<Partners> partners;
  if (run.is_concurrent || other.is_concurrent) partners.emplace(theirs);
  std::vector<std::size_t> places;
  for (std::size_t index = 0; index < ours.size(); ++index) {
    const bool has_match =
        partners ? partners->take(ours[index]) : index < theirs.size() && ours[index].matches(theirs[index]);
    if (!has_match) places.push_back(index);
  }
  return places;
}

std::string describe(const Observation& result) {
  switch (result.kind) {
    case ResultKind::Copy:
      return fmt::format("a copy of {} bytes to the host", result.amount);
    case ResultKind::ManagedMemory:
      return fmt::format("{} bytes of managed memory", result.amount);
    case ResultKind::MappedMemory:
      return fmt::format("{} bytes of mapped host memory", result.amount);
    case ResultKind::DeviceError:
      return fmt::format("CUDA error {}", result.amount);
    case ResultKind::Overflow:
      return fmt::format("one of {} results that are too many to list", result.amount);
    case ResultKind::Printed:
      return fmt::format("{} bytes of device printf", result.amount);
    case ResultKind::ExitCode:
      break;
  }
  return fmt::format("exit code {}", result.amount);
}

// For a result of the whole run, these are the kernels that were last to be launched for the first time.
std::vector<std::string> kernels_before(const Recording& run, const Observation& result) {
  constexpr std::size_t kMostNamed = 8;
  if (result.kind < ResultKind::Overflow) return run.kernel_lists.at(result.kernels);
  std::vector<std::string> symbols;
  symbols.reserve(run.kernels.size());
  for (const auto& [symbol, kernel] : run.kernels) symbols.push_back(symbol);
  std::ranges::sort(symbols, {},
                    [&](const std::string& symbol) { return run.kernels.at(symbol).first_time; });
  symbols.erase(symbols.begin(), symbols.end() - std::min(symbols.size(), kMostNamed));
  return symbols;
}

Difference difference_at(RunKind kind, const Recording& run, std::size_t index) {
  const Observation& result = run.observations[index];
  return {kind, index + 1, result.kind, fmt::format("result {}, {}", index + 1, describe(result)),
          kernels_before(run, result)};
}

std::optional<Difference> first_unrepeatable(const std::vector<Recording>& unsliced) {
  std::optional<Difference> first;
  for (const Recording& run : unsliced) {
    for (const Recording& other : unsliced) {
      const auto places = &run == &other ? std::vector<std::size_t>() : unmatched(run, other);
      if (!places.empty() && (!first || places.front() + 1 < first->number))
        first = difference_at(RunKind::Unsliced, run, places.front());
    }
  }
  return first;
}

// Says why the result may rightly depend on the order and the timing of threads, or is empty.
std::string excuse_for(const Recording& run, const Observation& result, bool is_reordered) {
  if (result.kind == ResultKind::DeviceError) return "";
  if (is_reordered && result.kind == ResultKind::Printed)
    return "the same characters were printed, and threads print in no fixed order";
  for (const auto& [symbol, kernel] : run.kernels) {
    if (kernel.first_time > result.time) continue;
    if (kernel.traits.adds_floats_atomically)
      return short_name(symbol) + " adds floating-point numbers atomically, in no fixed order";
    if (kernel.traits.reads_clock_or_place)
      return short_name(symbol) + " reads a clock, or asks where on the GPU it runs";
    if (kernel.traits.uses_atomics && is_reordered)
      return "it holds the same values in another order, and " + short_name(symbol) + " uses atomics";
  }
  return "";
}

struct Finding {
  Difference difference;
  std::string excuse;
  bool recurs = false;
};

// `trusted` is how many of the reference's results all unsliced runs agree on, or is empty for all of them.
std::optional<Finding> find_in(RunKind kind, const Recording& run, const Recording& reference,
                               std::optional<std::size_t> trusted) {
  const std::vector<std::size_t> missing = unmatched(reference, run);
  const std::vector<std::size_t> extra = unmatched(run, reference);
  if (trusted && (missing.empty() || missing.front() >= *trusted)) return std::nullopt;
  if (missing.empty() && extra.empty()) return std::nullopt;

  const Observation* expected = missing.empty() ? nullptr : &reference.observations[missing.front()];
  const auto in_its_place = std::ranges::find_if(extra, [&](std::size_t index) {
    const Observation& result = run.observations[index];
    return !run.is_concurrent || !expected || result.resembles(*expected) ||
           result.kind == ResultKind::DeviceError || result.kind == ResultKind::ExitCode;
  });
  if (in_its_place == extra.end()) {
    Finding finding = {difference_at(kind, reference, missing.front())};
    finding.difference.description += ", which the sliced run never got";
    finding.excuse = excuse_for(run, run.observations.empty() ? *expected : run.observations.back(), false);
    return finding;
  }
  const Observation& got = run.observations[*in_its_place];
  const bool is_reordered =
      expected && got.resembles(*expected) && got.digest.unordered == expected->digest.unordered;
  Finding finding = {difference_at(kind, run, *in_its_place), excuse_for(run, got, is_reordered)};
  const auto is_data = [](const Observation& result) { return result.kind < ResultKind::DeviceError; };
  if (!run.is_concurrent && expected && is_data(got) && is_data(*expected) &&
      got.history != expected->history) {
    finding.excuse =
        "the program chose other launches although every earlier result agrees, as one does that "
        "tunes itself by timings or by free memory";
  }
  if (expected && !got.resembles(*expected))
    finding.difference.description += fmt::format(", in place of {}", describe(*expected));
  return finding;
}

// At most one for each kind of sliced run, the weightiest first.
std::vector<Finding> findings_in(const Recordings& recordings,
                                 const std::optional<Difference>& unrepeatable) {
  const Recording& reference = recordings.unsliced.front();
  std::optional<std::size_t> trusted;
  if (reference.was_held_back) trusted = reference.observations.size();
  if (unrepeatable) trusted = unrepeatable->number - 1;

  std::vector<Finding> findings;
  for (const RunKind kind : {RunKind::Default, RunKind::Forced}) {
    const auto& runs = kind == RunKind::Default ? recordings.by_default : recordings.forced;
    const auto find = [&](const Recording& run) { return find_in(kind, run, reference, trusted); };
    auto finding = find(runs.front());
    if (!finding) continue;
    finding->recurs = std::ranges::any_of(std::span(runs).subspan(1),
                                          [&](const Recording& run) { return find(run).has_value(); });
    findings.push_back(std::move(*finding));
  }
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::tuple(!finding.excuse.empty(), !finding.recurs, finding.difference.number);
  });
  return findings;
}

Judgement judge_finding(const Finding& finding, std::size_t unsliced_runs) {
  const Difference& difference = finding.difference;
  const char* run = difference.run == RunKind::Forced ? "With suspensions forced" : "At default settings";
  if (!finding.excuse.empty()) {
    return {CheckVerdict::Unrepeatable,
            fmt::format("{}, a result differs from the unsliced run's. That proves nothing, because {}.", run,
                        finding.excuse),
            difference};
  }
  if (!finding.recurs) {
    return {CheckVerdict::Unrepeatable,
            fmt::format("{}, a result differed once, and never again. Either the program depends on what an "
                        "earlier run left behind, or the difference is rare; check it again.",
                        run),
            difference};
  }
  return {
      CheckVerdict::Different,
      fmt::format("{}, a result differs from that of {} unsliced runs, which agree. Unless the program has "
                  "a data race or reads an unset variable, this is a fault in longhaul; please report it.",
                  run, unsliced_runs),
      difference};
}

}  // namespace

std::vector<Recording>& Recordings::of(RunKind kind) {
  if (kind == RunKind::Unsliced) return unsliced;
  return kind == RunKind::Forced ? forced : by_default;
}

Recordings Recordings::after(const std::string& symbol) const {
  Recordings part = *this;
  for (const RunKind kind : {RunKind::Forced, RunKind::Default, RunKind::Unsliced}) {
    for (Recording& run : part.of(kind)) {
      std::erase_if(run.kernels, [&](const auto& kernel) { return kernel.first != symbol; });
      std::erase_if(run.observations, [&](const Observation& result) {
        const std::vector<std::string>& kernels = run.kernel_lists.at(result.kernels);
        return kernels.empty() || kernels.back() != symbol;
      });
    }
  }
  return part;
}

std::size_t count_results(const Recording& recording) {
  std::size_t count = 0;
  for (const Observation& result : recording.observations) {
    if (result.kind == ResultKind::Overflow) count = static_cast<std::size_t>(result.amount);
    if (result.kind != ResultKind::Overflow && result.kind != ResultKind::ExitCode) ++count;
  }
  return count;
}

std::set<RunKind> runs_to_settle(const Recordings& recordings) {
  std::set<RunKind> kinds;
  for (const Finding& finding : findings_in(recordings, first_unrepeatable(recordings.unsliced))) {
    if (!finding.excuse.empty()) continue;
    kinds.insert(RunKind::Unsliced);
    if (!finding.recurs) kinds.insert(finding.difference.run);
  }
  return kinds;
}

Judgement judge(const Recordings& recordings) {
  const std::optional<Difference> unrepeatable = first_unrepeatable(recordings.unsliced);
  const std::vector<Finding> findings = findings_in(recordings, unrepeatable);
  if (!findings.empty()) return judge_finding(findings.front(), recordings.unsliced.size());
  if (unrepeatable) {
    return {CheckVerdict::Unrepeatable,
            "The unsliced runs differ from each other, so the program does not repeat itself. Up to that "
            "result, the sliced runs agree with them.",
            unrepeatable};
  }
  if (recordings.unsliced.front().was_held_back) {
    return {.summary =
                "The sliced run failed, and the unsliced run went on to further kernels. Those might "
                "trip the watchdog, so they were not launched. Up to there, the results agree."};
  }
  const std::size_t count = count_results(recordings.unsliced.front());
  if (count == 0)
    return {.summary = "The host got no result from the device, so there was nothing to compare."};
  return {CheckVerdict::Same,
          fmt::format("The exit code and {} result{} from the device are the same, sliced and "
                      "unsliced.",
                      count, count == 1 ? "" : "s")};
}

}  // namespace longhaul::check
