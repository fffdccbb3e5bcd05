#include "runtime/jobs/trend.h"

#include <algorithm>

#include "base/demangle.h"

namespace longhaul::runtime {
namespace {

// The fraction done may rise in steps. It has stalled once the wait for a step is this many times the longest
// earlier wait.
constexpr int kStallFactor = 3;

run_folder::JobStatus::Place place_of(const slicing::SourcePlace& where) {
  constexpr std::size_t kLongestPath = 190;
  run_folder::JobStatus::Place place = {
      .line = where.source_line, .ptx_line = where.ptx_line, .share = where.share};
  place.function.set(demangle(where.function));
  const std::string& file = where.source_file;
  place.file.set(file.size() > kLongestPath ? "..." + file.substr(file.size() - kLongestPath) : file);
  return place;
}

}  // namespace

void TrendFinder::add(const slicing::Survey& survey, Duration elapsed, run_folder::JobStatus& status) {
  const bool rose = survey.fraction > best_fraction_;
  if (rose) {
    best_fraction_ = *survey.fraction;
    longest_wait_ = std::max(longest_wait_, elapsed - last_rise_);
    last_rise_ = elapsed;
  }
  const bool seen_before = std::ranges::count(digests_, survey.digest) > 0;
  digests_[surveys_++ % digests_.size()] = survey.digest;

  const bool was_unchanged = status.trend == run_folder::JobStatus::Trend::Unchanged;
  if (seen_before && !rose) {
    status.trend = run_folder::JobStatus::Trend::Unchanged;
  } else if (survey.fraction > 0 && elapsed - last_rise_ <= kStallFactor * longest_wait_) {
    status.trend = run_folder::JobStatus::Trend::Advancing;
  } else {
    status.trend =
        surveys_ > 1 ? run_folder::JobStatus::Trend::Changing : run_folder::JobStatus::Trend::Unknown;
  }
  status.fraction = survey.fraction;
  status.may_end_sooner = survey.may_end_sooner;
  status.total_seconds.reset();
  if (status.trend == run_folder::JobStatus::Trend::Advancing)
    status.total_seconds = in_seconds(elapsed) / *survey.fraction;

  if (was_unchanged && status.trend == run_folder::JobStatus::Trend::Unchanged) {
    spinning_ = Spinning::Likely;
  } else {
    const bool has_an_end = status.total_seconds && !survey.may_end_sooner;
    spinning_ = has_an_end ? Spinning::No : Spinning::Perhaps;
  }

  status.places = {};
  for (std::size_t i = 0; i < std::min(survey.places.size(), status.places.size()); ++i)
    status.places[i] = place_of(survey.places[i]);
}

}  // namespace longhaul::runtime
