// A list of cases, checked by worker processes, so that a crash, a hang or a GPU fault costs only one case.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "differential/harness/check.h"

namespace longhaul::differential {

struct Campaign {
  bool on_gpu = false;
  std::vector<Case> fixtures;
  std::uint64_t schedules = 1;    // Runs of each fixture.
  std::uint64_t random_jobs = 1;  // See CheckOptions.
  std::uint64_t first_seed = 0;
  std::uint64_t seed_count = 0;
  std::uint64_t seed_step = 1;
  bool adds_external_call = false;  // See external_call.h.
  bool runs_expected = false;       // The seeds of expected_failures.h run even on a GPU.
  std::uint64_t jobs = 1;
  std::string failures_folder;
  std::string ptxas;  // If set, it must accept each rewrite.
  std::uint64_t case_seconds = 0;

  // The fixtures come first.
  std::uint64_t fixture_runs() const { return fixtures.size() * schedules; }
  std::uint64_t size() const { return fixture_runs() + seed_count; }
  Case case_at(std::uint64_t index) const;
  std::uint64_t seed_at(std::uint64_t index) const;
  bool is_synchronous(std::uint64_t index) const;
  // Returns the reason if the case is not run because it is known to fail.
  std::optional<std::string_view> expected_failure(std::uint64_t index) const;
};

constexpr std::array kCountFields = {&Counts::jobs,        &Counts::batched_jobs, &Counts::slices,
                                     &Counts::suspensions, &Counts::refusable,    &Counts::refusals,
                                     &Counts::witnessed,   &Counts::miscompiled};

// A worker prints `begin INDEX` for each case, and then `pass` with the fields of its Counts, or `fail` or
// `expected` with the reason. It checks every `jobs`-th case from `first`, and starts none after `seconds`.
int work(const Campaign& campaign, std::uint64_t first, std::uint64_t seconds);

// Starts workers by adding options to `command`, prints the summary, and returns the exit code.
int supervise(const Campaign& campaign, const std::vector<std::string>& command, std::uint64_t seconds);

}  // namespace longhaul::differential
