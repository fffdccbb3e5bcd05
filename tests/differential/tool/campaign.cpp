#include "differential/tool/campaign.h"

#include "differential/generator/generator.h"

namespace longhaul::differential {

Case Campaign::case_at(std::uint64_t index) const {
  return index < fixture_runs() ? fixtures[index % fixtures.size()] : generate_case(seed_at(index));
}

std::uint64_t Campaign::seed_at(std::uint64_t index) const {
  return index < fixture_runs() ? index / fixtures.size() : first_seed + index - fixture_runs();
}

}  // namespace longhaul::differential
