#include <algorithm>
#include <cstddef>
#include <cstring>

#include "ranges/host_code.h"
#include "ranges/roles.h"

namespace longhaul::ranges {
namespace {

Outcome<> check_structs(const longhaul_range_task* task, const longhaul_range_options* options,
                        const longhaul_range_progress* progress) {
  Outcome<> checked = api::check_size(task, "longhaul_range_task", offsetof(longhaul_range_task, captured));
  if (checked) checked = api::check_size(options, "longhaul_range_options");
  if (checked && progress) checked = api::check_size(progress, "longhaul_range_progress");
  if (!checked || !options->cluster) return checked;
  const longhaul_cluster& cluster = *options->cluster;
  checked = api::check_size(&cluster, "longhaul_cluster");
  if (!checked || (cluster.rank >= 0 && cluster.rank < cluster.ranks && cluster.send && cluster.receive))
    return checked;
  return api::invalid("the cluster is rank {} of {}, or lacks send or receive", cluster.rank, cluster.ranks);
}

Outcome<> run_range(const Request& request, void* value, longhaul_range_progress& progress) {
  const Outcome<> valid = request.validate();
  Crew crew(valid ? request.new_ledger() : Ledger({}, {}, false));
  if (!valid) crew.halt(valid.error());
  Caller caller(request, crew);
  const bool leads = !request.options.cluster || request.options.cluster->rank == 0;
  const Outcome<std::string> result = (leads ? lead : follow)(request, crew, caller, progress);
  if (!result && !is_stop(result.error())) return tl::unexpected(result.error());
  if (Outcome<> concluded = caller.conclude(progress, result.has_value()); !concluded) return concluded;
  return result.map([&](const std::string& bytes) {
    if (value && bytes.size() == request.task.value_bytes) std::memcpy(value, bytes.data(), bytes.size());
  });
}

}  // namespace
}  // namespace longhaul::ranges

longhaul_status longhaul_range_run(const longhaul_range_task* task, const longhaul_range_options* options,
                                   void* value, longhaul_range_progress* progress) {
  namespace api = longhaul::api;
  return api::entry_point([&] {
    return longhaul::ranges::check_structs(task, options, progress).and_then([&] {
      longhaul_range_progress own = {.size = sizeof own, .remaining_seconds = -1};
      longhaul_range_task whole_task{};
      std::memcpy(&whole_task, task, std::min<std::size_t>(task->size, sizeof whole_task));
      const longhaul::ranges::Request request = {whole_task, *options,
                                                 longhaul::ranges::must_take_turns(*options)};
      api::Outcome<> outcome = longhaul::ranges::run_range(request, value, own);
      if (progress) std::ignore = api::fill(progress, own, "longhaul_range_progress");
      return outcome;
    });
  });
}
