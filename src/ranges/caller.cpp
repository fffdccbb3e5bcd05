#include "ranges/caller.h"

#include <cstdio>

#include "base/text.h"
#include "ranges/host_code.h"

namespace longhaul::ranges {

void Caller::attend(const longhaul_range_progress& progress) {
  warn(crew_.take_warnings());
  const bool is_first_estimate = progress.remaining_seconds >= 0 && !has_shown_estimate_;
  if (is_first_estimate || Clock::now() - shown_ >= Seconds(options_.progress_seconds)) show(progress);
  look_for_stop();
}

void Caller::look_for_stop() {
  if (options_.should_stop && options_.should_stop(options_.user) != 0)
    crew_.halt({LONGHAUL_ERROR_INTERRUPTED, "the range was stopped"});
}

void Caller::warn_of_checkpoint(const std::vector<std::string>& lines) {
  warn(lines);
  if (options_.on_warning) return;
  // Somebody relies on that checkpoint, so this is the one thing that the library prints unasked.
  for (const std::string& line : lines)
    std::fputs(fmt::format("longhaul: warning: {}\n", printable(line)).c_str(), stderr);
}

Outcome<> Caller::conclude(const longhaul_range_progress& progress, bool has_result) {
  warn(crew_.take_warnings());
  show(progress);
  if (has_result && outcome_ && on_result_) on_result_();
  return outcome_;
}

void Caller::show(const longhaul_range_progress& progress) {
  if (outcome_ && options_.on_progress) call([&] { return options_.on_progress(&progress, options_.user); });
  shown_ = Clock::now();
  has_shown_estimate_ = progress.remaining_seconds >= 0;
}

void Caller::warn(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    if (outcome_ && options_.on_warning)
      call([&] { return options_.on_warning(printable(line).c_str(), options_.user); });
  }
}

void Caller::call(const std::function<std::int32_t()>& callback) {
  if (call_host_code(takes_turns_, callback) == 0) return;
  outcome_ = tl::unexpected(Failure{LONGHAUL_ERROR_INTERNAL, "a callback failed"});
  crew_.halt(outcome_.error());
}

}  // namespace longhaul::ranges
