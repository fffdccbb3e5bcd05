// This is the part of Launches that deals with memory whose address differs from run to run: the driver's
// variables, and managed and pinned memory (device/shared_memory.h).
#include <cstring>

#include "checkpoint/launches.h"

namespace longhaul::checkpoint {

Result<Launches::MovingAddresses> Launches::stabilise(std::span<std::byte> arguments) {
  DeviceState& device = session_.device();
  DriverVariables& moving = device.modules.variables();
  MovingAddresses found;
  std::uint64_t word = 0;
  for (std::size_t at = 0; at + sizeof word <= arguments.size(); at += sizeof word) {
    std::memcpy(&word, &arguments[at], sizeof word);
    if (const auto region = moving.find(word) ? std::nullopt : device.host_memory.share(word)) {
      if (!device.shared_memory.add(*region))
        return fail("more than {} MiB of managed or mapped memory in kernels",
                    SharedMemory::kMostBytes >> 20);
      (void)moving.add(
          session_.api(),
          {.place = region->on_device, .owner = region->on_host, .kind = DriverVariables::Kind::Shared});
    }
    const DriverVariables::Variable* target = moving.find(word);
    if (!target) continue;
    found.has_any = true;
    found.has_shared |= target->kind == DriverVariables::Kind::Shared;
    word = moving.stable_address(word);
    std::memcpy(&arguments[at], &word, sizeof word);
  }
  return found;
}

Result<void> Launches::add_shared_memory(Step& step) {
  SharedMemory& shared = session_.device().shared_memory;
  if (shared.is_empty()) return {};
  const auto digest = shared.read(session_.api());
  if (!digest) return fail("a failure of their own ({})", digest.error().message);
  step.add(digest->high, digest->low);
  return check_shared_pointers();
}

// A kernel could follow such a pointer to memory that nobody watches, and a replay would restore a stale one.
Result<void> Launches::check_shared_pointers() {
  DeviceState& device = session_.device();
  for (const std::string_view contents : device.shared_memory.take_new_contents()) {
    if (device.host_memory.has_pointer_to_region(contents))
      return fail("managed or mapped memory that holds a pointer to such memory");
    if (const auto* target = device.modules.variables().find_pointer_in(contents))
      return fail("{}", describe_pointer_to(*target));
  }
  return {};
}

// If any memory is shared, a launch's answer is the changes to it as text, and then what the kernel printed.
void Launches::put_shared_changes(std::string& answer) {
  SharedMemory& shared = session_.device().shared_memory;
  if (shared.is_empty()) return;
  const auto changes = shared.changes(session_.api());
  if (!changes) return session_.give_up(fmt::format("a failure of their own ({})", changes.error().message));
  if (const auto checked = check_shared_pointers(); !checked)
    return session_.give_up(checked.error().message);
  put_text(answer, *changes);
}

void Launches::repeat(std::string_view answer) {
  const SharedMemory& shared = session_.device().shared_memory;
  if (!shared.is_empty()) {
    const std::string_view changes = WireReader(answer).text();
    if (changes.data() == nullptr || !shared.apply(changes))
      session_.refuse("its journal does not fit the managed or mapped memory");
    answer.remove_prefix(changes.data() + changes.size() - answer.data());
  }
  session_.output().hold(answer);
}

}  // namespace longhaul::checkpoint
