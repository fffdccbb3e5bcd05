#include "checkpoint/device/shared_memory.h"

#include <utility>

#include "checkpoint/journal/wire.h"

namespace longhaul::checkpoint {
namespace {

constexpr std::size_t kComparedBytes = 64;

// Touching managed memory on the host would move its pages off the GPU, which a copy does not.
Result<void> read_region(const driver::Driver& api, const SharedMemory::Region& region, std::string& into) {
  const auto [start, bytes] = region.on_device;
  if (!region.is_managed) {
    into.assign(region.on_host, bytes);
    return {};
  }
  into.resize(bytes);
  return api.check(api.cuMemcpyDtoH_v2(into.data(), start, bytes), "reading managed memory");
}

// Each change is the region's number, an offset, and the new bytes as text.
void put_changes(std::string& changes, std::size_t region, std::string_view before, std::string_view after) {
  const auto differs = [&](std::size_t at) {
    return at < after.size() && before.substr(at, kComparedBytes) != after.substr(at, kComparedBytes);
  };
  for (std::size_t at = 0; at < after.size(); at += kComparedBytes) {
    const std::size_t first = at;
    while (differs(at)) at += kComparedBytes;
    if (at == first) continue;
    put_number(changes, region);
    put_number(changes, first);
    put_text(changes, after.substr(first, at - first));
  }
}

}  // namespace

bool SharedMemory::add(const Region& region) {
  std::uint64_t total = region.on_device.bytes;
  for (const Copy& copy : copies_) total += copy.region.on_device.bytes;
  if (total <= kMostBytes) copies_.push_back({region});
  return total <= kMostBytes;
}

void SharedMemory::remove(const void* on_host) {
  std::erase_if(copies_, [&](const Copy& copy) { return copy.region.on_host == on_host; });
}

Result<ContentHash> SharedMemory::read(const driver::Driver& api) {
  ContentHash digest;
  for (Copy& copy : copies_) {
    if (const auto done = read_region(api, copy.region, copy.after); !done)
      return tl::unexpected(done.error());
    copy.is_after_new = false;
    if (copy.after != copy.before) {
      std::swap(copy.before, copy.after);
      copy.digest = hash_bytes(copy.before);
      copy.is_before_new = true;
    }
    digest = hash_parts({digest.hex(), copy.digest.hex()});
  }
  return digest;
}

Result<std::string> SharedMemory::changes(const driver::Driver& api) {
  std::string found;
  for (std::size_t i = 0; i < copies_.size(); ++i) {
    Copy& copy = copies_[i];
    if (const auto done = read_region(api, copy.region, copy.after); !done)
      return tl::unexpected(done.error());
    copy.is_after_new = copy.after != copy.before;
    if (copy.is_after_new) put_changes(found, i, copy.before, copy.after);
  }
  return found;
}

bool SharedMemory::apply(std::string_view changes) const {
  for (WireReader wire(changes); !wire.at_end();) {
    const std::uint64_t number = wire.number();
    const std::uint64_t offset = wire.number();
    const std::string_view bytes = wire.text();
    if (wire.failed() || number >= copies_.size()) return false;
    const Region& region = copies_[number].region;
    if (!region.on_device.contains(region.on_device.start + offset, bytes.size())) return false;
    bytes.copy(region.on_host + offset, bytes.size());
  }
  return true;
}

std::vector<std::string_view> SharedMemory::take_new_contents() {
  std::vector<std::string_view> contents;
  for (Copy& copy : copies_) {
    if (std::exchange(copy.is_before_new, false)) contents.emplace_back(copy.before);
    if (std::exchange(copy.is_after_new, false)) contents.emplace_back(copy.after);
  }
  return contents;
}

}  // namespace longhaul::checkpoint
