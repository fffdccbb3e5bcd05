// Each kernel's counts and times, from the ledgers of a check's runs.
#pragma once

#include <string>
#include <vector>

#include "check/outcome.h"
#include "run_folder/ledger.h"

namespace longhaul::check {

// Each is empty if its run was not made.
struct Ledgers {
  std::vector<runtime::LedgerRow> forced;
  // These two are of the timed runs.
  std::vector<runtime::LedgerRow> by_default;
  std::vector<runtime::LedgerRow> unsliced;
};

std::vector<KernelOutcome> kernel_outcomes(const Ledgers& ledgers);
GpuTimes total_times(const Ledgers& ledgers);

// Empty if some launch was sliced.
std::string why_nothing_was_sliced(const std::vector<runtime::LedgerRow>& rows);

}  // namespace longhaul::check
