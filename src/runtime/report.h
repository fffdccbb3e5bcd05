#pragma once

#include <span>
#include <string>

#include "runtime/ledger.h"

namespace longhaul::runtime {

// The JSON of `longhaul run --report`, with one entry for each symbol. A kernel counts as sliced only if all
// of its launches were.
std::string render_report(std::span<const LedgerRow> rows);

}  // namespace longhaul::runtime
