// What the caller of longhaul_range_run asked for.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "api/boundary.h"
#include "ranges/ledger.h"

namespace longhaul::ranges {

using api::Failure;
using api::Outcome;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Request {
  const longhaul_range_task& task;
  const longhaul_range_options& options;
  bool takes_turns = false;  // See host_code.h.

  Outcome<> validate() const;

  Interval range() const { return {from_c(task.begin), from_c(task.end)}; }
  // Equal for runs whose values can be combined, as far as that can be told.
  std::string identity() const;

  Outcome<std::string> evaluate(const longhaul_chunk& chunk) const;
  std::optional<std::string> combine(const std::string& left, const std::string& right) const;

  // Returns whether two values of one node are alike enough to have come from one functor.
  bool resemble(const std::string& saved, const std::string& fresh) const;
  // Returns whether checkpoints keep witnesses. A call of for_each has effects, and must not be repeated.
  bool has_witnesses() const { return options.checkpoint && task.kind != LONGHAUL_TASK_FOR_EACH; }

  // The request must be valid, and must outlive the ledger.
  Ledger new_ledger() const;
  // Records chunks that are still free in the ledger.
  Result<void> restore(Ledger& ledger, const std::vector<Finished>& saved) const;
  // Records chunks that were finished elsewhere, and so are not taken on trust.
  Result<void> record(Ledger& ledger, const std::vector<Finished>& taken) const;
};

}  // namespace longhaul::ranges
