#include "ranges/slots.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "base/hash.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/temporary_folder.h"
#include "platform/threads.h"
#include "store/checkpoint_store.h"

namespace longhaul::ranges {
namespace {

// The ranges that have had checkpoints in this process.
struct RunOfRanges {
  std::mutex mutex;
  std::set<std::string> unfinished;      // This holds their prefixes.
  std::map<std::string, bool> finished;  // This says for each slot whether longhaul named its folder.
};

RunOfRanges* current_run = nullptr;

void remove_finished_slots() {
  const std::lock_guard lock(current_run->mutex);
  if (!current_run->unfinished.empty()) return;
  for (const auto& [slot, is_own_folder] : current_run->finished) {
    std::ignore = store::remove_checkpoints(slot);
    if (is_own_folder) platform::remove_folder(slot);
  }
}

// The state is never destroyed, because a program may run a range from its static destructors. The child of a
// fork is another run.
RunOfRanges& run_of_ranges() {
  static std::once_flag once;
  std::call_once(once, [] {
    current_run = new RunOfRanges;
    platform::on_fork_in_child([] { current_run = new RunOfRanges; });
    platform::at_successful_exit(remove_finished_slots);
  });
  return *current_run;
}

}  // namespace

Result<Slots> Slots::find(const std::string& folder, const store::CheckpointLabel& label) {
  if (folder.empty()) return fail("the checkpoint's folder has an empty name");
  // The program may change its working folder.
  const Result<std::string> path = platform::absolute_path(folder);
  if (!path) return tl::unexpected(path.error());
  const std::string start = fmt::format("range-{:016x}-", hash_bytes(label.identity).low);
  Slots slots;
  slots.prefix_ = platform::join_path(*path, start);
  RunOfRanges& run = run_of_ranges();
  const std::lock_guard lock(run.mutex);
  run.unfinished.insert(slots.prefix_);

  // A checkpoint may also lie in the folder itself.
  const auto own = store::find_checkpoint(*path);
  if (!own) return tl::unexpected(own.error());
  if (*own && (*own)->reader.label() == label) slots.existing_.push_back(*path);
  std::map<unsigned long, std::string> by_number;
  for (const std::string& name : platform::list_folder(*path).value_or(std::vector<std::string>())) {
    if (name.starts_with(start)) by_number[std::strtoul(name.c_str() + start.size(), nullptr, 10)] = name;
  }
  for (const auto& [number, name] : by_number) {
    slots.existing_.push_back(platform::join_path(*path, name));
    slots.highest_ = number;
  }
  std::erase_if(slots.existing_, [&](const std::string& slot) { return run.finished.contains(slot); });
  return slots;
}

void Slots::finish(const std::string& slot) const {
  RunOfRanges& run = run_of_ranges();
  const std::lock_guard lock(run.mutex);
  run.unfinished.erase(prefix_);
  run.finished[slot] = slot.starts_with(prefix_);
}

}  // namespace longhaul::ranges
