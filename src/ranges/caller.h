// The callbacks of the options, on the calling thread. One that fails halts the crew, and is not called
// again.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "ranges/crew.h"

namespace longhaul::ranges {

class Caller {
 public:
  Caller(const Request& request, Crew& crew)
      : options_(request.options), takes_turns_(request.takes_turns), crew_(crew) {}

  // Looks for a stop, and passes on the crew's warnings and, if it is due, the progress.
  void attend(const longhaul_range_progress& progress);
  void look_for_stop();
  void warn_of_checkpoint(const std::vector<std::string>& lines);
  // conclude() calls `action` if the program is about to get the range's result.
  void on_result(std::function<void()> action) { on_result_ = std::move(action); }
  // Fails if a callback has.
  Outcome<> conclude(const longhaul_range_progress& progress, bool has_result);

 private:
  void show(const longhaul_range_progress& progress);
  void warn(const std::vector<std::string>& lines);
  void call(const std::function<std::int32_t()>& callback);

  const longhaul_range_options& options_;
  bool takes_turns_;
  Crew& crew_;
  Clock::time_point shown_ = Clock::now();
  bool has_shown_estimate_ = false;
  Outcome<> outcome_;
  std::function<void()> on_result_;
};

}  // namespace longhaul::ranges
