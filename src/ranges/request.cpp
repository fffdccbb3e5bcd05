#include "ranges/request.h"

#include <cmath>
#include <cstring>
#include <functional>

#include "ranges/host_code.h"

namespace longhaul::ranges {
namespace {

constexpr std::size_t kLongestName = 1000;

Outcome<> validate_task(const longhaul_range_task& task) {
  if (task.kind < LONGHAUL_TASK_REDUCE || task.kind > LONGHAUL_TASK_FOR_EACH)
    return api::invalid("the task's kind is {}, which is none of LONGHAUL_TASK_*", task.kind);
  if (!task.evaluate || !task.combine) return api::invalid("the task needs both evaluate and combine");
  if (task.value_bytes == 0 || task.value_bytes > LONGHAUL_RANGE_MAX_VALUE_BYTES ||
      (task.kind == LONGHAUL_TASK_FIND && task.value_bytes != sizeof(longhaul_index))) {
    return api::invalid("a value has {} bytes; it needs 1 to 256, and 16 in a search", task.value_bytes);
  }
  const Index begin = from_c(task.begin);
  const Index end = from_c(task.end);
  if (end < begin) {
    return api::invalid("the range is reversed: it begins at {} and ends at {}; give the lower index first",
                        to_string(begin), to_string(end));
  }
  if (task.index_bits != 128 && begin != end && (end - 1).high != 0) {
    return api::invalid(
        "the range ends at {}, beyond the 64 bits that the functor takes; let it take a longhaul::Index",
        to_string(end));
  }
  return {};
}

}  // namespace

Outcome<> Request::validate() const {
  constexpr std::uint32_t kMostThreads = 4096;
  constexpr std::uint64_t kLongestSliceNs = 3'600'000'000'000;
  if (Outcome<> valid = validate_task(task); !valid) return valid;
  if (options.where < LONGHAUL_ON_THREADS || options.where > LONGHAUL_ON_ALL_GPUS)
    return api::invalid("`where` is {}, which is none of LONGHAUL_ON_*", options.where);
  if (options.where != LONGHAUL_ON_THREADS && !task.load_kernel)
    return api::invalid("the range has no kernel; compile the call as CUDA, or run it on threads");
  if (options.check != 0 && task.kind == LONGHAUL_TASK_FOR_EACH)
    return api::invalid("for_each cannot be checked, since that would repeat its calls");
  if (options.threads > kMostThreads)
    return api::invalid("{} threads were asked for, and the limit is {}", options.threads, kMostThreads);
  if (options.slice_ns > kLongestSliceNs) return api::invalid("the slice is negative, or over an hour");
  for (const double seconds : {options.longest_seconds, options.save_seconds, options.progress_seconds}) {
    if (seconds < 0 || std::isnan(seconds))
      return api::invalid("a period or the longest time is {} s, and may not be negative", seconds);
  }
  const std::size_t name_bytes = options.name ? std::strlen(options.name) : 0;
  if (name_bytes > kLongestName)
    return api::invalid("the job's name has {} bytes, and the limit is {}", name_bytes, kLongestName);
  if (options.checkpoint && name_bytes == 0)
    return api::invalid("a checkpoint needs the job's name, which tells it from those of other functors");
  return {};
}

std::string Request::identity() const {
  return fmt::format("{}: {} from {} up to {}", options.name ? options.name : "",
                     task.description ? task.description : "values", to_string(range().begin),
                     to_string(range().end));
}

Outcome<std::string> Request::evaluate(const longhaul_chunk& chunk) const {
  std::string value(task.value_bytes, '\0');
  if (task.evaluate(&chunk, value.data(), task.user) == 0) return value;
  return tl::unexpected(Failure{LONGHAUL_ERROR_INTERNAL, "the functor failed"});
}

std::optional<std::string> Request::combine(const std::string& left, const std::string& right) const {
  std::string value(task.value_bytes, '\0');
  const auto call = [&] { return task.combine(left.data(), right.data(), value.data(), task.user); };
  if (call_host_code(takes_turns && task.combine_is_pure == 0, call) != 0) return std::nullopt;
  return value;
}

bool Request::resemble(const std::string& saved, const std::string& fresh) const {
  const auto compare = task.resemble ? task.resemble : task.agree;
  return compare ? compare(saved.data(), fresh.data(), task.user) != 0 : saved == fresh;
}

Ledger Request::new_ledger() const {
  return {range(), std::bind_front(&Request::combine, this), task.kind == LONGHAUL_TASK_FIND};
}

Result<void> Request::restore(Ledger& ledger, const std::vector<Finished>& saved) const {
  for (const Finished& each : saved) {
    if (Result<void> claimed = ledger.claim(each.node); !claimed) return claimed;
  }
  return record(ledger, saved);
}

Result<void> Request::record(Ledger& ledger, const std::vector<Finished>& taken) const {
  for (const Finished& each : taken) {
    if (each.value.size() != task.value_bytes)
      return fail("a value has {} bytes, not {}", each.value.size(), task.value_bytes);
    if (Result<void> recorded = ledger.finish(each); !recorded) return recorded;
  }
  return {};
}

}  // namespace longhaul::ranges
