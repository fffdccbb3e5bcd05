#include "ranges/witnesses.h"

#include <algorithm>
#include <cstddef>
#include <tuple>
#include <utility>

#include "base/hash.h"

namespace longhaul::ranges {
namespace {

constexpr std::size_t kMostKept = 64;
constexpr std::size_t kMostSaved = 16;
constexpr std::uint64_t kIndicesPerRepeat =
    16;  // A resumed run repeats at most one saved index in this many.
constexpr double kLongestSeconds = 0.25;

// The hash spreads the sample over the whole run.
auto rank_of(const Witness& witness) {
  return std::tuple(witness.seconds > kLongestSeconds, !witness.is_telling(),
                    hash_bytes(to_string(witness.chunk.node.begin)));
}

}  // namespace

bool Witness::is_telling() const {
  return chunk.value.find_first_not_of('\0') != std::string::npos &&
         chunk.value.find_first_not_of('\xFF') != std::string::npos;
}

void Witnesses::offer(Witness witness) {
  const auto place = std::ranges::upper_bound(kept_, rank_of(witness), {}, rank_of);
  kept_.insert(place, std::move(witness));
  if (kept_.size() > kMostKept) kept_.pop_back();
}

std::vector<Witness> Witnesses::choose(Index done) const {
  std::vector<Witness> chosen;
  Index room = done / kIndicesPerRepeat;
  for (const Witness& each : kept_) {
    if (chosen.size() == kMostSaved || each.seconds > kLongestSeconds || each.chunk.node.count() > room)
      continue;
    room = room - each.chunk.node.count();
    chosen.push_back(each);
  }
  // The quickest one is kept whatever it costs, which is no more than a stop loses anyway.
  if (chosen.empty() && !kept_.empty())
    chosen.push_back(*std::ranges::min_element(kept_, {}, &Witness::seconds));
  return chosen;
}

}  // namespace longhaul::ranges
